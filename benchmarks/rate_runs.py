"""One run of the rate study: the library's loop on exact MDPs, with its true gaps read on the way.

Where small iterations would be too slow one MDP at a time, a run plays on many at once.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from vrcpi_torch import VRCPI, Config
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.estimators.base import FixedRowEstimator
from vrcpi_torch.theory import families
from vrcpi_torch.theory.mdp import FiniteMDP
from vrcpi_torch.tools.truth import Truth

GAMMA, FLOOR = 0.8, 0.1
FAMILIES = {
    "Garnet": lambda seed: families.garnet(seed=seed),
    "lock": lambda seed: families.combination_lock(10, 4, seed).but(mu=np.full(10, 0.1)),
    "corridor": lambda seed: families.aliased_corridor(4),
    "aliased Garnet": lambda seed: families.aliased_garnet(seed=seed),
}
SHARES = 2.0 ** np.arange(-6, 1)  # of a run's episodes, at which it is read
READINGS = (0.7, 0.8, 0.9, 1.0)  # of each such budget, whose gaps are averaged
SMALLEST_GAP = 1e-6  # below it, float32 probabilities decide


class Study(NamedTuple):
    estimator: dict[str, Any]
    episodes: int  # for each MDP
    iterations: int
    seeds: int
    together: int = 1  # MDPs in one run
    tuned_on: int = 8  # MDPs, all in one run
    tuned_for: float = 1  # this share of the episodes, but CPI for all
    cpi_iterations: tuple[int, ...] = (64, 32, 16)  # it chooses, since it needs large batches
    final_on: int = 0  # further MDPs, for a last round of tuning where states look alike
    families: tuple[str, ...] = tuple(FAMILIES)


PLAIN = {"name": "trajectory", "critic": False}
ROBUST = {"name": "trajectory", "updates": 8, "rounds": 1, "width": 32}
STUDIES = {
    "trajectory": Study(PLAIN, 8192, 64, 16, final_on=24),
    "trajectory, long": Study(PLAIN, 32768, 2048, 16, 16, 12, 1 / 8, (128, 32)),
    "paper": Study({"name": "paper"}, 65536, 64, 12),
    "doubly robust": Study(ROBUST, 4096, 64, 10, families=("Garnet", "aliased Garnet")),
}


def side_by_side(mdps: list[FiniteMDP]) -> FiniteMDP:
    """One MDP, whose episodes each take place in one of these. Their rewards are shifted to one
    mean, since they share a baseline. That changes no gap: those that can end have one already."""
    P = np.einsum("ij,isat->isajt", np.eye(len(mdps)), [mdp.P for mdp in mdps])
    r = np.stack([mdp.r for mdp in mdps])
    r += r.mean() - r.mean((1, 2), keepdims=True)
    seen = np.hstack([m.observations + i * (m.observations.max() + 1) for i, m in enumerate(mdps)])
    start = np.hstack([mdp.mu for mdp in mdps]) / len(mdps)
    return FiniteMDP.of(
        P.reshape(len(start), -1, len(start)), np.vstack(list(r)), start, observations=seen
    )


def merge_rows(agent: VRCPI) -> None:
    """Into one for each state. A table's fit is the same, and stays cheap in a long run."""
    dataset, saved = agent.algorithm.dataset, agent.algorithm.dataset.state_dict()
    table = {name: column.numpy() for name, column in saved["_table"].items()}
    weights = saved["_scale"] * table["weight"][:, None]
    parts = weights * table["gains"], weights * table.get("hessian", 0 * table["gains"])
    rows = cast(FixedRowEstimator, agent.algorithm.estimator).fixed_rows(table["states"], *parts)
    dataset.decay(0)
    dataset.add(rows)


def settings(study: Study, method: str, batch: int, step: float, length: float) -> dict[str, Any]:
    """η_t and λ_t cannot start above 1, so a larger schedule begins to fall later."""
    warmup, log = max(1.0, length, step), 1 + math.log(study.iterations)
    factor = log / (log - math.log(warmup)) / warmup
    size = "samples" if study.estimator["name"] == "paper" else "episodes"
    return {
        "env": {"count": batch},
        "estimator": study.estimator | {size: batch},
        "oracle": {"name": "tabular"},
        "algo": {
            **{"gamma": GAMMA, "floor": FLOOR, "prune": 0, "schedule": "global", "warmup": warmup},
            **{"hessian": method in ("full", "shrunk"), "shrink": method == "shrunk"},
            "eta": min(1.0, step * factor),
            "lam": 1 if method == "CPI" else min(0.99, length * factor),
        },
    }


def run(
    study: str,
    family: str,
    method: str,
    iterations: int,
    step: float,
    length: float,
    seed: int,
    count: int,
    share: float,
) -> dict[str, Any]:
    """The local and the global gaps, (2, budgets, count), and the mean β. It ends at `share`."""
    plan = STUDIES[study]
    mdps = [FAMILIES[family](seed + i).but(gamma=GAMMA) for i in range(count)]
    bests = [mdp.rho @ mdp.V_star(FLOOR) for mdp in mdps]
    cost = count * plan.episodes // iterations
    batch = cost // 2 if (study, method) == ("paper", "full") else cost  # H-samples count too
    config = Config.from_dict({"seed": seed} | settings(plan, method, batch, step, length))
    agent = VRCPI(lambda: FiniteEnv(side_by_side(mdps)), config=config)
    truth, gaps, betas = cast(Truth, Truth.of(agent)), [], [0.0]
    for budget in np.outer(count * plan.episodes * SHARES[share >= SHARES], READINGS).ravel():
        while (before := agent.envs.episodes) + cost <= budget:
            stats = agent.iterate()
            cost = agent.envs.episodes - before
            betas.append(stats.estimator.get("hessian_beta", 0))
            if stats.dataset_rows > 4096:
                merge_rows(agent)
        tables = np.split(truth.tables(agent.algorithm.result)[0], count)
        each = zip(mdps, tables, bests, strict=True)
        gaps.append([(m.local_gap(pi, FLOOR), best - m.rho @ m.V(pi)) for m, pi, best in each])
    means = np.reshape(gaps, (-1, len(READINGS), count, 2)).mean(1).transpose(2, 0, 1)
    return {"gaps": means.clip(min=SMALLEST_GAP).tolist(), "beta": float(np.mean(betas))}
