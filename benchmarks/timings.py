"""CPU times of the interfaces: beside Stable-Baselines3's, and at ten times the usual size."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import ledger, workloads
from benchmarks.workloads import WORKLOADS
from vrcpi_torch import VRCPI, load_policy, make_agent
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.report.tables import Cell, Table

ROOT = Path(__file__).parents[1]
SEEDS = range(710, 715)
WARM_STEPS = 5_000  # until the mixture has its full size
PARTS = {
    "CartPole": ["", "estimator=trajectory", "estimator=paper", "oracle=tree"],
    "Taxi": ["", "oracle=tabular"],
}
PPO = "from benchmarks import peers; peers.run('SB3 PPO', 'CartPole', {})"
COMMANDS = [
    "train --help",
    "train env=CartPole steps=2000 run_dir={}/pole",
    "train env=Pendulum steps=2000",
    "train env=CartPole steps=2000 memory=true",
    "train env=CartPole steps=2000 encoder=benchmarks.workloads:Encoder",
    "train env=CartPole steps=2000 data={}/million.npz",
    "train env=CartPole steps=32000 env.count=1000",
    "evaluate checkpoint={}/pole",
    "export checkpoint={0}/pole output={0}/policy.pt2",
    "export checkpoint={0}/pole output={0}/policy.onnx",
]
Row = list[Cell]


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def timed(action: Callable[[], object], number: int = 1) -> str:
    times = timeit.repeat(action, timer=time.process_time, number=number, repeat=5)
    return shown(median(times) / number)


def python(*words: str) -> float:
    """The CPU time of a whole process."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *words], cwd=ROOT, check=True, capture_output=True)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def commands() -> list[Row]:
    rows, pairs = list[Row](), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            ours = python("train.py", "env=CartPole", f"seed={seed}", f"run_dir={folder}/{seed}")
            pairs.append((ours, python("-c", PPO.format(seed))))
        names = "vrcpi train env=CartPole", "A script that trains SB3's PPO until it has solved"
        rows += ([name, shown(x)] for name, x in zip(names, np.median(pairs, 0), strict=True))
        rows.append(["import torch alone", shown(python("-c", "import torch"))])
        workloads.write_logs(Path(folder) / "million.npz", 10**6)
        for number, command in enumerate(COMMANDS):
            words = command.format(folder).split()
            if words[0] == "train" and "run_dir" not in command:
                words.append(f"run_dir={folder}/other-{number}")
            name = f"vrcpi {command.format('runs')}"
            rows.append([name, shown(python("-m", "vrcpi_torch", *words))])
    return rows


def calls() -> list[Row]:
    from benchmarks import peers

    agent, model = VRCPI("CartPole-v1").learn(50_000), peers.build("SB3 PPO", "CartPole", 0)[0]
    rows = list[Row]()
    for shape, number in {(4,): 1000, (10_000, 4): 3}.items():
        seen = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        both = (partial(x.predict, seen, deterministic=True) for x in (agent.policy, model))
        rows.append([f"predict, {seen.size // 4:,} at once", *(timed(p, number) for p in both)])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "full.pt"
        actions: dict[str, Callable[[], object]] = {
            "save, with a full dataset": partial(agent.save, path),
            "VRCPI.load": partial(VRCPI.load, path),
            "load_policy": partial(load_policy, path),
            "evaluate, 2 × 20 episodes": partial(evaluate, agent.policy, episodes=20),
        }
        rows += ([name, timed(action), None] for name, action in actions.items())
    return [*rows, *parts()]


def parts() -> Iterator[Row]:
    for env, choices in PARTS.items():
        for choice in choices:
            agent = make_agent(f"env={env}", *choice.split()).learn(WARM_STEPS)
            seconds = workloads.thousand_steps(agent, WARM_STEPS)
            yield [f"1,000 steps, env={env} {choice}", shown(seconds), None]


def _with_memory(name: str, factor: int) -> tuple[float, float]:
    work, size = WORKLOADS[name]
    return work(factor * size), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def workload(name: str, factor: int) -> tuple[float, float]:
    """Seconds and the peak in MiB, in a process of its own that need not import torch again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_with_memory, name, factor).result()


def sizes() -> Table:
    jobs = [{"name": name, "factor": factor} for name in WORKLOADS for factor in (1, 10)]
    results = ledger.measure("sizes", workload, jobs, 1)
    rows: list[Row] = [
        [name, f"{size:,}", shown(a), shown(b), f"{b / a:.1f}", f"{low:.0f}, {high:.0f}"]
        for (name, (_, size)), (a, low), (b, high) in zip(
            WORKLOADS.items(), results[::2], results[1::2], strict=True
        )
    ]
    return Table(["", "N", "at N", "at 10 N", "ratio", "peak MiB"], rows)


if __name__ == "__main__":
    ledger.publish("timings.md", "sizes", sizes().markdown())
    headers = {commands: ["", "CPU time"], calls: ["", "VR-CPI", "SB3 PPO"]}
    for table, header in headers.items():
        [rows] = ledger.measure(table.__name__, table, [{}], 1)
        ledger.publish("timings.md", table.__name__, Table(header, rows).markdown())
