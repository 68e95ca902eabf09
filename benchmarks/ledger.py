"""Results kept as they arrive, so that a benchmark can be stopped and continued."""

import json
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from vrcpi_torch.system.files import write_text

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"

Job = dict[str, Any]


def recorded(name: str) -> list[tuple[Job, Any]]:
    path = RESULTS / f"{name}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [tuple(json.loads(line)) for line in lines]


def measure(
    name: str, function: Callable[..., Any], jobs: Sequence[Job], workers: int
) -> list[Any]:
    """`function(**job)` for each job, in processes of one thread each, unless it is on record."""
    known = {json.dumps(job): result for job, result in recorded(name)}
    missing = [job for job in jobs if json.dumps(job) not in known]
    RESULTS.mkdir(exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        futures = {pool.submit(function, **job): job for job in missing}
        try:
            for count, future in enumerate(as_completed(futures), 1):
                job, result = futures[future], future.result()
                known[json.dumps(job)] = result
                with (RESULTS / f"{name}.jsonl").open("a") as file:
                    file.write(json.dumps([job, result]) + "\n")
                print(f"[{count}/{len(missing)}]", *job.values(), flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return [known[json.dumps(job)] for job in jobs]


def publish(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- /name -->` in a page of the docs."""
    print(text)
    opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    whole = (DOCS / page).read_text(encoding="utf-8")
    before, after = whole[: whole.index(opening)], whole[whole.index(closing) :]
    write_text(DOCS / page, before + opening + text + after)
