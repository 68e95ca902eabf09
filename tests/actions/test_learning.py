"""Whole runs with real-valued, factored and nested actions."""

from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from scipy.linalg import solve_discrete_are

from tests import zoo
from tests.support import agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.actions.table import Table
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools.certificate import certify
from vrcpi_torch.tools.distil import STUDENT, distil
from vrcpi_torch.tools.export import export

SMALL = {"env.count": 8} | {
    "estimator.block": 8,
    "estimator.updates": 4,
    "estimator.width": 16,
    "oracle.updates": 2,
}
QUICK = {"estimator.updates": 24, "estimator.width": 32, "oracle.updates": 8, "oracle.width": 32}
HASTY = QUICK | {"estimator.lr": 4e-3, "oracle.lr": 4e-3}  # real actions learn at lower rates
OBSERVATIONS = spaces.Box(-1, 1, (3,))
ACTIONS = {
    "matrix": spaces.Box(0, np.array([[1.0, 2], [3, 4]]), dtype=np.float64),
    "scalar": spaces.Box(-2, 2, ()),
    "axes": spaces.MultiDiscrete([5] * 12 + [2, 7], start=[-2] * 14),
    "flags": spaces.MultiBinary([5, 8]),
    "amounts": spaces.Box(3, 99, (4,), np.int16),
    "many": spaces.Discrete(5000),
    "nested": spaces.Dict(
        move=spaces.Box(-1, 1, (2,)),
        tool=spaces.Tuple(
            [spaces.Discrete(3, start=1), spaces.Box(0, 1, (1,)), spaces.MultiBinary(2)]
        ),
    ),
}


def any_task(name):
    return lambda: zoo.AnySpaces(OBSERVATIONS, ACTIONS[name])


class Regulator(gym.Env):
    """x′ = Ax + Bu, at the cost x·x + u·u."""

    A, B = np.array([[0.9, 0.3], [0.0, 0.8]]), np.array([[0.5, 0.0], [0.2, 0.6]])
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1.5, 1.5, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.x, {}

    def step(self, u):
        cost = self.x @ self.x + u @ u
        self.x, self.t = self.A @ self.x + self.B @ u, self.t + 1
        return self.x, -cost, False, self.t == 3, {}


class Workshop(zoo.Counter):
    """Pays for the tool that is shown, used with the force that is shown. One tool is locked."""

    observation_space = spaces.Dict(tool=spaces.Discrete(3), force=spaces.Box(0, 10, (1,)))
    action_space = spaces.Dict(
        tool=spaces.Discrete(3), force=spaces.Box(0, 10, (1,)), lamps=spaces.MultiBinary(2)
    )

    def observe(self):
        self.shown = {"tool": self.np_random.integers(3), "force": self.np_random.uniform(2, 8, 1)}
        return self.shown

    def action_masks(self):
        return {"tool": np.arange(3) != (self.shown["tool"] + 1) % 3, "lamps": [[1, 1], [0, 1]]}

    def reward(self, action):
        assert self.action_masks()["tool"][action["tool"]] and action["lamps"][1] == 1
        miss = abs(action["force"][0] - self.shown["force"][0])
        return float(action["tool"] == self.shown["tool"]) - miss / 5


class Pairs(zoo.Counter):
    """Exactly two of eight switches must be on, and the shown one is worth more."""

    observation_space, action_space = spaces.Discrete(8), spaces.MultiBinary(8)

    def observe(self):
        self.shown = int(self.np_random.integers(8))
        return self.shown

    def reward(self, action):
        return float(action[self.shown]) - abs(int(action.sum()) - 2) / 2


@pytest.fixture(scope="module")
def craftsman():
    return agent_for(Workshop, HASTY, gamma=0).learn(2500).policy


