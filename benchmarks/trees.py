"""What one small tree keeps of a policy's return: `python -m benchmarks.trees`."""

import argparse
from statistics import median

from benchmarks.head_start import LANDER, POLE, SEEDS, source
from benchmarks.ledger import measure, publish
from benchmarks.referee import mean_return
from vrcpi_torch import Policy, load_policy
from vrcpi_torch.report.tables import Cell, Table
from vrcpi_torch.tools.distil import distil

LEAVES = {POLE: 4, LANDER: 32}
EPISODES = 50


def greedy_return(name: str, policy: Policy, seed: int) -> float:
    return mean_return(name, lambda x: policy.predict(x, deterministic=True)[0], EPISODES, seed)


def scores(name: str, seed: int) -> list[float]:
    """Of the teacher, and of its tree."""
    teacher = load_policy(source(name, seed))
    tree = distil(teacher, "tree", seed=seed, leaves=LEAVES[name])
    return [greedy_return(name, each, seed) for each in (teacher, tree)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    seeds, rows = SEEDS[: parser.parse_args().seeds], list[list[Cell]]()
    runs = measure("trees", scores, [{"name": n, "seed": s} for s in seeds for n in LEAVES], 1)
    for i, (name, leaves) in enumerate(LEAVES.items()):
        both = zip(*runs[i :: len(LEAVES)], strict=True)
        shown = (f"{median(x):.0f} ({', '.join(f'{y:.0f}' for y in x)})" for x in both)
        rows.append([name, leaves, *shown])
    header = ["task", "leaves, at most", "teacher: median (by seed)", "tree: median (by seed)"]
    publish("experiments.md", "trees", Table(header, rows).markdown())
