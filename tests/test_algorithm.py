import numpy as np
import pytest

from tests.support import agent_for
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.theory.schedules import step_sizes
from vrcpi_torch.tools.truth import Truth

EXACT = {"estimator.name": "paper", "oracle.name": "tabular", "algo.gamma": 0.8, "env.count": 64}


def test_advantage_and_shortfall_follow_their_definitions():
    agent = agent_for("vrcpi/Garnet-v0", EXACT | {"algo.floor": 0.1})
    truth = Truth.of(agent)
    for _ in range(4):
        stats = agent.algorithm.iterate()
        new, old = truth.tables(agent.algorithm.policy)
        v = truth.estimate(agent.algorithm.dataset)
        assert stats.advantage == pytest.approx((v * (new - old)).sum() / stats.eta, rel=1e-4)
        assert stats.advantage == pytest.approx(
            (v * (truth.mdp.greedy(v, 0.1) - old)).sum(), rel=1e-4
        )
        batches = list(agent.algorithm.dataset.batches())
        best = sum(float(b.gains.amax(1).double() @ b.weights) for b in batches)
        expected = (best - v.max(1).sum()) / agent.algorithm.dataset.weight
        assert stats.shortfall == pytest.approx(expected, abs=1e-6)


def test_option_1_returns_the_policy_with_the_least_advantage_in_the_second_half():
    agent = agent_for("vrcpi/Garnet-v0", EXACT | {"algo.option": 1, "algo.horizon": 20})
    truth, seen = Truth.of(agent), []

    def note(agent, stats):
        seen.append((stats.advantage, truth.tables(agent.algorithm.policy)[1]))

    agent.learn(10**9, note)
    assert len(seen) == 20
    _, chosen = min(seen[9:], key=lambda pair: pair[0])
    assert truth.tables(agent.policy.mixture)[0] == pytest.approx(chosen, abs=1e-6)
    assert not np.allclose(chosen, truth.tables(agent.algorithm.policy)[0])


def test_option_2_returns_the_policy_after_the_last_update():
    agent = agent_for("vrcpi/Garnet-v0", EXACT).learn(1)
    assert agent.policy.mixture.weights.tolist() == [[agent.config.algo.eta], [0]]


@pytest.mark.parametrize("estimator", ["critic", "trajectory", "paper"])
@pytest.mark.parametrize("algo", ["vrcpi", "momentum", "cpi"])
def test_cpi_and_momentum_are_configurations(algo, estimator):
    values = {"algo.hessian": algo == "vrcpi", "algo.lam": 1 if algo == "cpi" else 0.1}
    agent = agent_for("vrcpi/Garnet-v0", values | {"algo.gamma": 0.8, "estimator.name": estimator})
    first, *_, last = [agent.algorithm.iterate() for _ in range(5)]
    assert first.lam == 1
    assert last.lam == (1 if algo == "cpi" else 1 / 5)
    assert (last.estimator["hessian_share"] > 0) == (algo == "vrcpi")
    assert (last.dataset_rows > 3 * first.dataset_rows) == (algo != "cpi")


def test_the_schedules_keep_the_theorems_scaling():
    def sizes(t, **values):
        return step_sizes(AlgoConfig(eta=0.5, lam=0.8, **values), t)

    assert sizes(1000) == (0.5, 0.8)
    assert sizes(1000, schedule="local") == pytest.approx((0.005, 0.008))
    assert sizes(500, schedule="local", horizon=8000, warmup=8) == pytest.approx((0.005, 0.008))
    assert sizes(2, schedule="local", horizon=1000) == pytest.approx((0.005, 0.5))
    assert sizes(100, schedule="global") == pytest.approx((0.028026, 0.044841), rel=1e-4)
