"""How often the run has been near a state, in three nested random grids.

The coarse grid tells something where no state recurs, and the fine one tells single states apart.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.replay import Replay
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.encoder import normal
from vrcpi_torch.networks.scaling import InputMoments, standardise
from vrcpi_torch.system.devices import fetched, sent

AXES = 3, 6, 12  # of each grid. A cell is one standard deviation wide on each.
SLOTS = 2**18  # into which the cells are hashed
MOST_COLUMNS = 2048  # a large image is told by a sample of its pixels
READ_AT_ONCE = 2**21  # numbers, to bound the memory


class Counts(Resumable):
    """The grids follow the inputs' scale: they are laid anew whenever the replay has doubled."""

    saved = ("_scaling", "_widths", "_laid_for", "discovered")

    def __init__(self, format: StateFormat, replay: Replay, moments: InputMoments) -> None:
        self._format, self._replay, self._moments = format, replay, moments
        self._table = np.zeros(SLOTS, np.int32)
        self._scaling: Tensors = {}
        self._widths = np.ones(AXES[-1])
        self._laid_for = 0  # so many states, or 0 while steps go uncounted
        self.discovered = False  # whether the latest steps came into a cell for the first time

    def home(self) -> torch.device:
        return self._format.device

    def state_dict(self) -> dict[str, Any]:
        used = np.flatnonzero(self._table if self._laid_for else [])
        return super().state_dict() | {
            "used": torch.tensor(np.stack([used, self._table[used]])).int()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        slots, counts = state["used"].numpy()
        self._table = np.bincount(slots, counts, SLOTS).astype(np.int32)

    def skip(self) -> None:
        """Some steps go uncounted, since nothing asks for counts now."""
        self._laid_for = 0

    def add(self, places: Tensor) -> None:
        """Count the states in these new places of the replay."""
        if len(stored := self._replay.places()) >= 2 * self._laid_for:
            self._lay(stored)
            return
        cells = self._cells(self._stored(sent(places, stored.device)))
        self.discovered = not self._table[cells].all()
        np.add.at(self._table, cells, 1)

    def rarity(self, inputs: Inputs, acted: Tensor) -> Tensor:
        """1/√n as a mean over the grids, divided by its mean over these states.

        An episode's last state is not counted, so it gets 1.
        """
        rarity = self._table[self._cells(self._projected(inputs))].clip(min=1) ** -0.5
        usual = np.average(rarity, 0, fetched(acted).ravel() + 1e-9)
        rarities = sent((rarity / usual).mean(1), self._format.device).float()
        return rarities.view_as(acted).where(acted, 1)

    def _lay(self, places: Tensor) -> None:
        scale = self._moments.scaling["scale"]
        # What has never varied is as novel as can be when it does.
        self._scaling = self._moments.scaling | {"scale": scale.where(scale > 0, 1e6)}
        points = self._stored(places)
        self._widths = points.std(0).clip(min=1e-3)
        self._table = np.bincount(self._cells(points).ravel(), minlength=SLOTS).astype(np.int32)
        self._laid_for = len(places)

    def _stored(self, places: Tensor) -> Array:
        numbers = 1 + self._format.reals + AXES[-1] * len(self._format.code_sizes)
        parts = places.split(READ_AT_ONCE // numbers + 1)
        inputs = (self._format.decode(self._replay.states(part)) for part in parts)
        return np.concatenate([self._projected(each) for each in inputs])

    def _projected(self, inputs: Inputs) -> Array:
        reals, codes = inputs.reals, inputs.codes
        scaling = {name: self._scaling[name][:, self._columns] for name in ("shift", "scale")}
        reals = standardise(Inputs(reals.index_select(1, self._columns), None, None), scaling).reals
        points = reals @ self._directions[: reals.shape[1]]
        if codes is not None:
            points += self._directions[reals.shape[1] + codes].sum(1)
        return fetched(points)

    def _cells(self, points: Array) -> Array:
        """(N, grids). Each axis's borders have an offset of their own."""
        indices = np.floor(points / self._widths + np.linspace(0.2, 0.8, AXES[-1])).astype(np.int64)
        hashes = ((indices + 99) * self._multipliers).cumsum(1)[:, np.subtract(AXES, 1)]
        return np.asarray(hashes % SLOTS)

    @cached_property
    def _columns(self) -> Tensor:
        """Without the memory's, or every state would be rare."""
        present = np.random.default_rng(0).permutation(self._format.reals - self._format.remembered)
        return sent(np.sort(present[:MOST_COLUMNS]), self._format.device)

    @cached_property
    def _directions(self) -> Tensor:
        entries = len(self._columns) + self._format.categories
        return sent(normal(np.random.default_rng(0), 1, entries, AXES[-1]), self._format.device)

    @cached_property
    def _multipliers(self) -> Array:
        return np.random.default_rng(0).integers(2**40, size=AXES[-1])
