import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import VRCPI, make_agent
from vrcpi_torch.actions.table import gain_unit
from vrcpi_torch.assembly import suited_to_its_task
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.config.text import to_yaml

SCREEN = spaces.Dict(picture=spaces.Box(0, 1, (8, 8)), number=spaces.Box(0, 1, (2,)))
TINY = {"env.count": 2, "estimator.updates": 2, "estimator.batch": 16}
DEEPER = {"estimator.width": 24, "estimator.layers": 2, "oracle.width": 24, "oracle.layers": 2}


def task():
    return zoo.AnySpaces(SCREEN, spaces.Discrete(3))


def agent(settings=None):
    return agent_for(task, TINY | (settings or {}))


@pytest.mark.parametrize("settings", [{}, {"oracle.from_critic": True}, DEEPER])
def test_the_answer_is_where_the_oracles_loss_is_least(settings):
    algorithm = agent(settings | {"oracle.tau_cools_over": 10**9}).learn(100).algorithm
    oracle, dataset = algorithm.oracle, algorithm.dataset
    draws = np.random.default_rng(0)
    inputs, gains, _ = dataset.sample(oracle.config.batch, draws)
    oracle.rng = np.random.default_rng(0)
    answer = oracle.probabilities(oracle.fit(dataset), inputs)
    expected = (gains / gain_unit(gains, None) / oracle.config.tau).softmax(1)
    torch.testing.assert_close(answer, expected, atol=1e-4, rtol=0)

    def slope(logits):
        kind = oracle.format.kind
        loss = kind.loss(logits, None, oracle._temperature, None, *kind.lessons(gains, None, draws))
        return torch.autograd.grad(loss, logits)[0].abs().max()

    assert slope(answer.log().requires_grad_()) < 1e-3 * slope((0 * answer).requires_grad_())


def test_an_answer_does_not_change_as_the_critic_learns():
    learner = agent().learn(64)
    component = learner.policy.mixture.components[-1]
    before = {name: tensor.clone() for name, tensor in component.items()}
    learner.learn(64)
    torch.testing.assert_close(component, before, atol=0, rtol=0)


def test_other_gains_than_the_critics_are_fitted_by_gradient_steps():
    algorithm = agent().learn(100).algorithm
    first = algorithm.dataset.seen_through(lambda _, gains: 0 * gains + torch.eye(3)[0], None)
    answers = [algorithm.oracle.fit(first) for _ in range(3)]
    inputs = first.sample(16, np.random.default_rng(0)).inputs
    assert algorithm.oracle.probabilities(answers[-1], inputs)[:, 0].min() > 0.7


def test_a_policy_without_entropy_is_finite_and_a_run_resumes_exactly():
    learner = agent({"oracle.tau": 0}).learn(64)
    learner.save("run.pt")
    resumed = VRCPI.load("run.pt", env=task)
    newest = [each.learn(64).policy.mixture.components[-1] for each in (learner, resumed)]
    torch.testing.assert_close(*newest, atol=0, rtol=0)
    assert all(tensor.isfinite().all() for tensor in newest[0].values())


def gradient_steps(learner):
    return int(learner.learn(64).algorithm.oracle._trainer._steps[0])


@pytest.mark.parametrize(
    "settings",
    [
        {"oracle.from_critic": False},
        {"oracle.lr": 1e-3},
        {"oracle.width": 32},
        {"oracle.layers": 2},
        {"estimator.layers": 2},
        {"estimator.stem": "pooled"},
        {"estimator.relabel": False},
        {"oracle": "mlp", "estimator.stem": "plain"},
    ],
)
def test_another_network_or_a_rate_of_its_own_is_trained(settings):
    assert gradient_steps(agent()) == 0 < gradient_steps(agent(settings))


def test_a_rate_counts_beside_a_runs_own_file(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(to_yaml(suited_to_its_task(compose_config({"env": "MinAtar"}))))
    assert compose_config({"config": str(file), "oracle.tau": 1}).oracle.from_critic
    assert not compose_config({"config": str(file), "oracle.lr": 0.1}).oracle.from_critic
    assert gradient_steps(make_agent(f"config={file}", "env=CartPole", "estimator.updates=2")) > 0
