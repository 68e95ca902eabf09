"""What a user is told about an environment when it is opened."""

import warnings

from vrcpi_torch.actions.table import Table
from vrcpi_torch.envs.backends.base import Backend
from vrcpi_torch.envs.backends.batch import BatchBackend
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.errors import UsageError


def report_findings(backend: Backend, source: EnvSource, new_run: bool) -> None:
    """A run that already exists is not refused."""
    found, limit = backend.found, source.config.max_steps or 0
    fixed = source.held or isinstance(backend, BatchBackend)
    if new_run and fixed and limit > found.time_limit > 0:
        raise UsageError(
            f"{found.task} ends its episodes after {found.time_limit:,} steps, which "
            "env.max_steps cannot raise in an object that you made. Make it with that limit."
        )
    if found.drifting_wrapper:
        problem = (
            f"{found.drifting_wrapper} rescales by running statistics that are not saved, so "
            "returns and a loaded policy would be wrong. Leave it out: the learner scales "
            "observations and rewards itself."
        )
        if new_run:
            raise UsageError(problem)
        warnings.warn(problem, stacklevel=3)
    if new_run and isinstance(kind := found.spaces.actions, Table) and kind.is_grid:
        warnings.warn(
            f"{found.task}: the actions lie on a grid of {source.config.grid} "
            "points an axis, as env.grid asks or this estimator or oracle needs.",
            stacklevel=3,
        )
    if found.left_out and new_run:
        warnings.warn(
            f"{found.task}: the policy does not see {', '.join(found.left_out)}, which cannot "
            "be read. If it matters, wrap the environment to give it as numbers.",
            stacklevel=3,
        )
