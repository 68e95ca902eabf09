from vrcpi_torch import VRCPI, Config
from vrcpi_torch.assembly import suited
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.envs.atari import with_atari_preset

GAME = "ALE/Breakout-v5"


def test_a_game_by_its_id_has_the_same_settings_in_python_as_in_a_command():
    own = {"env.count": 1, "algo.capacity": 10, "oracle.width": 4, "estimator.width": 4}
    agent = VRCPI(GAME, config=Config.from_dict(own))
    assert agent.config == suited(compose_config({"env": GAME} | own), agent.envs.spaces)
    assert agent.envs.spaces.format.leaves[0].shape == (4, 84, 84)


def test_settings_with_frames_of_their_own_are_left_alone():
    for own in ({"env.kwargs": {"obs_type": "ram"}}, {"env.wrappers": []}):
        config = Config.from_dict({"env.id": GAME} | own)
        assert with_atari_preset(config) == config
