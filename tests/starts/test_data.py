"""Logged steps: how they are written, read and learnt from."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from tests import zoo
from tests.actions.test_learning import ACTIONS
from tests.support import agent_for
from vrcpi_torch import VRCPI, UsageError
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.starts import imitation
from vrcpi_torch.starts.files import read_logs
from vrcpi_torch.starts.reading import steps_in
from vrcpi_torch.starts.recording import logs_of

SMALL = {"estimator.block": 8, "estimator.updates": 3, "estimator.width": 16, "oracle.updates": 2}
NESTED = spaces.Dict(
    time=spaces.Box(2**31, 2**31 + 99, (), np.int64),
    parts=spaces.Tuple([spaces.Discrete(4, start=2), spaces.Box(0, 9, (2, 2), np.uint8)]),
)


class Pairs(zoo.Counter):
    """Its mask has as many entries for the two axes as it would have for their combinations."""

    action_space = spaces.MultiDiscrete([2, 2])

    def info(self):
        return {"action_mask": [1, 1, 0, 1]}


TASKS = {name: (lambda name=name: zoo.AnySpaces(NESTED, ACTIONS[name]), {}) for name in ACTIONS}
TASKS |= {
    "grid": (lambda: zoo.AnySpaces(NESTED, ACTIONS["matrix"]), {"env.grid": 3}),
    "memory": (zoo.Echo, {"memory": True}),
    "masks": (zoo.Masked, {}),
    "masks inside": (lambda: zoo.MaskedIn("nested"), {}),
    "masks by axis": (Pairs, {}),
}


def echo_logs(count=400, by_rule=True):
    rng = np.random.default_rng(0)
    shown = rng.integers(-1, 2, count)
    actions = shown if by_rule else rng.integers(-1, 2, count)
    ends = np.arange(count) % 5 == 4
    return {
        "observations": shown,
        "actions": actions,
        "rewards": actions == shown,
        "terminals": ends,
    }


@pytest.mark.parametrize("name", TASKS)
def test_recorded_steps_read_back_as_they_were_played(name):
    env, values = TASKS[name]
    agent = agent_for(env, values | {"algo.capacity": 100, "estimator.width": 4}, num_envs=2)
    actor = agent.policy.actor(False, np.random.default_rng(0))
    turns = list(Collector(agent.envs, actor).episodes(3))
    np.savez("logs.npz", **logs_of(turns, agent.envs.spaces))
    read = steps_in(read_logs("logs.npz"), "logs.npz", agent.envs.spaces, 100)
    played = Steps.joined(turns)
    played = Steps(*(column[np.argsort(played.numbers, kind="stable")] for column in played))
    for field in ("numbers", "times", "states", "successors", "rewards", "terminated"):
        assert np.array_equal(getattr(read, field), getattr(played, field)), field
    kind, space = agent.envs.spaces.actions, env().action_space
    for ours, theirs in zip(
        kind.elements(read.actions), kind.elements(played.actions), strict=True
    ):
        assert spaces.flatten(space, ours) == pytest.approx(spaces.flatten(space, theirs), abs=1e-5)


def test_episodes_end_at_flags_and_gaps_and_only_known_successors_count():
    seen = agent_for(zoo.Counter).envs.spaces
    logs = {"observations": np.array([0, 1, 2, 0, 1, 7, 8]), "actions": np.zeros(7)}
    logs |= {"rewards": np.arange(7), "terminals": np.arange(7) == 4, "timeouts": np.arange(7) == 2}
    steps = steps_in(logs, "logs", seen, 99)
    assert (steps.rewards.tolist(), steps.times.tolist()) == ([0, 1, 3, 4, 5], [0, 1, 0, 1, 0])
    logs["next_observations"] = np.array([1, 2, 3, 1, 2, 5, 9])
    assert steps_in(logs, "logs", seen, 99).times.tolist() == [0, 1, 2, 0, 1, 0, 0]
    assert steps_in(logs, "logs", seen, 3).rewards.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    "values",
    [SMALL, {"oracle.name": "tabular", "estimator.name": "paper"}],
    ids=["neural", "table"],
)
def test_a_rule_gives_the_first_policy(values):
    np.savez("rule.npz", **echo_logs(), notes=np.array([{"unread": 1}]))
    agent = agent_for(zoo.Echo, values, data="rule.npz")
    assert agent.env_steps == 0
    assert agent.policy.probabilities([-1, 0, 1]).diagonal().min() > 0.9


def test_random_logs_leave_the_policy_uniform_and_teach_the_critic():
    np.savez("random.npz", **echo_logs(1000, by_rule=False))
    values = {"algo.capacity": 800, "algo.gamma": 0.0, "estimator.updates": 9}
    with (
        pytest.warns(UserWarning, match="1,000 steps, and the last 800 are used"),
        pytest.warns(UserWarning, match="look random"),
    ):
        agent = agent_for(zoo.Echo, values, data="random.npz")
    assert agent.policy.mixture.components == ()
    inputs = agent.policy.format.decode(agent.envs.spaces.pack([[-1, 0, 1]]))
    q = agent.algorithm.estimator.critic.q(inputs, agent.policy.mixture.probabilities(inputs))
    assert q.numpy() == pytest.approx(np.eye(3), abs=0.15)


def test_real_and_nested_actions_are_imitated(monkeypatch):
    monkeypatch.setattr(imitation, "ROUNDS", 2)
    actions = spaces.Dict(push=spaces.Box(10, 20, ()), tool=spaces.Discrete(3, start=1))
    x = np.random.default_rng(0).uniform(-1, 1, 300)
    logs = {"observations": x, "actions/push": 15 + 4 * x, "actions/tool": 1 + 2 * (x > 0)}
    np.savez("logs.npz", **logs, rewards=x, terminals=np.ones(300))
    agent = agent_for(lambda: zoo.AnySpaces(spaces.Box(-1, 1, ()), actions), SMALL, data="logs.npz")
    chosen = agent.policy.predict(np.array([-0.5, 0.5]), deterministic=True)[0]
    assert chosen["push"] == pytest.approx([13, 17], abs=0.6) and chosen["tool"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"observations": np.zeros((400, 2))}, r"observations of shape \(2,\)"),
        ({"observations": np.arange(400)}, "an observation of 2 in row 2, but its space has"),
        ({"actions": np.arange(400) / 2}, "actions of 0.5 in row 1, but .* whole numbers from -1"),
        ({"actions": np.full(400, 2)}, "actions of 2 in row 0"),
        ({"actions": np.full(400, "left")}, "must be a number"),
        ({"actions": np.zeros(399)}, "399 rows of actions and 400 rewards"),
        ({"actions": np.array([{}] * 400)}, "not an .npz file of numbers"),
        ({"rewards": np.full(400, np.nan)}, "a reward of nan in row 0"),
        ({"terminals": np.full(400, 2)}, "True or False"),
        ({"terminals": None}, "no array 'terminals', only observations, actions, rewards"),
    ],
)
def test_logs_that_do_not_fit_get_one_line(change, words):
    np.savez("bad.npz", **{k: v for k, v in (echo_logs() | change).items() if v is not None})
    with pytest.raises(UsageError, match=words):
        VRCPI(zoo.Echo, data="bad.npz")


def test_logs_of_a_masked_task_need_masks_that_allow_their_actions():
    logs = {"observations": [0, 1], "actions": [0, 7], "rewards": [0, 0], "terminals": [0, 1]}
    np.savez("logs.npz", **logs)
    with pytest.raises(UsageError, match=r"no array 'action_masks'.*env\.masks=false"):
        VRCPI(zoo.Masked, data="logs.npz")
    np.savez("logs.npz", **logs, action_masks=np.eye(2, 1000))
    with pytest.raises(UsageError, match="an illegal action in row 1"):
        VRCPI(zoo.Masked, data="logs.npz")


def test_the_commands_record_logs_and_learn_from_them(vrcpi):
    words = "train", "env=Counter-v0", "steps=1", "evaluation.episodes=0", "estimator.updates=3"
    vrcpi(*words, "run_dir=run")
    vrcpi("evaluate", "checkpoint=run", "episodes=3", "record=logs.npz")
    with np.load("logs.npz") as logs:
        assert logs["observations"][:, 0].tolist() == [0, 1, 2, 3, 4] * 3
        assert logs["terminals"].sum() == 3 and not logs["timeouts"].any()
    vrcpi(*words, "data=logs.npz", "oracle=tree")
    Path("text.npz").write_text("observations,actions")
    assert "text.npz is not an .npz file" in vrcpi.error(*words, "data=text.npz")
    assert "There is no file gone.npz" in vrcpi.error(*words, "data=gone.npz")
    assert "must end in .npz" in vrcpi.error("evaluate", "checkpoint=run", "record=run/config.yaml")


@pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*env_spec")
def test_a_local_minari_dataset_reads_as_its_episodes(monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, episodes, actions = zoo.MaskedIn("info"), [], [1, 2, 3, 0, 1]
    for seed in range(2):  # by hand, since Minari's collector would need JAX
        observation, info = env.reset(seed=seed)
        observations, rewards, ended, cut, infos = zip(*map(env.step, actions), strict=True)
        episodes.append(
            minari.data_collector.EpisodeBuffer(
                observations=[observation, *observations],
                actions=actions,
                rewards=list(rewards),
                terminations=list(ended),
                truncations=list(cut),
                infos={key: np.stack([each[key] for each in (info, *infos)]) for key in info},
            )
        )
    minari.create_dataset_from_buffers("own/masked-v0", episodes, env)
    seen = agent_for(lambda: zoo.MaskedIn("info")).envs.spaces
    for name in ("own/masked-v0", "own/masked-v0/data"):
        steps = steps_in(read_logs(name), name, seen, 99)
        assert steps.actions.tolist() == [1, 2, 3, 0, 1] * 2
        assert steps.times.tolist() == [0, 1, 2, 3, 4] * 2
        assert (~seen.format.legal(steps.states)).argmax(1).tolist() == [0, 1, 2, 3, 0] * 2
    with pytest.raises(UsageError, match="nor a Minari dataset on this machine"):
        read_logs("own/other-v0")
