"""`vrcpi train -m`: every combination of the values given."""

import hashlib
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from vrcpi_torch.cli import shell
from vrcpi_torch.cli.compose import compose_runs
from vrcpi_torch.cli.options import SweepOptions
from vrcpi_torch.cli.words import choices, parse
from vrcpi_torch.config import Config, frozen, frozen_changes
from vrcpi_torch.config.identity import readings
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result
from vrcpi_torch.experiment.sweep.on_cores import run_on_cores
from vrcpi_torch.experiment.sweep.on_hydra import run_on_hydra
from vrcpi_torch.experiment.sweep.on_ray import run_on_ray
from vrcpi_torch.system.files import readable


def run(words: Sequence[str]) -> int:
    for_hydra = [word for word in words if re.match(r"\+*hydra[./]", word)]
    own = [word for word in words if word.startswith(("jobs=", "launcher=", "run_dir="))]
    values = parse(own)
    options = SweepOptions.take(values)
    grid = choices([word for word in words if word not in for_hydra + own])
    if for_hydra and options != SweepOptions():
        raise UsageError("jobs= and launcher= have no effect on Hydra's launchers. Leave them out.")
    if "resume" in grid:
        raise UsageError("A sweep needs no resume=. Give the same command again.")
    named = _named_configs(grid)
    given = values.get("run_dir") or next(iter(named.values())).run_dir
    parent = Path(given).expanduser() if given else _home(grid, named.values())
    configs = _placed(named, parent.resolve())
    print(f"{len(configs)} runs in {parent}", flush=True)

    results: Iterable[Result]
    if for_hydra:
        results = run_on_hydra(configs, for_hydra, parent.resolve() / ".hydra")
    elif options.launcher == "ray":
        results = run_on_ray(configs, options.jobs)
    else:
        results = run_on_cores(configs, options.jobs)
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
    runs = [
        {key: f"{key}={text}" for key, text in zip(grid, texts, strict=True)}
        for texts in itertools.product(*grid.values())
    ]
    composed = compose_runs(parse(list(words.values())) for words in runs)
    for words, config in zip(runs, composed, strict=True):
        if config.env.backend != "envpool" and ":" not in str(config.env.id):
            registered_id(str(config.env.id))  # a misspelt name should fail once, not in every run
        name = "_".join([*(readable(words[key]) for key in keys), f"seed={config.seed}"])
        if name in configs:
            raise UsageError(f"Two runs would share the name {name}. Give each value once.")
        configs[name] = config
    return configs


def _home(grid: dict[str, list[str]], configs: Iterable[Config]) -> Path:
    """The same for the same settings, also with more seeds or steps."""
    settings = sorted({repr([*map(frozen, readings(replace(each, seed=0)))]) for each in configs})
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
    return Path("runs") / f"sweep_{readable('+'.join(grid.get('env', [])))[:60]}_{digest}"


def _placed(named: dict[str, Config], parent: Path) -> list[Config]:
    """Each in the folder of its name, or in the one where a narrower sweep has begun it."""
    others = (run for run in run_folder.runs_in(parent) if run.name not in named)
    begun = {run: run_folder.read_config(run) for run in others}
    placed = []
    for name, config in named.items():
        folder = parent / name
        if not folder.exists():
            shorter = {run: saved for run, saved in begun.items() if saved.steps <= config.steps}
            same = (run for run, saved in shorter.items() if not frozen_changes(saved, config))
            begun.pop(folder := next(same, folder), None)
        placed.append(replace(config, run_dir=str(folder)))
    return placed


def _describe(result: Result) -> str:
    if result.error:
        return f"{result.folder.name} failed: {result.error}"
    score = "" if result.score is None else f", return {result.score:.5g}"
    return f"{result.folder.name} {'finished' if result.complete else 'stopped'}{score}"