def test_a_linear_quadratic_problem_gives_the_exact_policy_and_q():
    annealed = HASTY | {"estimator.lr_halved_after": 5, "oracle.tau_cools_over": 10}
    annealed |= {"estimator.width": 128, "estimator.batch": 128}
    gamma, a, b = 0.7, Regulator.A, Regulator.B
    p = solve_discrete_are(gamma**0.5 * a, gamma**0.5 * b, np.eye(2), np.eye(2))
    gain = -np.linalg.solve(np.eye(2) + gamma * b.T @ p @ b, gamma * b.T @ p @ a)
    agent, rng = agent_for(Regulator, annealed, gamma=gamma).learn(9000), np.random.default_rng(0)
    x = rng.uniform(-0.7, 0.7, (200, 2))
    best = x @ gain.T
    error = agent.policy.predict(x, deterministic=True)[0] - best
    assert np.abs(error).mean() < 0.2 * np.abs(best).mean()

    u, q = best + rng.uniform(-0.2, 0.2, (200, 2)), agent.algorithm.estimator.critic.q
    after = x @ a.T + u @ b.T
    exact = -(x**2 + u**2 + gamma * after @ p * after).sum(1)
    inputs = q.format.decode(q.format.pack([x]))
    pi = agent.policy.mixture.estimate(inputs, 1, rng)
    learnt = (
        q.values(q.labels(inputs), torch.tensor(u / 1.5).float(), pi) + q.scale.mean * q.scale.unit
    )
    error = learnt.numpy() - exact
    assert error.std() < 0.15 * exact.std()
    assert abs(error.mean()) < 0.15 * exact.std()


def test_the_critic_of_real_actions_is_cautious_from_the_first_termination_on():
    agent, rng = agent_for("Pendulum-v1", SMALL).learn(200), np.random.default_rng(0)
    critic = agent.algorithm.estimator.critic
    inputs, gains, _ = agent.algorithm.dataset.sample(50, rng)
    q, pi = critic.q, agent.policy.mixture.estimate(inputs, 1, rng)
    windows, actions = critic.replay.sample(4, 4, 1.0, rng), torch.zeros(50, 1)
    assert not q.can_fall(windows)
    bold = q.values(gains, actions, pi)
    assert q.can_fall(windows._replace(terminated=windows.acted)) and q.can_fall(windows)
    assert (q.values(gains, actions, pi) < bold).all()


def test_choices_and_reals_are_learnt_together_under_masks(craftsman):
    assert evaluate(craftsman, Workshop, 20).greedy.mean > 4.7  # of 5; chance gives −0.6


def test_axes_that_depend_on_each_other_are_learnt():
    policy = agent_for(Pairs, QUICK, gamma=0).learn(4000).policy
    actions = policy.predict(np.arange(8), deterministic=True)[0]
    assert (actions.sum(1).tolist(), actions.diagonal().tolist()) == ([2] * 8, [1] * 8)


