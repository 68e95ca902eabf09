"""What one small tree keeps of a policy's return: `python -m benchmarks.trees`."""

from statistics import median

from benchmarks.head_start import LANDER, POLE, SEEDS, source
from benchmarks.ledger import measure, publish
from benchmarks.referee import mean_return
from vrcpi_torch import load_policy
from vrcpi_torch.report.tables import Cell, Table
from vrcpi_torch.tools.distil import distil

LEAVES = {POLE: 4, LANDER: 32}
POLICIES = {
    "the mixture": None,
    "a tree on pairs of inputs": True,
    "a tree on single inputs": False,
}


def score(name: str, pairs: bool | None, seed: int) -> float:
    policy = load_policy(source(name, seed))
    if pairs is not None:
        policy = distil(policy, "tree", seed=seed, leaves=LEAVES[name], pairs=pairs)
    return mean_return(name, lambda seen: policy.predict(seen, deterministic=True)[0], 100, seed)


if __name__ == "__main__":
    rows: list[list[Cell]] = []
    for name, leaves in LEAVES.items():
        for policy, pairs in POLICIES.items():
            jobs = [{"name": name, "pairs": pairs, "seed": seed} for seed in SEEDS]
            scores = measure("trees", score, jobs, 1)
            shown = f"{median(scores):.0f}", ", ".join(f"{each:.0f}" for each in scores)
            rows.append([name, policy, "" if pairs is None else leaves, *shown])
    header = ["task", "policy", "leaves, at most", "median", "by seed"]
    publish("experiments.md", "trees", Table(header, rows).markdown())
