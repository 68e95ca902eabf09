from copy import deepcopy
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage
from torch import nn

from tests.simulated_gpu import DEVICE, SimulatedGPU
from tests.support import PARTS, agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError, load_policy, make_agent
from vrcpi_torch.system import devices
from vrcpi_torch.tools import certificate, distil
from vrcpi_torch.tools.export import export

TINY = {
    **{"env.count": 2, "estimator.block": 4, "algo.capacity": 100},
    **{"estimator.updates": 2, "estimator.rounds": 1, "estimator.batch": 8},
    **{"oracle.updates": 2, "oracle.batch": 8, "oracle.weight_decay": 0.5},
}
SCREEN = spaces.Box(0, 255, (36, 38, 3), np.uint8)
EVERYTHING = spaces.Dict(
    {
        "screen": SCREEN,
        "cell": spaces.Discrete(3),
        "place": spaces.Box(np.array([-50.0, 0.0]), np.array([50.0, 900.0]), dtype=np.float64),
        "dice": spaces.MultiDiscrete([2, 3]),
        "flags": spaces.MultiBinary(2),
        "tiles": spaces.Box(0, 9, (3, 3, 2), np.uint8),
    }
)


class Noise(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = deepcopy(space)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


class Busy(nn.Module):
    """With a frozen part, statistics, dropout, an unregistered tensor and an unused layer."""

    def __init__(self, space, width=6):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(space.shape[0], 5), nn.BatchNorm1d(5))
        self.backbone.requires_grad_(False)
        self.top = nn.Sequential(nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout())
        self.unused, self.offset = nn.Linear(1, 1), torch.randn(width)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, observations):
        if self.training:
            self.seen = self.seen + len(observations)
        return self.top(self.backbone(observations)) + self.offset


class Recurrent(nn.Module):
    """`vmap` has no rule for it."""

    def __init__(self, space):
        super().__init__()
        self.lstm = nn.LSTM(1, 3, batch_first=True)

    def forward(self, observations):
        return self.lstm(observations[..., None])[0][:, -1]


class Residual(nn.Module):
    """`vmap` cannot add a result for each component, in place, to one that they share."""

    def __init__(self, space):
        super().__init__()
        self.base, self.adapter = nn.Linear(4, 3).requires_grad_(False), nn.Linear(4, 3)

    def forward(self, observations):
        return self.base(observations).add_(self.adapter(observations))


def iterated(agent, count):
    for _ in range(count):
        agent.learn(1)
    return agent


def assert_resumes(env, values, encoder):
    agent = iterated(agent_for(env, values, encoder=encoder), 2)
    agent.save("agent.pt")
    expected = iterated(agent, 2).record()["learner"]
    torch.rand(1)  # the user's own draws change nothing
    before = torch.get_rng_state()
    resumed = VRCPI.load("agent.pt", None if isinstance(env, str) else env, encoder=encoder)
    assert_identical(iterated(resumed, 2).record()["learner"], expected)
    assert torch.equal(torch.get_rng_state(), before)
    return agent


@pytest.mark.parametrize("space", [SCREEN, EVERYTHING])
def test_it_gets_what_stable_baselines3_would_give(space):
    got = {}

    class Spy(nn.Module):
        def __init__(self, space):
            super().__init__()
            got["space"] = space

        def forward(self, observations):
            got["batch"] = observations
            return torch.ones(len(torch.utils._pytree.tree_leaves(observations)[0]), 1)

    agent_for(partial(Noise, space), TINY, encoder=Spy).learn(1).policy.save("policy.pt")
    theirs = VecTransposeImage(DummyVecEnv([partial(Noise, space)] * 3))
    batch = theirs.venv.reset()
    load_policy("policy.pt", encoder=Spy).predict(batch)
    tensors = torch.utils._pytree.tree_map(torch.tensor, theirs.transpose_observations(batch))
    tensors = dict(tensors) if space is EVERYTHING else tensors
    assert got["space"] == theirs.observation_space
    assert_identical(got["batch"], preprocess_obs(tensors, theirs.observation_space))


