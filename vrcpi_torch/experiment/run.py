"""Beginning a run in a folder, and going on with one."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from vrcpi_torch.agent import VRCPI, Callback
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.archive import Record
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import Config, frozen_changes
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.loop import Run, Summary
from vrcpi_torch.system.files import BEST, LAST
from vrcpi_torch.system.locks import locked
from vrcpi_torch.tools import video


def train(agent: VRCPI, callback: Callback | None = None, quiet: bool = False) -> Summary:
    """Begin a run of `agent.config.steps` steps in `agent.config.run_dir`."""
    if agent.config.evaluation.video:
        video.require_renderer(agent.envs.source)
    folder = run_folder.create(agent.config)
    with locked(folder):
        run_folder.refuse_existing(folder)
        agent.save(folder / LAST)
        return Run(agent, folder).finish(callback, quiet)


def resume(
    folder: Path,
    load: Callable[[Path], VRCPI],
    callback: Callback | None = None,
    quiet: bool = False,
) -> Summary:
    """Go on with the agent that `load` makes of the folder's last checkpoint."""
    file = archive.locate(folder, LAST)
    folder = file.parent.parent
    if not file.match(LAST) and (not file.match(BEST) or archive.is_resumable(folder / LAST)):
        raise UsageError(
            f"resume= takes a run's folder, or its best.pt if last.pt is damaged, but not {file}."
        )
    with locked(folder), closing(load(file)) as agent:
        if agent.env_steps < agent.config.steps:
            agent.save(folder / LAST)  # so that a kill cannot undo a new total
        return Run(agent, folder).finish(callback, quiet)


def train_or_resume(config: Config, callback: Callback | None = None) -> Summary:
    """Quietly bring the run in `config.run_dir` to its end, from wherever it stands."""
    folder = run_folder.of(config)
    if not run_folder.holds_run(folder):
        with closing(VRCPI(config=config)) as agent:
            return train(agent, callback, quiet=True)

    # Only the names in `config` are imported, and the user gave those.
    def load(last: Path) -> VRCPI:
        return load_changed(archive.read(last), config, trust=True)

    return resume(folder, load, callback, quiet=True)


def load_changed(record: Record, config: Config, trust: Trust) -> VRCPI:
    """The saved agent with `config`, which may differ only in what learning does not depend on."""
    saved = Config.from_dict(record["config"])
    if config.steps != saved.steps and config.steps < record.get("env_steps", 0):
        raise UsageError(
            f"steps is the run's total, and it has taken {record['env_steps']:,}. Give more."
        )
    if changed := frozen_changes(saved, config):
        raise UsageError(
            f"{changed[0]} differs from the saved run's, and would make it another run. Leave it "
            "out, or begin a new run."
        )
    return VRCPI.from_record(record | {"config": config.to_dict()}, trust=trust)
