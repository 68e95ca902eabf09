"""A new run whose first policy is a saved one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformAction

from tests import zoo
from tests.simulated_gpu import DEVICE, SimulatedGPU
from tests.support import ROOT, agent_for, assert_identical, box_format, dataset_of
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.config import TreeConfig
from vrcpi_torch.data.anchor import Anchor
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.oracles.tree import TreeOracle
from vrcpi_torch.starts import head_start, imitation
from vrcpi_torch.starts.recording import record
from vrcpi_torch.starts.trial import try_out
from vrcpi_torch.system import devices

SMALL = {"estimator.block": 8, "estimator.updates": 3, "oracle.updates": 2, "algo.gamma": 0.8}
SHOWN = [-1, 0, 1]
MODULE = """
import torch
class Reader(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(1, 4)
"""


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(head_start, "SHOWN_STEPS", 400)
    monkeypatch.setattr(imitation, "UPDATES", 16)
    monkeypatch.setattr(imitation, "ROUNDS", 3)


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """A policy alone that repeats what it is shown. Beside it, `whole.pt` has its critic too."""
    path = tmp_path_factory.mktemp("source") / "echo.pt"
    agent = agent_for(zoo.Echo, {"estimator.block": 8, "algo.gamma": 0.5}).learn(1000)
    agent.policy.save(path)
    agent.save(path.with_name("whole.pt"))
    return path


def greedy(agent):
    return agent.policy.predict(np.array(SHOWN), deterministic=True)[0].tolist()


@pytest.mark.parametrize(
    "values",
    [
        SMALL,
        SMALL | {"oracle.width": 7, "algo.eta": 0.05},
        {"estimator.name": "trajectory", "estimator.updates": 3},
    ],
    ids=["same", "width", "estimator"],
)
def test_the_first_policy_is_the_saved_one_and_resumes_alone(echo, values):
    source = shutil.copy(echo.with_name("whole.pt"), "source.pt")
    agent = agent_for(zoo.Echo, values, start_from=source, seed=5)
    assert agent.env_steps == 0
    expected = load_policy(echo).probabilities(SHOWN)
    assert agent.policy.probabilities(SHOWN) == pytest.approx(expected, abs=1e-6)
    Path("source.pt").unlink()
    for _ in range(2):  # before the trial, and after it
        agent.save("agent.pt")
        resumed = VRCPI.load("agent.pt", zoo.Echo).learn(100)
        assert_identical(resumed.record()["learner"], agent.learn(100).record()["learner"])
    assert greedy(agent) == SHOWN


@pytest.mark.parametrize(
    "values",
    [{"oracle.name": "tabular"}, {"oracle.name": "tree"}, {"oracle.layers": 1}, {"memory": True}],
    ids=str,
)
def test_another_class_of_policies_imitates_the_saved_one(echo, values):
    small = {"estimator.block": 8, "estimator.updates": 3}
    assert greedy(agent_for(zoo.Echo, small | values, start_from=echo)) == SHOWN


@pytest.mark.parametrize("name", ["v1-critic-conv", "v1-paper-tabular", "v3-critic-neural"])
def test_a_run_starts_from_an_earlier_format(name):
    path = ROOT / f"tests/samples/checkpoints/{name}.pt"
    expected = json.loads(path.with_suffix(".json").read_text())
    agent = VRCPI(config=load_policy(path).config, start_from=path)
    found = agent.policy.probabilities(np.array(expected["observations"]))
    assert found == pytest.approx(np.array(expected["probabilities"]), abs=1e-5)


def test_the_anchor_outweighs_only_small_advantages_and_fades():
    format, rng = box_format(1, 2), np.random.default_rng(0)
    gains = np.array([[-0.5, 0.5], [-0.5, 0.5], [-2, 2]])  # their mean size is 1
    dataset = dataset_of(format, [np.zeros((3, 1))], gains)
    oracle = TreeOracle(format, TreeConfig(), rng)
    always_first = oracle.fit(dataset_of(format, [np.zeros((3, 1))], -gains))
    start = Mixture.uniform(oracle, 0.0).mixed_with(always_first, 1.0, 0.0).as_first()
    for t, from_logs, pull in [(0, False, 0.75), (10, False, 0.375), (0, True, 0.375)]:
        [batch] = Anchor(start, 10, from_logs).view(dataset, t, rng).batches()
        assert batch.gains.numpy() == pytest.approx(gains + np.array([pull, -pull]))
    assert next(dataset.batches()).gains.tolist() == gains.tolist()


def q_after_the_trial(agent, monkeypatch):
    monkeypatch.setattr(agent.algorithm.estimator.critic, "catch_up", lambda *_: None)
    try_out(agent.algorithm)
    return agent.algorithm.estimator.critic.q.optimiser.parameters


def test_a_good_policy_brings_its_critic_where_that_fits(echo, monkeypatch):
    whole = echo.with_name("whole.pt")
    old = VRCPI.load(whole, zoo.Echo).algorithm.estimator.critic.q.optimiser.parameters
    agent = agent_for(zoo.Echo, SMALL, start_from=whole)
    assert_identical(q_after_the_trial(agent, monkeypatch), old)
    assert agent.algorithm.anchor.critic is None  # or every checkpoint would hold it twice
    for values in ({"estimator.width": 5}, {"estimator.layers": 1}):
        assert greedy(agent_for(zoo.Echo, SMALL | values, start_from=whole).learn(1)) == SHOWN


def test_a_policy_that_is_worse_than_chance_is_dropped_with_its_critic(echo, monkeypatch):
    def shifted():
        return TransformAction(zoo.Echo(), lambda action: action % 3 - 1, zoo.Echo.action_space)

    agent, episodes = agent_for(shifted, SMALL, start_from=echo.with_name("whole.pt")), []
    with pytest.warns(UserWarning, match="worse than random actions"):
        kept = q_after_the_trial(agent, monkeypatch)
    assert_identical(
        kept, agent_for(shifted, SMALL).algorithm.estimator.critic.q.optimiser.parameters
    )
    assert agent.env_steps < 300
    agent.learn(1, lambda _, stats: episodes.extend(stats.episodes))
    assert len(agent.policy.mixture.components) == 1 and agent.algorithm.anchor is None
    assert len(episodes) == 8  # those of the iteration, and none of the trial


def test_the_command_keeps_the_start_as_a_candidate_and_never_reads_it_again(vrcpi):
    words = "env=Counter-v0", "evaluation.episodes=1", "estimator.updates=3", "oracle.updates=1"
    vrcpi("train", *words, "steps=1", "run_dir=a, b")
    command = "train", *words, "start_from=a, b", "steps=900", "max_seconds=1e-9", "run_dir=new"
    assert "Stopped and saved" in vrcpi(*command)
    first = json.loads(Path("new/metrics.jsonl").read_text().splitlines()[0])
    assert (first["step"], first["greedy_return"]) == (0, 5)
    shutil.rmtree("a, b")
    vrcpi(*command)
    assert "Finished" in vrcpi("train", "resume=new", "max_seconds=null")
    assert "no checkpoint at a, b" in vrcpi.error(*command[:-1])


def test_other_spaces_get_one_line(echo):
    with pytest.raises(UsageError, match="does not fit this environment"):
        VRCPI(zoo.Counter, start_from=echo)


def test_what_the_source_names_needs_trust(vrcpi):
    Path("start_reader.py").write_text(MODULE)
    agent_for(zoo.Counter, SMALL | {"encoder": "start_reader:Reader"}).learn(1).save("own.pt")
    with pytest.raises(UsageError, match="asks to import 'start_reader:Reader'"):
        VRCPI(zoo.Counter, start_from="own.pt")
    VRCPI(zoo.Counter, start_from="own.pt", trust=True).save("plain.pt")
    load_policy("plain.pt")  # it names nothing
    agent = agent_for(zoo.Counter, SMALL | {"encoder": "start_reader:Reader"}, start_from="own.pt")
    expected = load_policy("own.pt", trust=True).probabilities([1])
    assert agent.policy.probabilities([1]) == pytest.approx(expected)
    agent.learn(1)


@pytest.mark.parametrize("env", ["Pendulum-v1", zoo.Masked, zoo.Echo])
def test_a_head_start_on_a_gpu(env, monkeypatch):
    values = SMALL | {
        "estimator.width": 8,
        "estimator.block": 1,
        "env.max_steps": 5,
        "algo.capacity": 500,
    }
    source = agent_for(env, values).learn(1)
    source.save("source.pt")
    record(source.policy, "logs.npz", env, episodes=2)
    monkeypatch.setattr(devices, "gpu", lambda: DEVICE)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    monkeypatch.setattr(imitation, "UPDATES", 1)
    monkeypatch.setattr(imitation, "ROUNDS", 1)
    with SimulatedGPU():
        starts = {"start_from": "source.pt", "data": "logs.npz"}
        agent = agent_for(env, values | {"oracle.width": 8}, **starts, device="cuda")
        agent.algorithm.oracle.adopt(agent.algorithm.anchor.policy.components[-1], 0)
        agent.algorithm.estimator.critic.adopt(source.algorithm.estimator.critic.q.state_dict(), 0)
        assert np.isfinite(agent.algorithm.iterate().advantage)  # with the anchor, and no trial


def test_a_stem_that_reads_no_image_does_not_make_a_policy_another_kind():
    source = agent_for("CartPole-v1", {"oracle.stem": "fitted", "estimator.block": 2}).learn(32)
    source.policy.save("policy.pt")
    started, state = agent_for("CartPole-v1", start_from="policy.pt"), [0.0, 0.1, 0.0, 0.2]
    assert started.policy.probabilities(state) == pytest.approx(source.policy.probabilities(state))
