"""Beginning a run in a folder, and going on with one."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from vrcpi_torch.agent import VRCPI, Callbacks, as_one
from vrcpi_torch.checkpoints import archive, store
from vrcpi_torch.checkpoints.archive import BEST, LAST
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import Config, continued, frozen_changes
from vrcpi_torch.config.sb3 import explains_keywords
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.loop import Run, Summary
from vrcpi_torch.system.files import PathLike
from vrcpi_torch.system.locks import locked
from vrcpi_torch.tools import video


@explains_keywords
def train(
    agent: VRCPI,
    callback: Callbacks = None,
    quiet: bool = False,
    *,
    steps: float | None = None,
    run_dir: PathLike | None = None,
) -> Summary:
    """Learn until `steps` steps in total, with logs, evaluations and checkpoints in `run_dir`.

    The folder is begun, or continued if the agent came from there. Without `run_dir`, an agent
    from a run goes on in that run's folder; otherwise both default to the agent's settings.
    Ctrl-C lets the iteration end, saves, and then raises KeyboardInterrupt.
    """
    if run_dir is None and agent.folder and (agent.folder / run_folder.METRICS).exists():
        run_dir = agent.folder
    config = agent.config if steps is None else agent.config.with_values({"steps": steps})
    _require_total(config, agent.config, agent.env_steps)
    if config.evaluation.video:
        video.require_renderer(agent.envs.source)
    go_on, placed = as_one(callback), replace(config, run_dir=str(run_dir)) if run_dir else config
    folder = run_folder.create(placed, agent.envs.task)
    with locked(folder):
        run_folder.refuse_foreign_files(folder)
        return Run(agent, config, folder).finish(go_on, quiet)


def resume(
    path: Path,
    change: Callable[[Config], Config],
    trust: Trust,
    callback: Callbacks = None,
    quiet: bool = False,
) -> Summary:
    """Go on from a folder's last checkpoint, with the settings that `change` makes of its own."""
    file = archive.locate(path)
    folder = store.folder_of(file)
    if folder is None or (file.absolute().match(BEST) and archive.is_resumable(folder / LAST)):
        raise UsageError(
            f"resume= takes a run's folder, or its best.pt if last.pt is damaged, but not {file}."
        )
    with locked(folder), closing(_load(file, change, trust, quiet)) as agent:
        if agent.config.evaluation.video:
            video.require_renderer(agent.envs.source)
        return Run(agent, agent.config, folder).finish(as_one(callback), quiet)


def train_or_resume(config: Config, callback: Callbacks = None, quiet: bool = True) -> Summary:
    """Bring the run in `config.run_dir`, or a new one, to its end, from wherever it stands."""
    if config.run_dir and run_folder.holds_run(folder := run_folder.of(config)):
        # Only the names in `config` are imported, and the user gave those.
        return resume(folder, lambda _: config, True, callback, quiet)
    with closing(VRCPI(config=config)) as agent:
        return train(agent, callback, quiet)


def _load(file: Path, change: Callable[[Config], Config], trust: Trust, quiet: bool) -> VRCPI:
    checkpoint = store.Checkpoint.at(file)
    saved = Config.from_dict(checkpoint.record["config"])
    if saved.env.id is None:
        raise UsageError(
            "This run's environment was made in Python, so no command can make it again. Go on in "
            "Python, with train(VRCPI.load(FOLDER, env), steps=TOTAL)."
        )
    config = change(saved)
    _require_total(config, saved, checkpoint.record.get("env_steps", 0))
    if changed := frozen_changes(saved, config):
        raise UsageError(
            f"{changed[0]} differs from the saved run's, and would make it another run. Leave it "
            "out, or begin a new run from this one with start_from=."
        )
    settings = continued(saved, config).to_dict()
    agent = VRCPI.from_record(checkpoint.record | {"config": settings}, trust=trust)
    if not quiet:
        print(f"Opened {checkpoint}.", flush=True)
    return agent


def _require_total(config: Config, before: Config, taken: int) -> None:
    if config.steps != before.steps and config.steps < taken:
        raise UsageError(f"steps is the run's total, and it has taken {taken:,}. Give more.")
