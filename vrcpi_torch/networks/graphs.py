"""Replaying a function's kernels on a GPU, where launching them costs more than they do."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

PLAIN_CALLS = 2  # before a capture, so that cuDNN and cuBLAS have set themselves up


class Graphs:
    """One function's CUDA graphs, one for each shape of its arguments.

    The function must return nothing and never make the host wait. Whatever else it reads or writes
    must be tensors that keep their memory, for a replay runs no Python.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor | None]]] = {}

    def __reduce__(self) -> tuple[type[Graphs], tuple[()]]:
        """A copy of a learner has other memory, so it starts without graphs."""
        return Graphs, ()

    def run(self, function: Callable[..., None], first: Tensor, *others: Tensor | None) -> None:
        """Off a GPU, this only calls it."""
        self._calls += 1
        if not first.is_cuda or self._calls <= PLAIN_CALLS:
            function(first, *others)
            return
        arguments = first, *others
        shapes = tuple(None if each is None else each.shape for each in arguments)
        if shapes not in self._graphs:
            slots = [None if each is None else each.clone() for each in arguments]
            self._graphs[shapes] = _captured(function, slots), slots
        graph, slots = self._graphs[shapes]
        for slot, argument in zip(slots, arguments, strict=True):
            if slot is not None and argument is not None:
                slot.copy_(argument)
        graph.replay()


def _captured(function: Callable[..., None], slots: list[Tensor | None]) -> torch.cuda.CUDAGraph:
    gc.collect()  # freeing another learner's graph during a capture would break it
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        function(*slots)
    return graph
