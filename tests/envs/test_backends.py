"""One contract, for every vector back end."""

from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests import zoo
from tests.support import agent_for, assert_identical, environments
from vrcpi_torch import VRCPI, UsageError

GYMNASIUM = ["local", "subprocess", pytest.param("ray", marks=pytest.mark.xdist_group("ray"))]


@pytest.fixture
def backend(request):
    if request.param == "ray":
        request.getfixturevalue("ray_cluster")
    return request.param


def workers(backend, count):
    return None if backend == "local" else count


every_backend = pytest.mark.parametrize("backend", [*GYMNASIUM, "envpool"], indirect=True)
gymnasium_backends = pytest.mark.parametrize("backend", GYMNASIUM, indirect=True)


@every_backend
def test_every_step_is_a_true_transition(backend):
    """A cart moves by its old velocity, which no step from a last state to a first would."""
    rng, endings = np.random.default_rng(0), set()
    settings = {"backend": backend, "workers": workers(backend, 2), "max_steps": 15}
    with closing(environments("CartPole-v1", 5, **settings)) as envs:
        for _ in range(150):
            envs.reset(np.flatnonzero(~envs.running))
            slots = rng.permutation(5)[: rng.integers(1, 6)]
            before, actions = envs.states[slots].view(np.float32), rng.integers(2, size=len(slots))
            states, rewards, terminated, truncated = envs.step(slots, actions)
            after = states.view(np.float32)
            assert after[:, 0] == pytest.approx(before[:, 0] + 0.02 * before[:, 1], abs=1e-6)
            assert np.array_equal(after[:, 1] > before[:, 1], actions == 1)
            assert np.array_equal(terminated, np.abs(after[:, 2]) > np.radians(12))
            assert np.array_equal(truncated, (envs.lengths[slots] == 15) & ~terminated)
            assert (rewards == 1).all()
            endings |= {episode.truncated for episode in envs.take_finished()}
    assert endings == {True, False}


@gymnasium_backends
def test_the_back_end_changes_no_weight_and_resumes_exactly(backend):
    values = {"env.count": 3, "estimator.block": 16}
    elsewhere = {"env.backend": backend, "env.workers": workers(backend, 2)}
    with closing(agent_for("Taxi-v4", values | elsewhere)) as agent:
        agent.learn(100).save("half.pt")
    with closing(VRCPI.load("half.pt")) as agent:
        record = agent.learn(100).record()
    assert_identical(
        record["learner"], agent_for("Taxi-v4", values).learn(100).learn(100).record()["learner"]
    )


def test_arguments_that_envpool_lacks_get_one_line():
    with pytest.raises(UsageError, match=r"env\.kwargs do not fit.*'colour'"):
        agent_for("CartPole-v1", {"env.backend": "envpool", "env.kwargs": {"colour": 1}})


def test_envpool_starts_fresh_episodes_and_says_so():
    with closing(agent_for("CartPole-v1", {"env.backend": "envpool"})) as agent:
        agent.learn(1000).save("agent.pt")
    with (
        pytest.warns(UserWarning, match="Fresh episodes"),
        closing(VRCPI.load("agent.pt")) as agent,
    ):
        assert agent.learn(1).env_steps == 1280


@gymnasium_backends
@pytest.mark.parametrize(
    ("fault", "what"), [("reward", "a reward of nan"), ("observation", "an observation of inf")]
)
def test_nan_and_infinity_are_named(backend, fault, what):
    values = {"env.backend": backend, "env.workers": workers(backend, 1), "env.kwargs.fault": fault}
    message = rf"Faulty-v0\(fault=.{fault}.\) gave {what} at step 160 \(step 5 of the episode"
    with (
        closing(agent_for("tests.zoo:Faulty-v0", values)) as agent,
        pytest.raises(UsageError, match=message),
    ):
        agent.learn(1000)


@pytest.mark.parametrize("backend", GYMNASIUM[1:], indirect=True)
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raise", RuntimeError, r"(?s)zoo.py.*simulator's own fault"),
        ("die", UsageError, "worker died"),
    ],
)
def test_a_failing_worker_shows_its_error_and_leaves_no_process(backend, fault, error, message):
    agent = agent_for(lambda: zoo.Faulty(fault), {"env.backend": backend, "env.workers": 1})
    with pytest.raises(error, match=message):
        agent.learn(1000)
    commands = [
        child.cmdline() for child in psutil.Process().children() if child.status() != "zombie"
    ]
    assert not [
        command for command in commands if "vrcpi_torch.envs.backends.process_worker" in command
    ]


def test_workers_find_an_environment_in_the_working_folder(vrcpi):
    Path("my_module.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('MyEnv-v0', 'gymnasium.envs.classic_control:CartPoleEnv')\n"
    )
    words = "env=my_module:MyEnv-v0", "env.backend=subprocess", "env.workers=1", "steps=256"
    assert "trust=true" in vrcpi("train", *words)
