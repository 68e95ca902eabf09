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
from vrcpi_torch.config import Config, frozen
from vrcpi_torch.envs.source import registered_id
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep import Result, run_job, run_locally
from vrcpi_torch.system.files import readable


def run(words: Sequence[str]) -> int:
    for_hydra = [word for word in words if re.match(r"\+*hydra[./]", word)]
    own = [word for word in words if word.startswith(("jobs=", "launcher=", "run_dir="))]
    values = parse(own)
    options = SweepOptions.take(values)
    grid = choices([word for word in words if word not in for_hydra + own])
    if "resume" in grid:
        raise UsageError("A sweep needs no resume=. Give the same command again.")
    named = _named_configs(grid)
    given = values.get("run_dir") or next(iter(named.values())).run_dir
    parent = Path(given).expanduser() if given else _home(grid, named.values())
    configs = _placed(named, parent.resolve())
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


def _named_configs(grid: dict[str, list[str]]) -> dict[str, Config]:
    configs = {}
    keys = [key for key in grid if key == "env" or (key != "seed" and len(grid[key]) > 1)]
    keys.sort(key=lambda key: (key != "env", key))
    for texts in itertools.product(*grid.values()):
        words = {key: f"{key}={text}" for key, text in zip(grid, texts, strict=True)}
        config = compose_run(parse(list(words.values())))
        if config.env.backend != "envpool" and ":" not in str(config.env.id):
            registered_id(str(config.env.id))  # a misspelt name should fail once, not in every run
        name = "_".join([*(readable(words[key]) for key in keys), f"seed={config.seed}"])
        if name in configs:
            raise UsageError(f"Two runs would share the name {name}. Give each value once.")
        configs[name] = config
    return configs


def _home(grid: dict[str, list[str]], configs: Iterable[Config]) -> Path:
    """The same for the same settings, also with more seeds or steps."""
    settings = sorted({repr(frozen(replace(config, seed=0))) for config in configs})
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
    return Path("runs") / f"sweep_{readable('+'.join(grid.get('env', [])))[:60]}_{digest}"


def _placed(named: dict[str, Config], parent: Path) -> list[Config]:
    """Each in the folder of its name, or in the one where a narrower sweep has begun it."""
    others = (run for run in run_folder.runs_in(parent) if run.name not in named)
    begun = {repr(frozen(run_folder.read_config(run))): run for run in others}
    placed = []
    for name, config in named.items():
        folder = parent / name
        folder = folder if folder.exists() else begun.pop(repr(frozen(config)), folder)
        placed.append(replace(config, run_dir=str(folder)))
    return placed


def _describe(result: Result) -> str:
    if result.error:
        return f"{result.folder.name} failed: {result.error}"
    score = "" if result.score is None else f", return {result.score:.5g}"
    return f"{result.folder.name} {'finished' if result.complete else 'stopped'}{score}"


def _run_with_hydra(configs: list[Config], words: list[str], parent: Path) -> Iterator[Result]:
    """Hand the runs to a launcher plugin, such as `hydra/launcher=submitit_slurm`."""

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
        folder = run_folder.of(config)
        last = (run_folder.read_metrics(folder) or [{}])[-1]
        complete = run_folder.is_complete(config, last)
        error = None if complete else f"See the launcher's logs in {parent / '.hydra'}."
        yield Result(folder, complete, run_folder.score(last), error)
