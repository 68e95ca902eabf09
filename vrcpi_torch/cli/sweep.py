"""`vrcpi train -m`: every combination of the values given."""

import hashlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra

from vrcpi_torch.cli import shell
from vrcpi_torch.cli.compose import compose_run
from vrcpi_torch.cli.options import SweepOptions
from vrcpi_torch.cli.words import choices, parse, quoted
from vrcpi_torch.config import ADJUSTABLE, Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment.sweep import Result, run_job, run_locally
from vrcpi_torch.files import readable


def run(words: Sequence[str]) -> int:
    for_hydra = [word for word in words if re.match(r"\+*hydra[./]", word)]
    own = [word for word in words if word.startswith(("jobs=", "launcher=", "run_dir="))]
    values = parse(own)
    options = SweepOptions.take(values)
    grid = choices([word for word in words if word not in for_hydra + own])
    if "resume" in grid:
        raise UsageError("A sweep needs no resume=. Give the same command again.")
    parent = Path(values["run_dir"]).expanduser() if values else _home(grid)
    configs = _configs(grid, parent.resolve())
    print(f"{len(configs)} runs in {parent}", flush=True)

    results: Iterable[Result]
    if for_hydra:
        results = _run_with_hydra(configs, for_hydra, parent.resolve())
    elif options.launcher == "ray":
        from vrcpi_torch.experiment.ray_sweep import run_on_ray

        results = run_on_ray(configs, options.jobs)
    else:
        results = run_locally(configs, options.jobs)
    missing = len(configs)
    for count, result in enumerate(results, 1):
        print(f"[{count}/{len(configs)}] {_describe(result)}", flush=True)
        missing -= result.complete
    if missing:
        print(f"{missing} runs are unfinished. The same command continues them.", file=sys.stderr)
    print(f"Dashboard: {shell.tensorboard_command(parent)}")
    print(f"Compare:   {shell.own_command('compare', str(parent))}")
    return int(missing > 0)


def _home(grid: dict[str, list[str]]) -> Path:
    """The same for the same command, also with more seeds or steps."""
    kept = sorted(item for item in grid.items() if not item[0].startswith(("seed", *ADJUSTABLE)))
    digest = hashlib.sha256(repr(kept).encode()).hexdigest()[:8]
    return Path("runs") / f"sweep_{readable('+'.join(grid.get('env', [])))[:60]}_{digest}"


def _configs(grid: dict[str, list[str]], parent: Path) -> list[Config]:
    configs = {}
    for texts in itertools.product(*grid.values()):
        words = {key: f"{key}={text}" for key, text in zip(grid, texts, strict=True)}
        config = compose_run(parse(list(words.values())))
        named = [key for key in grid if key == "env" or (key != "seed" and len(grid[key]) > 1)]
        named.sort(key=lambda key: (key != "env", key))
        name = "_".join([*(readable(words[key]) for key in named), f"seed={config.seed}"])
        if name in configs:
            raise UsageError(f"Two runs would share the name {name}. Give each value once.")
        configs[name] = replace(config, run_dir=str(parent / name))
    return list(configs.values())


def _describe(result: Result) -> str:
    if result.error:
        return f"{result.folder.name} failed: {result.error}"
    score = "" if result.score is None else f", return {result.score:.5g}"
    return f"{result.folder.name} {'finished' if result.complete else 'stopped'}{score}"


def _run_with_hydra(configs: list[Config], words: list[str], parent: Path) -> Iterator[Result]:
    """Hand the runs to a launcher plugin, such as `hydra/launcher=submitit_slurm`."""
    from vrcpi_torch.experiment import folder as run_folder

    def task(numbered: Any) -> None:
        if error := run_job(configs[numbered.job]).error:
            print(error, file=sys.stderr)

    logs = f"hydra.sweep.dir={quoted(str(parent / '.hydra'))}"
    arguments, sys.argv[1:] = sys.argv[1:], ["-m", f"+job=range({len(configs)})", logs, *words]
    try:
        hydra.main(config_path=None, version_base="1.3")(task)()
    finally:
        sys.argv[1:] = arguments
    for config in configs:
        folder = Path(config.run_dir or "")
        last = (run_folder.read_metrics(folder) or [{"step": 0}])[-1]
        complete = run_folder.is_complete(config, int(last["step"]), last)
        error = None if complete else f"See the launcher's logs in {parent / '.hydra'}."
        yield Result(folder, complete, run_folder.score(last), error)
