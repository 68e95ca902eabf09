"""`vrcpi train`: a new run or a resumed one."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vrcpi_torch.assembly import suited_to_its_task
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.trust import Trust, user_names
from vrcpi_torch.cli import shell
from vrcpi_torch.cli.compose import compose_config, compose_run
from vrcpi_torch.cli.words import names_in, parse
from vrcpi_torch.config import Config, frozen_changes
from vrcpi_torch.config.text import to_yaml
from vrcpi_torch.envs.names import means
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.loop import Summary
from vrcpi_torch.experiment.run import resume, train_or_resume
from vrcpi_torch.system.interrupts import deferred_stops


def run(words: Sequence[str]) -> int:
    if "--cfg" in words:
        config = compose_config(parse([word for word in words if word not in ("--cfg", "job")]))
        print(to_yaml(suited_to_its_task(config)), end="")
        return 0
    values = parse(words)
    with deferred_stops():  # a stop is reported below, not raised
        summary = _resume(values, names_in(words)) if "resume" in values else _begin(values)
    _report(summary)
    return 128 + summary.signal if summary.signal and not summary.complete else 0


def _begin(values: dict[str, Any]) -> Summary:
    """The command of a run that was cut short goes on with it."""
    config = compose_run(values)
    if config.run_dir and run_folder.holds_run(folder := run_folder.of(config)):
        _require_unfinished(folder, config)
    return train_or_resume(config, quiet=False)


def _require_unfinished(folder: Path, config: Config) -> None:
    held = archive.read(folder)
    saved = Config.from_dict(held["config"])
    if frozen_changes(saved, config) or not held["env_steps"] < saved.steps == config.steps:
        word = shlex.quote(f"resume={folder}")
        raise UsageError(
            f"{folder} holds a run, at step {held['env_steps']:,}. Continue it with {word} and its "
            "new total as steps=, or give another run_dir."
        )


def _resume(values: dict[str, Any], typed_names: set[str]) -> Summary:
    folder = Path(values.pop("resume"))
    if "run_dir" in values:
        raise UsageError("A run resumes in its own folder. Copy that first, to branch off from it.")
    trust: Trust = values.pop("trust", False) is True or typed_names
    return resume(folder, lambda saved: saved.with_values(_spelled_out(values, saved)), trust)


def _spelled_out(values: dict[str, Any], saved: Config) -> dict[str, Any]:
    """`values` with each choice of a group, such as env=CartPole, as the setting that names it."""
    settings = dict(values)
    for group in settings.keys() & {"algo", "preset"}:
        raise UsageError(f"{group}= cannot be given for a checkpoint, which has its own settings.")
    if "env" in settings:
        name, known = str(settings.pop("env")), saved.env.id or ""
        settings["env.id"] = known if means(name, known) else name
    return settings


def _report(summary: Summary) -> None:
    config, folder = summary.config, summary.folder
    names = user_names(config, env=None, restart=None, oracle=None, encoder=None)
    trust = ["trust=true"] if names else []
    print(
        f"{'Finished' if summary.complete else 'Stopped and saved'} at step {summary.env_steps:,}."
    )
    if summary.evaluation:
        print(f"The last policy's return:\n{summary.evaluation}")
        if (best := summary.best_score) is not None and best > summary.evaluation.score:
            print(f"An earlier policy scored {best:.5g}. It is in best.pt, which evaluate opens.")
    print(f"Dashboard: {shell.tensorboard_command(folder)}")
    print(f"Evaluate:  {shell.own_command('evaluate', f'checkpoint={folder}', *trust)}")
    if not summary.complete:
        print(f"Resume:    {shell.own_command('train', f'resume={folder}', *trust)}")
