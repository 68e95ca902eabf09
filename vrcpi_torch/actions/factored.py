"""Actions with several axes, which one policy draws independently: choices, reals, or both.

A mixture of such policies does not draw its axes independently. So it keeps its components apart,
draws one of them, and adds up their joint densities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import (
    ActionKind,
    ActionValues,
    Choice,
    Mixed,
    Temperature,
    between,
    sample_rows,
)
from vrcpi_torch.actions.box import Gaussians
from vrcpi_torch.actions.heads import Heads
from vrcpi_torch.actions.layout import Layout, Part
from vrcpi_torch.arrays import Array
from vrcpi_torch.system.devices import fetched, sent

SLOPES_SPREAD = 0.5  # a little noise on the real axes evens out the ripples of Q


class Factored(ActionKind):
    dtype = "float32"

    def __init__(self, layout: Layout) -> None:
        self.layout, self.heads = layout, Heads(layout.sizes)
        self._factors = [f for f in (self.heads, Gaussians(layout.reals)) if f.axes]
        self.axes = self.heads.axes + layout.reals
        self.masked_paths = [part.path for part in layout.parts if not part.is_real]
        self.shape, self.starts = (self.axes,), np.cumsum([0, *layout.sizes])[:-1]

    def __len__(self) -> int:
        return self.heads.outputs

    @property
    def outputs(self) -> int:
        return sum(factor.outputs for factor in self._factors)

    @property
    def encoded(self) -> int:
        return len(self) + self.layout.reals

    def _each(self, **tensors: Tensor) -> Iterator[tuple[Any, ...]]:
        """Each factor with its columns of `tensors`, whose names are those of their widths."""
        factors = self._factors
        if len(factors) == 1:
            return iter([(*factors, *tensors.values())])
        parts = (x.split([getattr(f, width) for f in factors], -1) for width, x in tensors.items())
        return zip(factors, *parts, strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factored) and self.layout == other.layout

    def __str__(self) -> str:
        parts = (
            f"{p.dtype}{list(p.shape)} from {min(p.low):g} to {max(p.high):g}"
            for p in self.layout.parts
        )
        return f"actions ({', '.join(parts)})"

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.layout)

    def batch(self, actions: Array) -> Any:
        return self.layout.nested(self._arrays(actions))

    def elements(self, actions: Array) -> list[Any]:
        pairs = list(zip(self.layout.parts, self._arrays(actions), strict=True))
        # A Box without a shape holds arrays all the same.
        columns = [
            x.tolist() if x.ndim == 1 and not part.is_real else [x[i, ...] for i in range(len(x))]
            for part, x in pairs
        ]
        return [self.layout.nested(row) for row in zip(*columns, strict=True)]

    def _arrays(self, actions: Array) -> list[Array]:
        return [array.numpy() for array in self.layout.arrays(torch.from_numpy(actions))]

    @property
    def parts(self) -> Sequence[Part]:
        return self.layout.parts

    def from_parts(self, arrays: Sequence[Array]) -> Array:
        pairs = sorted(zip(self.parts, arrays, strict=True), key=lambda pair: pair[0].is_real)
        return np.hstack([part.axes(values) for part, values in pairs], dtype=np.float32)

    def masks(self, given: Array) -> Array | None:
        return given if given.shape[1] == len(self) else None

    def playable(self, masks: Array) -> bool:
        return bool(np.logical_or.reduceat(masks, self.starts, 1).all())

    def allows(self, masks: Array, actions: Array) -> bool:
        chosen = self.starts + actions[:, : self.heads.axes].astype(np.int64)
        return bool(np.take_along_axis(masks, chosen, 1).all())

    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        return _joined([f.distribution(x, masks) for f, x in self._each(outputs=logits)])

    def uniform(self, rows: Tensor, masks: Tensor | None) -> Tensor:
        zeros = rows.new_zeros(rows.shape[0], self.outputs)
        return _joined([f.uniform(x, masks) for f, x in self._each(outputs=zeros)])

    def legal(self, distributions: Tensor, masks: Tensor | None) -> Tensor:
        return distributions  # only networks give them, and those have seen the masks

    def cooling(self, factor: float) -> tuple[Tensor, Tensor]:
        factors, shifts = zip(*(f.cooling(factor) for f in self._factors), strict=True)
        return torch.cat(factors), torch.cat(shifts)

    def noise(self, count: int, rng: np.random.Generator, device: torch.device) -> Tensor:
        return sent(np.hstack([f.noise(count, rng) for f in self._factors]), device)

    def sample(self, distributions: Tensor, noise: Tensor, spread: float = 1) -> Tensor:
        """`spread` multiplies the real axes' deviations."""
        parts = self._each(outputs=distributions, axes=noise)
        return _joined([f.sample(x, draws, spread) for f, x, draws in parts])

    def log_density(self, distributions: Tensor, actions: Tensor) -> Tensor:
        first, *others = (
            f.log_density(x, a) for f, x, a in self._each(outputs=distributions, axes=actions)
        )
        total: Tensor = sum(others, first)
        return total

    def encode(self, actions: Tensor) -> Tensor:
        return _joined([f.encode(a) for f, a in self._each(axes=actions)])

    def lessons(
        self, gains: Tensor, masks: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, ...]:
        return gains, self.noise(len(gains), rng, gains.device)

    def loss(
        self,
        logits: Tensor,
        masks: Tensor | None,
        temperature: Temperature,
        q: ActionValues | None,
        *lessons: Tensor,
    ) -> Tensor:
        """Each factor climbs the slopes of Q at one drawn action."""
        gains, noise = lessons
        actions = self.sample(self.distribution(logits.detach(), masks), noise, SLOPES_SPREAD)
        assert q is not None
        parts = self._each(outputs=logits, encoded=q.slopes(gains, actions))
        return torch.stack([f.loss(x, masks, slopes, temperature) for f, x, slopes in parts]).sum()

    def mix(self, each: Tensor, shares: Tensor, rest: Tensor, uniform: Tensor) -> Tensor:
        return torch.cat([each, uniform[None]])

    def draw(self, mixed: Mixed, b: Array, rng: np.random.Generator) -> Choice:
        each, (weights, delta) = mixed.distributions, between(mixed.shares, b)
        drawn = sample_rows(weights, rng), np.arange(len(b))
        chosen = each[tuple(sent(index, each.device) for index in drawn)]
        actions = self.sample(chosen, self.noise(len(b), rng, each.device))
        logs = fetched(self.log_density(each, actions)).astype(np.float64)
        relative = np.exp(logs - logs[drawn]).T  # the densities themselves may not fit a float
        density = (weights * relative).sum(1)
        chances = np.exp((np.log(density) + logs[drawn]) / self.axes)
        return Choice(fetched(actions), chances, relative @ delta / density)

    def greedy(self, mixed: Mixed) -> Tensor:
        """The components' mode at which the mixture is densest, moved towards those near it.

        Densities count by their n-th root, or over n axes no two modes would be near each other.
        """
        each = mixed.distributions
        shares = sent(mixed.shares[0], each.device).float()
        modes = _joined([f.mode(x) for f, x in self._each(outputs=each)])
        count = each.shape[0]
        logs = self.log_density(each[:, None].expand(-1, count, -1, -1), modes[None]) / self.axes
        joint = logs + shares.log()[:, None, None]  # (component, mode, state)
        index = (joint.logsumexp(0) + (shares > 0).float().log()[:, None]).argmax(0)
        best = modes.gather(0, index[None, :, None].expand(1, -1, self.axes))[0]
        weights = joint.gather(1, index.expand(count, 1, -1))[:, 0].softmax(0)
        parts = zip(self._each(axes=modes), self._each(axes=best), strict=True)
        return _joined([f.average(all, weights, one) for (f, all), (_, one) in parts])


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
