"""States as they are stored, rows of bytes, and as policies read them, `Inputs`.

A row holds each array of an observation in a compact dtype, then the action mask if there is one,
and with memory the summary of its episode so far. Everything that only moves or stores states can
therefore ignore what they are made of.
"""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.actions.layout import Path, subscripts
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.images import Image, Stack
from vrcpi_torch.data.memory import Memory
from vrcpi_torch.system.devices import HOST, sent

CHUNK_NUMBERS = 2**18  # in one layer of all networks at once, to stay in the processor's cache
GPU_CHUNK_NUMBERS = 2**25  # there, only to bound the memory


UserEncoder = str | Callable[[Any], torch.nn.Module]  # a class, or its `module:name`


@dataclass(frozen=True)
class Leaf:
    """One array of an observation. Two are equal if they stand for the same space."""

    path: Path
    shape: tuple[int, ...]
    dtype: str  # as stored
    starts: tuple[int, ...] = ()  # for each categorical entry, its first value
    sizes: tuple[int, ...] = ()  # and its number of values; empty for numbers
    # An entry with more values than this is read as digits. 0: never.
    radix: int = field(default=0, compare=False)
    # For each number, what is subtracted before it is stored. Empty: nothing.
    origin: tuple[float, ...] = field(default=(), compare=False)
    # A Box's dtype, lows and highs, with one value for equal ones. A user's encoder is told them.
    box: tuple[str, tuple[float, ...], tuple[float, ...]] | None = field(
        default=None, compare=False
    )

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest value of each categorical entry."""
        starts = np.array(self.starts, self.dtype)
        return starts, (starts + (np.array(self.sizes) - 1)).astype(self.dtype)

    def image(self, start: int = 0) -> Image | None:
        """Two axes without one finite pair of bounds are a table, as of stacked vectors."""
        bounds = self.box[1] + self.box[2] if self.box else ()
        is_table = len(self.shape) == 2 and (len(bounds) > 2 or not np.isfinite(bounds).all())
        dtype = self.box[0] if self.box else self.dtype
        return None if self.sizes or is_table else Image.of(self.shape, start, dtype)

    @cached_property
    def name(self) -> str:
        return f"an observation{subscripts(self.path)}"


class Inputs(NamedTuple):
    """A batch of states, as an oracle reads them. Nothing in it is standardised.

    `codes` is None without categorical entries, and `masks` is None without masks.
    """

    reals: Tensor  # (N, D) float32: the entries that are numbers, then the memory's summary
    codes: Tensor | None  # (N, C) int64: for each categorical entry, its place in one long one-hot
    masks: Tensor | None  # (N, A) bool: the legal actions

    def select(self, rows: Any) -> Inputs:
        """The states in these `rows`, which may be any index of a tensor."""
        reals, codes, masks = self
        return Inputs(
            reals[rows],
            None if codes is None else codes[rows],
            None if masks is None else masks[rows],
        )

    def recalling(self, summaries: Tensor) -> Inputs:
        return self._replace(reals=torch.cat([self.reals, summaries], 1))


class StateFormat:
    """What the states of a run consist of.

    `actions` is the number of actions, and `reals` is the number of real entries. `code_sizes` has
    the number of values of each categorical entry, and `categories` is their sum. An entry with
    over 4,096 values counts as several digits. All `Inputs` are on `device`.
    """

    encoder: UserEncoder | None = None  # what the networks built on this format read it with

    def __init__(
        self,
        leaves: Sequence[Leaf],
        kind: ActionKind,
        masked: bool,
        device: torch.device = HOST,
        memory: bool = False,
    ) -> None:
        self.leaves, self.kind, self.masked, self.device = tuple(leaves), kind, masked, device
        self.actions = actions = len(kind)
        entries = [_digits(size, leaf.radix) for leaf in leaves for size in leaf.sizes]
        self.code_sizes = [size for digits in entries for size in digits]
        self.categories = sum(self.code_sizes)
        numbers = [math.prod(leaf.shape) for leaf in leaves if not leaf.sizes]
        self.memory = Memory(numbers, self.code_sizes, kind) if memory else None
        self.remembered = self.memory.size if self.memory else 0  # the last of the `reals`
        self.reals = sum(numbers) + self.remembered
        starts = np.array([start for leaf in leaves for start in leaf.starts], np.int64)
        offsets = np.cumsum([0, *self.code_sizes])[:-1]
        self._starts, self._offsets = sent(starts, device), sent(offsets, device)
        self._digits = None  # for each: its entry, its place value and its size
        if len(self.code_sizes) > len(entries):
            digits = [
                (entry, math.prod(sizes[i + 1 :]), size)
                for entry, sizes in enumerate(entries)
                for i, size in enumerate(sizes)
            ]
            self._digits = tuple(sent(np.array(part), device) for part in zip(*digits, strict=True))

        arrays = [(leaf.dtype, math.prod(leaf.shape)) for leaf in leaves]
        self._spans: list[tuple[slice, str]] = []
        self.row_bytes, word = 0, 8 if any(leaf.dtype == "int64" for leaf in leaves) else 4
        for dtype, count in [*arrays, *[("bool", actions)] * masked]:
            size = count * np.dtype(dtype).itemsize
            self._spans.append((slice(self.row_bytes, self.row_bytes + size), dtype))
            self.row_bytes += -(-size // word) * word  # the next array must be aligned to be viewed
        self._summary = slice(self.row_bytes, self.row_bytes + 4 * self.remembered)
        self.row_bytes += -(-4 * self.remembered // word) * word

    @cached_property
    def images(self) -> list[Image]:
        leaves = [leaf for leaf in self.leaves if not leaf.sizes]
        starts = itertools.accumulate((math.prod(leaf.shape) for leaf in leaves), initial=0)
        return [image for image in map(Leaf.image, leaves, starts, strict=False) if image]

    @cached_property
    def beside_images(self) -> list[slice]:
        """The other real inputs."""
        starts = [0, *(image.span.stop for image in self.images)]
        stops = [*(image.span.start for image in self.images), self.reals]
        return [slice(a, b) for a, b in zip(starts, stops, strict=True) if a < b]

    @cached_property
    def stack(self) -> Stack | None:
        """The largest one."""
        stacks = [
            Stack(span, leaf.shape[0])
            for leaf, (span, _) in zip(self.leaves, self._spans, strict=False)
            if (image := leaf.image()) and image.planes >= leaf.shape[0] > 1
        ]
        return max(stacks, key=lambda stack: stack.span.stop - stack.span.start, default=None)

    def on(self, device: torch.device) -> StateFormat:
        format = StateFormat(self.leaves, self.kind, self.masked, device, bool(self.memory))
        return format.read_by(self.encoder)

    def read_by(self, encoder: UserEncoder | None) -> StateFormat:
        format = copy.copy(self)
        format.encoder = encoder
        return format

    def pack(self, arrays: Sequence[Array]) -> Array:
        """Rows from a batch of each leaf, followed by the masks if there are any."""
        rows = np.zeros((len(arrays[0]), self.row_bytes), np.uint8)
        for view, array in zip(self.unpack(rows), arrays, strict=True):
            view[:] = array.reshape(view.shape)
        return rows

    def unpack(self, rows: Array) -> list[Array]:
        """The reverse of `pack`, as flat views of `rows`."""
        return [rows[:, span].view(dtype) for span, dtype in self._spans]

    def remember(
        self, rows: Array, before: Array | None = None, actions: Array | None = None
    ) -> Array:
        """Packed rows with their summaries: as the first of their episodes, or as what followed
        the states `before` by these `actions`. For a format on the host."""
        if self.memory is None:
            return rows
        if before is None or actions is None:
            before = np.zeros_like(rows)
            actions = np.zeros((len(rows), *self.kind.shape), self.kind.dtype)
        summaries = torch.from_numpy(self.summaries(before))
        features = self.features(self.present(self.decode(rows)))
        rows = rows.copy()
        self.summaries(rows)[:] = self.memory(summaries, torch.from_numpy(actions), features)
        return rows

    def summaries(self, rows: Array) -> Array:
        """A view, (N, remembered)."""
        return rows[:, self._summary].view(np.float32)

    def observed(self, rows: Array) -> Array:
        """The bytes that came from the environment."""
        return rows[:, : self._summary.start]

    def present(self, inputs: Inputs) -> Inputs:
        """Without the summary."""
        return inputs._replace(reals=inputs.reals[:, : self.reals - self.remembered])

    def origins(self) -> list[float]:
        """What was subtracted from each of the observation's numbers, to fit it into a float32.

        It is 0, except for values such as timestamps.
        """
        numbers = (leaf for leaf in self.leaves if not leaf.sizes)
        return [each for leaf in numbers for each in leaf.origin or [0] * math.prod(leaf.shape)]

    def legal(self, rows: Array) -> Array:
        """(N, A): which actions are legal in each state."""
        return self.unpack(rows)[-1] if self.masked else np.ones((len(rows), self.actions), bool)

    def decode(self, rows: Array | Tensor) -> Inputs:
        if not len(rows):  # NumPy gives an empty array strides that torch cannot view
            rows = torch.empty(0, self.row_bytes, dtype=torch.uint8)
        rows = sent(rows, self.device)
        arrays = [rows[:, span].view(getattr(torch, dtype)) for span, dtype in self._spans]
        masks = arrays.pop() if self.masked else None
        inputs = self.inputs(arrays, masks)
        return (
            inputs.recalling(rows[:, self._summary].view(torch.float32)) if self.memory else inputs
        )

    def inputs(self, arrays: Sequence[Tensor], masks: Tensor | None) -> Inputs:
        """From each leaf as an (N, entries) tensor. They lack the summary."""
        pairs = list(zip(self.leaves, arrays, strict=True))
        reals = [array.float() for leaf, array in pairs if not leaf.sizes]
        codes = [array for leaf, array in pairs if leaf.sizes]
        return Inputs(
            _side_by_side(reals) if reals else arrays[0][:, :0].float(),
            self._codes(_side_by_side(codes)) if codes else None,
            masks,
        )

    def _codes(self, values: Tensor) -> Tensor:
        indices = values - self._starts
        if self._digits is not None:
            entries, places, sizes = self._digits
            indices = indices.index_select(1, entries) // places % sizes
        return indices + self._offsets

    def in_chunks(
        self, function: Callable[[Inputs], Tensor], inputs: Inputs, networks: int = 1
    ) -> Tensor:
        """`function(inputs)`, of shape (..., N, outputs), a part of the states at a time."""
        per_state = max(64, 2 * self.reals, self.kind.outputs) * networks  # a stem widens an image
        numbers = CHUNK_NUMBERS if self.device == HOST else GPU_CHUNK_NUMBERS
        count, chunk = len(inputs.reals), max(32, numbers // per_state)
        if count <= chunk:
            return function(inputs)
        starts = range(0, count, chunk)
        return torch.cat([function(inputs.select(slice(i, i + chunk))) for i in starts], -2)

    def features(self, inputs: Inputs) -> Tensor:
        """The numbers, followed by the categorical entries one-hot: (N, reals + categories)."""
        if inputs.codes is None:
            return inputs.reals
        one_hot = inputs.reals.new_zeros(inputs.codes.shape[0], self.categories)
        return torch.cat([inputs.reals, one_hot.scatter(1, inputs.codes, 1.0)], 1)


def _digits(size: int, radix: int) -> list[int]:
    """The sizes of as few digits as can write `size` values, the most significant first."""
    count = next(n for n in itertools.count(1) if not radix or radix**n >= size)
    base = math.ceil(size ** (1 / count) - 1e-9)
    return [-(-size // base ** (count - 1)), *[base] * (count - 1)]


def _side_by_side(arrays: list[Tensor]) -> Tensor:
    return arrays[0] if len(arrays) == 1 else torch.cat(arrays, 1)