def test_an_extractor_of_stable_baselines3_resumes_and_exports():
    env = partial(Noise, spaces.Dict({key: EVERYTHING[key] for key in ("screen", "cell")}))
    policy = assert_resumes(env, TINY, CombinedExtractor).policy
    batch = DummyVecEnv([env] * 3).reset()
    export(policy, "policy.onnx")
    feed = {f"observation.{key}": value for key, value in batch.items()}
    [exported] = onnxruntime.InferenceSession("policy.onnx").run(None, feed)
    assert exported == pytest.approx(policy.probabilities(batch), abs=1e-5)
    assert np.ptp(exported[:, 0]) > 1e-5


@pytest.mark.parametrize(
    ("env", "values", "encoder"),
    [
        ("CartPole-v1", TINY | {"estimator.averaged_over": 3, "oracle.layers": 3}, Busy),
        ("CartPole-v1", TINY, Recurrent),
        ("CartPole-v1", TINY, Residual),
        ("Pendulum-v1", TINY | {"memory": True, "estimator.layers": 1}, Busy),
        ("CartPole-v1", PARTS["trajectory"] | {"estimator.updates": 2}, Busy),
        (partial(Noise, SCREEN), TINY, partial(NatureCNN, features_dim=8)),
    ],
)
def test_a_run_resumes_exactly_and_leaves_torchs_generator_alone(env, values, encoder):
    agent = assert_resumes(env, values, encoder)
    mixture, inputs = agent.policy.mixture, agent.policy.format.decode(agent.envs.states)
    singly = [mixture.policy_class.probabilities(each, inputs) for each in mixture.components]
    together = mixture.policy_class.stack(mixture.components)(inputs)
    torch.testing.assert_close(together, torch.stack(singly))


def test_frozen_parts_stay_and_are_held_once_while_the_others_learn():
    agent = agent_for("CartPole-v1", TINY, encoder=Busy)
    first = deepcopy(agent.algorithm.oracle.state_dict()["_trainer"]["parameters"])
    iterated(agent, 3).policy.save("policy.pt")
    oldest, *_, newest = load_policy("policy.pt", encoder=Busy).mixture.components
    backbone = [name for name in first if "backbone" in name]
    assert len(backbone) == 7
    for name in backbone:
        assert torch.equal(newest[name], first[name])
        assert newest[name] is oldest[name]
    for name in ("trained/top.0.weight", "state/top.1.running_mean"):
        assert not torch.equal(oldest[name], newest[name])
    # Acting and labelling count for nothing: only 2 steps on 8 rows in each iteration do.
    assert (oldest["state/seen"], newest["state/seen"]) == (16, 48)
    assert agent.algorithm.estimator.critic.q.optimiser.average["state/seen"] == 48


def test_a_run_starts_from_a_saved_policy_with_its_frozen_weights():
    saved = iterated(agent_for("CartPole-v1", TINY, encoder=Busy), 2).policy
    saved.save("policy.pt")
    values = TINY | {"start_from": "policy.pt", "seed": 1}
    states = np.random.default_rng(0).normal(size=(5, 4))
    first = agent_for("CartPole-v1", values, encoder=Busy).policy
    assert first.probabilities(states) == pytest.approx(saved.probabilities(states), abs=1e-6)
    name, later = "frozen/backbone.0.weight", assert_resumes("CartPole-v1", values, Busy).policy
    assert torch.equal(later.mixture.components[-1][name], saved.mixture.components[0][name])


def test_a_model_that_the_user_keeps_is_left_as_it_was():
    kept = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    before = deepcopy(kept.state_dict())
    agent = agent_for("CartPole-v1", TINY, encoder=lambda _: kept).learn(1)
    assert kept.training
    assert_identical(kept.state_dict(), before)
    assert agent.policy.mixture.components[0]["state/1.num_batches_tracked"] == 2


def test_dropout_draws_anew_in_each_step_and_never_in_a_prediction():
    masks = []

    class Dropping(nn.Dropout):
        def __init__(self, space):
            super().__init__()

        def forward(self, observations):
            masks.append(super().forward(torch.ones(64)))
            return observations

    agent = iterated(agent_for("CartPole-v1", TINY, encoder=Dropping), 2)
    assert len({tuple(mask.tolist()) for mask in masks if not mask.all()}) == 2 * (2 + 2)
    agent.policy.predict(np.zeros(4))
    assert masks[-1].all()


