import gymnasium

from tests.support import agent_for, assert_identical
from vrcpi_torch import VRCPI
from vrcpi_torch.config.by_space import REALS, SPACE_DEFAULTS

SMALL = {"estimator.updates": 4, "estimator.width": 8, "oracle.updates": 1, "algo.capacity": 500}


def test_the_spaces_choose_the_number_of_environments_unless_the_user_has(monkeypatch):
    monkeypatch.setitem(SPACE_DEFAULTS, REALS, {"env.count": 3, "estimator.block": 20})
    agent = agent_for("Pendulum-v1", SMALL).learn(1)
    assert (agent.envs.count, agent.config.env.count, agent.env_steps) == (3, 3, 60)
    agent.save("agent.pt")
    resumed, given = VRCPI.load("agent.pt"), agent_for("Pendulum-v1", SMALL, num_envs=3).learn(1)
    for each in (agent, resumed, given):
        assert_identical(each.learn(1).record()["policy"], agent.record()["policy"])
    assert agent_for("Pendulum-v1", SMALL, num_envs=8).envs.count == 8
    for count, block in {1: 60, 6: 10, 12: 8}.items():
        held = agent_for(gymnasium.make_vec("Pendulum-v1", count), SMALL)
        assert (held.envs.count, held.config.estimator.block) == (count, block)


def test_a_vector_environment_with_real_actions_keeps_the_steps_of_an_iteration():
    assert agent_for(gymnasium.make_vec("Pendulum-v1", 8), SMALL).learn(1).env_steps == 128


def test_observations_that_are_only_categories_get_a_more_patient_oracle():
    cases = ("Taxi-v4", False), ("Blackjack-v1", False), ("Taxi-v4", True), ("CartPole-v1", False)
    taus = [agent_for(env, memory=memory).config.oracle.tau for env, memory in cases]
    assert taus == [0.8, 0.8, 0.3, 0.3]
