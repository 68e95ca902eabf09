"""The choice of a back end."""

from vrcpi_torch.envs.backends.base import Backend
from vrcpi_torch.envs.backends.batch import BatchBackend
from vrcpi_torch.envs.backends.finite import FiniteBackend
from vrcpi_torch.envs.backends.local import LocalBackend
from vrcpi_torch.envs.backends.pool import PoolBackend
from vrcpi_torch.envs.backends.process_worker import ProcessWorker
from vrcpi_torch.envs.backends.ray_worker import RayWorker
from vrcpi_torch.envs.backends.sharded import ShardedBackend
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.envs.inspection import is_batch
from vrcpi_torch.envs.source import EnvSource


def open_backend(source: EnvSource, count: int, seed: int) -> Backend:
    """A vector environment, or the user's own object, has its own count."""
    if source.config.backend == "subprocess":
        return ShardedBackend(source, count, seed, ProcessWorker)
    if source.config.backend == "ray":
        return ShardedBackend(source, count, seed, RayWorker)
    if source.config.backend == "envpool":
        return PoolBackend(source, count, seed)
    bare = source.bare()
    if is_batch(bare):
        return BatchBackend(source, bare, seed)
    first, count = source.wrapped(bare), 1 if source.held else count
    if type(first) is FiniteEnv and source.restart_function() is None:
        return FiniteBackend(first, count, source.config)
    return LocalBackend(source, count, seed, first)
