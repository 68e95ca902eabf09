import math
from copy import deepcopy

import numpy as np
import pytest
import torch

import benchmarks.allocation  # noqa: F401 (registers its id)
from tests import zoo
from tests.simulated_gpu import DEVICE, SimulatedGPU
from tests.support import PARTS, agent_for, assert_identical, reference
from vrcpi_torch import VRCPI, UsageError, load_policy, make_agent
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.networks import graphs
from vrcpi_torch.system import devices
from vrcpi_torch.tools.certificate import certify
from vrcpi_torch.tools.truth import Truth

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SMALL = {"estimator.block": 8, "estimator.updates": 4, "oracle.updates": 2, "algo.capacity": 150}
SMOOTHED = {"estimator.averaged_over": 5, "oracle.averaged_over": 5, "oracle.weight_decay": 0.1}
LEARNERS = {
    "numbers": ("MountainCar-v0", SMALL),
    "masks": ("Taxi-v4", SMALL),
    "image": ("MinAtar/Breakout-v1", SMALL | {"env.count": 4} | SMOOTHED),
    "reals": ("Pendulum-v1", SMALL | {"estimator.width": 16}),
    "memory": ("Pendulum-v1", SMALL | {"estimator.width": 16, "memory": True}),
    "axes": ("Allocation-v0", SMALL),
    "trajectory": ("CartPole-v1", PARTS["trajectory"] | {"estimator.updates": 4}),
    "paper": ("CartPole-v1", PARTS["paper"]),
}

pytestmark = pytest.mark.usefixtures("without_bfloat16")


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setattr(devices, "gpu", lambda: DEVICE)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    with SimulatedGPU() as gpu:
        yield gpu


@pytest.fixture(params=["simulated", "real"])
def gpu(request):
    """The tolerance of its probabilities."""
    if request.param == "simulated":
        request.getfixturevalue("simulated")
        return 1e-6
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return 1e-2  # its convolutions round to TF32


def iterated(agent, count):
    for _ in range(count):
        agent.learn(1)
    return agent


def distributions(policy, states):
    return devices.fetched(policy.mixture.last_two(policy.format.decode(states)))


def observations_of(agent):
    format = agent.envs.spaces.format
    return format.unpack(agent.envs.states)[0].reshape(-1, *format.leaves[0].shape)


@pytest.mark.parametrize(("env", "values"), LEARNERS.values(), ids=LEARNERS)
def test_a_second_device_learns_what_the_cpu_does(env, values, simulated, without_bfloat16):
    here, there = (iterated(agent_for(env, values, device=d), 4) for d in ("cpu", "cuda"))
    assert there.algorithm.dataset.sample(1, np.random.default_rng(0)).gains.device == DEVICE
    assert_identical(here.record()["learner"], there.record()["learner"])