@pytest.mark.parametrize("averaged_over", [1, 5])
def test_faint_features_reach_the_layers_standardised(averaged_over):
    seen = []

    def faint(space):
        layer = nn.Linear(4, 3)
        layer.weight.data *= 0.1
        layer.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
        return layer

    words = "env=CartPole", "oracle.encoder_lr=0.002", f"oracle.averaged_over={averaged_over}"
    agent = make_agent(*words, "estimator.updates=1", "oracle.batch=8", encoder=faint).learn(1)
    oracle = agent.algorithm.oracle
    component = oracle.fit(agent.algorithm.dataset)
    features = oracle._network.encoder(component, seen[-1])
    assert len(features) == 8 * 8
    assert features.mean(0).abs().max() < 1e-4
    assert features.square().mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_second_device_learns_the_same(env, monkeypatch, without_bfloat16):
    monkeypatch.setattr(devices, "gpu", lambda: DEVICE)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    here = iterated(agent_for(env, TINY, encoder=Busy), 2)
    with SimulatedGPU():
        there = iterated(agent_for(env, TINY, encoder=Busy, device="cuda"), 2)
        record, host = there.record(), there.policy.on_host()
    assert_identical(here.record()["learner"], record["learner"])
    old, new = (each["frozen/backbone.0.weight"] for each in host.mixture.components)
    assert old is new


def test_a_certificate_uses_it_and_a_distilled_policy_needs_none(monkeypatch):
    monkeypatch.setattr(distil, "STUDENT", replace(distil.STUDENT, updates=2))
    monkeypatch.setattr(certificate, "ROUNDS", 2)
    policy = agent_for("CartPole-v1", TINY, encoder=Busy).learn(1).policy
    assert "state/seen" in certificate.certify(policy, episodes=8).challenger.components[-1]
    distil.distil(policy, steps=16).save("student.pt")
    assert load_policy("student.pt").probabilities(np.zeros(4)).sum() == pytest.approx(1)


def test_its_name_needs_trust(vrcpi):
    name = f"encoder={__name__}:Busy"
    words = [f"{key}={value}" for key, value in TINY.items()]
    vrcpi("train", "env=CartPole", name, *words, "steps=16", "evaluation.episodes=1", "run_dir=run")
    for load in (load_policy, VRCPI.load):
        with pytest.raises(UsageError, match=f"asks to import '{__name__}:Busy'"):
            load("run")
        load("run", trust=True)
    assert "Opened" in vrcpi("evaluate", "checkpoint=run", "episodes=1", name)
    assert "Finished at step 24" in vrcpi("train", "resume=run", "steps=24", name)


@pytest.mark.parametrize("other", [partial(Busy, width=7), Recurrent])
def test_another_encoder_than_the_stored_one_is_refused(other):
    agent_for("CartPole-v1", TINY, encoder=Busy).learn(1).save("agent.pt")
    with pytest.raises(UsageError, match="The encoder does not fit the checkpoint"):
        VRCPI.load("agent.pt", encoder=other)
    with pytest.raises(UsageError, match="The encoder does not fit the checkpoint"):
        load_policy("agent.pt", encoder=other).predict(np.zeros(4))


class Applying(nn.Module):
    def __init__(self, space, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    ("encoder", "values", "message"),
    [
        (nn.Flatten(), {}, "not an instance"),
        (Applying, {}, "other arguments defaults"),
        ("builtins:repr", {}, "the class of an nn.Module"),
        ("__main__:<lambda>", {}, "cannot be imported"),
        (partial(Applying, function=torch.sum), {}, r"gave shape \(\) for 2 observations"),
        (partial(Applying, function=torch.rand_like), {}, "two answers"),
        (Busy, PARTS["paper"] | {"oracle.name": "tree"}, "no effect without a network"),
        (None, {"oracle.encoder_lr": 0.1}, "no effect without encoder="),
    ],
)
def test_what_cannot_be_an_encoder_gets_one_line(encoder, values, message):
    with pytest.raises(UsageError, match=message):
        agent_for("CartPole-v1", values, encoder=encoder)
