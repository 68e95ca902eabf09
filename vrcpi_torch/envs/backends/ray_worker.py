"""A worker that is a Ray actor, for simulators too slow for one machine."""

from contextlib import suppress
from typing import Any

from vrcpi_torch.envs.backends.sharded import Shard
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system import cluster


class RayWorker:
    def __init__(self) -> None:
        self._ray = ray = cluster.connect()
        # It reserves no core: training's and evaluation's workers take turns, and would deadlock.
        self._actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Shard).remote()
        self._open, self._pending = True, None

    def ask(self, method: str, *arguments: Any) -> None:
        self._pending = self._actor.call.remote(method, *arguments)

    def answer(self) -> Any:
        try:
            answer = self._ray.get(self._pending)
        except self._ray.exceptions.RayError as error:
            raise UsageError(
                f"An environment's Ray worker died ({cluster.describe(error)}). Go on with resume=."
            ) from None
        self._pending = None
        return answer

    def close(self) -> None:
        if self._open and self._ray.is_initialized():
            self._open = False
            if self._pending is None:  # or it may hang, and nobody waits for its answer any more
                with suppress(self._ray.exceptions.RayError):
                    self._ray.get(self._actor.call.remote("close"), timeout=5)
            self._ray.kill(self._actor)