@pytest.mark.parametrize(("env", "values"), LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize("way", [("cpu", "cuda"), ("cuda", "cpu")])
def test_checkpoints_move_between_devices(env, values, way, gpu):
    agent = iterated(agent_for(env, values, device=way[0]), 2)
    agent.save("agent.pt")
    loaded = VRCPI.load("agent.pt", device=way[1])
    assert loaded.device != agent.device
    assert_identical(loaded.record()["learner"], agent.record()["learner"])
    expected = pytest.approx(distributions(agent.policy, agent.envs.states), abs=gpu)
    assert distributions(loaded.policy, agent.envs.states) == expected
    assert distributions(load_policy("agent.pt"), agent.envs.states) == expected
    assert loaded.learn(1).env_steps > agent.env_steps


@needs_gpu
@pytest.mark.parametrize(("env", "values"), LEARNERS.values(), ids=LEARNERS)
def test_cuda_graphs_learn_what_plain_calls_do(env, values, monkeypatch):
    """Adam magnifies rounding where gradients are near 0, so both runs add up in a fixed order."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        graphed = iterated(agent_for(env, values, device="cuda"), 5).record()["learner"]
        count = len(replays)
        monkeypatch.setattr(graphs, "PLAIN_CALLS", math.inf)
        plain = iterated(agent_for(env, values, device="cuda"), 5).record()["learner"]
    finally:
        torch.use_deterministic_algorithms(False)
    assert 0 < count == len(replays)
    assert_identical(graphed, plain)


@needs_gpu
def test_a_copy_of_an_agent_learns_on_its_own():
    agent = iterated(agent_for("CartPole-v1", SMALL, device="cuda"), 2)
    before, twin = agent.record(), deepcopy(agent).learn(1)
    assert_identical(agent.record(), before)
    probabilities = (each.policy.probabilities([0] * 4) for each in (agent.learn(1), twin))
    assert next(probabilities) == pytest.approx(next(probabilities), abs=1e-4)


def test_gradient_steps_never_make_the_host_wait(simulated):
    def waits(updates):
        values = {"estimator.block": 4, "estimator.updates": updates, "oracle.updates": updates}
        agent = iterated(agent_for("CartPole-v1", values, device="cuda"), 2)
        before = simulated.waits
        agent.learn(1)
        return simulated.waits - before

    assert 0 < waits(3) == waits(9)  # both in three rounds


def test_a_policy_on_a_gpu_serves_every_interface(gpu):
    agent = agent_for(zoo.MaskedByMethod, SMALL, device="cuda").learn(200)
    observations, masks = observations_of(agent)[:1], np.eye(agent.policy.format.actions)[[1]]
    assert agent.policy.predict(observations, action_masks=masks)[0] == [1]
    here = agent.policy.on_host()
    assert evaluate(agent.policy, zoo.MaskedByMethod, 4) == evaluate(here, zoo.MaskedByMethod, 4)
    assert certify(agent.policy, zoo.MaskedByMethod, 50).challenger.policy_class.format.device == (
        devices.HOST
    )


def test_a_policy_on_a_gpu_remembers_as_on_the_host(gpu):
    policy = agent_for(zoo.Echo, SMALL, device="cuda", memory=True).learn(1).policy
    state = policy.predict([0, 1])[1]
    there, here = (each.probabilities([1, 1], state=state) for each in (policy, policy.on_host()))
    assert there == pytest.approx(here, abs=gpu)


def test_true_gaps_on_a_gpu(gpu):
    mdp, _ = reference("continuing")
    here, there = (
        Truth.of(agent_for(lambda: FiniteEnv(mdp), SMALL, device=device).learn(1))
        for device in ("cpu", "cuda")
    )
    assert there.gaps() == pytest.approx(here.gaps(), rel=0.05)
    assert there.gradient_error() == pytest.approx(here.gradient_error(), rel=0.05)


@pytest.mark.parametrize(
    ("words", "large"),
    [
        ("env=Acrobot", False),
        ("env=CartPole estimator.width=512", True),
        ("env=MinAtar/Breakout-v1 algo.capacity=100", True),
        ("env=MinAtar/Breakout-v1 algo.capacity=100 oracle=tree", False),
    ],
)
def test_auto_takes_the_gpu_for_large_networks(words, large, simulated):
    assert make_agent(*words.split()).device == (DEVICE if large else devices.HOST)


def test_loading_keeps_a_choice_of_the_cpu(simulated):
    agent_for("CartPole-v1", {"estimator.width": 512, "device": "cpu"}).save("agent.pt")
    assert VRCPI.load("agent.pt").device == devices.HOST
    assert VRCPI.load("agent.pt", device="auto").device == DEVICE


def test_what_a_gpu_cannot_do_is_refused(simulated):
    with pytest.raises(UsageError, match="oracle=tabular runs only on the CPU"):
        VRCPI("Taxi-v4", oracle="tabular", device="cuda")
    with pytest.raises(UsageError, match=r"1\.0 GiB. Lower algo.capacity"):
        agent_for("CartPole-v1", {"algo.capacity": 10**8}, device="cuda")


def test_a_run_from_a_gpu_goes_on_without_one(monkeypatch, vrcpi):
    with monkeypatch.context() as patch, SimulatedGPU():
        patch.setattr(devices, "gpu", lambda: DEVICE)
        patch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
        vrcpi("train", "env=Counter-v0", "steps=256", "device=cuda", "run_dir=run")
    monkeypatch.setattr(devices, "gpu", lambda: None)
    assert VRCPI.load("run").device == devices.HOST
    assert "Use device=cpu" in vrcpi.error("train", "resume=run", "steps=512")
    vrcpi("train", "resume=run", "steps=512", "device=cpu")
    assert VRCPI.load("run").env_steps == 512