def test_the_critics_slopes_are_its_differences(monkeypatch):
    for module in ("factored_q", "catalogue"):  # values are the least of two, and slopes their mean
        monkeypatch.setattr(f"vrcpi_torch.critic.{module}.MEMBERS", 1)
    agent = agent_for(any_task("nested"), SMALL).learn(200)
    (inputs, gains, _), q = (
        agent.algorithm.dataset.sample(5, np.random.default_rng(0)),
        agent.algorithm.dataset.q,
    )
    pi = agent.policy.mixture.estimate(inputs, 1, np.random.default_rng(0))
    actions = torch.tensor([[0, 1, 0, 0.2, -0.3, 0.1]] * 5)
    slopes, other = q.slopes(gains, actions), actions.clone()
    other[:, 0] = 2
    change = q.values(gains, other, pi) - q.values(gains, actions, pi)
    assert change.abs().min() > 1e-4
    torch.testing.assert_close(slopes[:, 2] - slopes[:, 0], change, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("name", ACTIONS)
def test_every_space_is_played_resumed_exactly_and_predicted(name):
    """The environment refuses an action that is not in its space."""
    unbroken = agent_for(
        any_task(name), SMALL | {"algo.capacity": 150, "oracle.batch": 16, "estimator.batch": 16}
    ).learn(128)
    unbroken.save("half.pt")
    resumed = VRCPI.load("half.pt", any_task(name))
    assert_identical(resumed.learn(64).record()["learner"], unbroken.learn(64).record()["learner"])
    assert resumed.algorithm.iterate().estimator["hessian_share"] > 0
    policy, batch = load_policy("half.pt"), gym.vector.utils.batch_space(ACTIONS[name], 4)
    for greedy in (False, True):
        assert ACTIONS[name].contains(policy.predict(np.zeros(3), deterministic=greedy)[0])
        assert batch.contains(policy.predict(np.zeros((4, 3)), deterministic=greedy)[0])


@pytest.mark.parametrize("backend", ["subprocess", "envpool"])
def test_other_back_ends_take_real_actions(backend):
    values = SMALL | {"env.backend": backend, "env.workers": 1}
    with closing(agent_for("Pendulum-v1", values)) as agent:
        record = agent.learn(128).record()["learner"]
    steps = record["algorithm"]["estimator"]["critic"]["replay"]["_table"]
    _, sine, speed = steps["states"].view(torch.float32).view(-1, 8, 3).unbind(2)
    torque = 2 * steps["actions"].view(-1, 8).clamp(-1, 1)
    expected = (speed + 0.05 * (15 * sine + 3 * torque)).clamp(-8, 8)
    torch.testing.assert_close(speed[2:], expected[1:-1], atol=1e-4, rtol=0)


def test_an_exported_program_gives_the_greedy_actions(craftsman):
    export(craftsman, "policy.onnx")
    observations = {
        "force": np.linspace(2, 8, 7, dtype=np.float32)[:, None],
        "tool": np.arange(7) % 3,
    }
    masks = np.tile(np.array([1, 1, 0, 1, 1, 0, 1], bool), (7, 1))
    feed = {f"observation.{key}": value for key, value in observations.items()}
    session = onnxruntime.InferenceSession("policy.onnx")
    expected = craftsman.predict(observations, deterministic=True, action_masks=masks)[0]
    for key, value in expected.items():
        [given] = session.run([f"action.{key}"], feed | {"action_mask": masks})
        assert given.dtype == value.dtype and given == pytest.approx(value, abs=1e-4)


def test_one_distilled_network_keeps_the_return(craftsman, monkeypatch):
    monkeypatch.setattr("vrcpi_torch.tools.distil.STUDENT", replace(STUDENT, updates=200))
    student = distil(craftsman, "mlp", Workshop, steps=800)
    assert len(student.mixture.components) == 1
    assert evaluate(student, Workshop, 20).greedy.mean > 4.6


@pytest.mark.parametrize("values", [{"env.grid": 5}, {"oracle": "tree"}, {"estimator": "paper"}])
def test_a_grid_is_used_where_it_is_needed_or_asked_for_and_the_run_says_so(values):
    with pytest.warns(UserWarning, match="grid of 5 points"):
        agent = agent_for("Pendulum-v1", values)
    assert agent.policy.actions.ravel().tolist() == [-2, -1, 0, 1, 2]


def test_a_grid_that_leaves_out_whole_numbers_says_so_too(recwarn):
    def amounts(most):
        return lambda: zoo.AnySpaces(OBSERVATIONS, spaces.Box(0, most, (1,), np.int64))

    VRCPI(amounts(4), oracle="tree")
    assert not recwarn
    with pytest.warns(UserWarning, match="grid of 5 points"):
        VRCPI(amounts(10), oracle="tree")


def test_small_products_and_masks_over_all_combinations_stay_tables():
    class Joint(zoo.AnySpaces):
        def info(self):
            return {"action_mask": np.arange(625) == 7}

    assert isinstance(
        VRCPI(lambda: zoo.AnySpaces(OBSERVATIONS, spaces.MultiBinary(4))).policy.format.kind, Table
    )
    policy = VRCPI(lambda: Joint(OBSERVATIONS, spaces.MultiDiscrete([5] * 4))).policy
    assert policy.predict(np.zeros(3), action_masks=np.arange(625) == 7)[0].tolist() == [0, 0, 1, 2]


def test_what_needs_a_table_gets_one_line(craftsman):
    for attempt in (
        lambda: craftsman.actions,
        lambda: load_policy(VRCPI("Pendulum-v1").save("a.pt") or "a.pt").probabilities([0, 0, 0]),
        lambda: certify(craftsman, Workshop),
        lambda: distil(craftsman, "tree", Workshop),
    ):
        with pytest.raises(UsageError, match=r"table of actions.*env\.grid"):
            attempt()
    with pytest.raises(UsageError, match="Dict and Tuple actions cannot be listed"):
        VRCPI(Workshop, oracle="tree")
    with pytest.raises(UsageError, match=r"15,625 actions.*default estimator"):
        VRCPI(lambda: zoo.AnySpaces(OBSERVATIONS, spaces.Box(-1, 1, (6,))), estimator="trajectory")


def test_the_spaces_choose_the_defaults_that_were_not_given(vrcpi):
    config = VRCPI("Pendulum-v1", eta=0.2).config
    assert (config.algo.eta, config.env.count, config.estimator.width) == (0.2, 4, 128)
    assert "width: 128" in vrcpi("train", "env=Pendulum", "--cfg")
    assert VRCPI(any_task("axes")).config.oracle.tau == 0.1
    gammas = [
        VRCPI(zoo.AnySpaces(OBSERVATIONS, spaces.Box(-1, 1, (axes,)))).config.algo.gamma
        for axes in (4, 5)
    ]
    assert gammas == [0.994, 0.99]
