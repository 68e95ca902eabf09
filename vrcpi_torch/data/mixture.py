"""π_t: frozen policies whose action probabilities are mixed at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import Choice, Mixed
from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.system.devices import HOST, fetched, moved, sent


class PolicyClass(Protocol):
    """Π. `vrcpi_torch.oracles.base.Oracle` explains each method."""

    format: StateFormat

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor: ...

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]: ...

    def merge(self, policies: Sequence[Tensors], weights: Array) -> Tensors | None: ...

    def describe(self, policy: Tensors) -> str: ...


@dataclass(frozen=True, eq=False)
class Mixture:
    """π_t and π_{t−1}, as two rows of weights over the same components, oldest first.

    What a row lacks of 1 belongs to the uniform policy, which is π_1. On top of that, a share
    `floor` of every probability is uniform, as in Theorem 8's exploratory class.
    """

    policy_class: PolicyClass
    floor: float
    components: tuple[Tensors, ...]
    weights: Array  # (2, K)
    pruned: float  # the weight that the pruned components would have today

    @classmethod
    def uniform(cls, policy_class: PolicyClass, floor: float) -> Mixture:
        return cls(policy_class, floor, (), np.zeros((2, 0)), 0.0)

    @property
    def format(self) -> StateFormat:
        return self.policy_class.format

    def mixed_with(self, policy: Tensors | None, eta: float, prune: float) -> Mixture:
        """(1 − η)π_t + η·policy, less the oldest components while `pruned` stays within `prune`.

        A pruned component stays one more iteration with weight 0, so that Δ is exact. With no
        policy to add, π_{t+1} is π_t.
        """
        if policy is None:
            return replace(self, weights=self.weights[[0, 0]])
        components, previous = self._compact()
        weights = np.append((1 - eta) * previous, eta)
        total, pruned = weights.sum(), (1 - eta) * self.pruned
        # The last two are π_t's newest and the one after: where the class merges, that is all.
        count = int(np.searchsorted(pruned + weights[:-2].cumsum(), prune, side="right"))
        if count:
            pruned += float(weights[:count].sum())
            weights[:count] = 0
            weights *= total / weights.sum()
        both = np.stack([weights, np.append(previous, 0)])
        return replace(self, components=(*components, policy), weights=both, pruned=pruned)

    def as_first(self) -> Mixture:
        """π_t as a new run's π_1 and π_0."""
        components, weights = self._compact()
        return replace(self, components=(*components,), weights=np.stack([weights] * 2), pruned=0.0)

    def without_floor(self) -> Mixture:
        return replace(self, floor=0.0)

    def _compact(self) -> tuple[Sequence[Tensors], Array]:
        """π_t in as few components as its class allows."""
        alive = np.flatnonzero(self.weights[0])
        components, weights = [self.components[k] for k in alive], self.weights[0, alive]
        if len(components) > 1:
            merged = self.policy_class.merge(components, weights / weights.sum())
            if merged is not None:
                return [merged], weights.sum(keepdims=True)
        return components, weights

    def draw(self, states: Array, b: Array, rng: np.random.Generator) -> Choice:
        """An action in each state from π̄_b = π_t − bΔ, where Δ = π_t − π_{t−1}."""
        return self.format.kind.draw(self.at(self.format.decode(states)), b, rng)

    def act(self, inputs: Inputs, greedy: bool, rng: np.random.Generator) -> Array:
        """An action of π_t in each state."""
        kind, mixed = self.format.kind, self.at(inputs)
        if greedy:
            return fetched(kind.greedy(mixed))
        return kind.draw(mixed, np.zeros(len(inputs.reals)), rng).actions

    def at(self, inputs: Inputs) -> Mixed:
        return Mixed(self.last_two(inputs), self.shares)

    def probabilities(self, inputs: Inputs) -> Tensor:
        """For a table of actions, π_t(s): (N, A)."""
        return self.last_two(inputs)[0]

    def last_two(self, inputs: Inputs) -> Tensor:
        """What the kind mixes. For a table of actions, π_t(s) and π_{t−1}(s): (2, N, A)."""
        return self.format.in_chunks(self.in_one_pass, inputs, len(self.components) or 1)

    def in_one_pass(self, inputs: Inputs) -> Tensor:
        kind, (shares, rest) = self.format.kind, self._sent_shares
        if self.components:
            each = kind.legal(self._stack(inputs), inputs.masks)
        else:
            each = inputs.reals.new_zeros(0, inputs.reals.shape[0], kind.outputs)
        return kind.mix(each, shares, rest, self._uniform(inputs))

    def member(self, policy: Tensors, inputs: Inputs) -> Tensor:
        """The distributions of one policy of the class, over the legal actions: (N, outputs)."""
        function = partial(self.policy_class.probabilities, policy)
        return self.format.kind.legal(self.format.in_chunks(function, inputs), inputs.masks)

    def floored(self, probabilities: Tensor, inputs: Inputs) -> Tensor:
        return (1 - self.floor) * probabilities + self.floor * self._uniform(inputs)

    def estimate(self, inputs: Inputs, draws: int, rng: np.random.Generator) -> Tensor:
        """An unbiased estimate of π_t(s) at the cost of one component, drawn by weight, a row."""
        count, weights = len(inputs.reals), self.weights[0]
        if np.count_nonzero(weights) <= 1:
            apart = isinstance(self.format.kind, Factored) and weights.any()  # a row for each
            return self.last_two(inputs)[int(weights.argmax()) if apart else 0]
        points = (np.arange(draws) + rng.random()) / draws * weights.sum()
        drawn = weights.cumsum().searchsorted(points, side="right").clip(max=len(weights) - 1)
        chosen = drawn[rng.integers(draws, size=count)]
        result = inputs.reals.new_empty(count, self.format.kind.outputs)
        for k in np.unique(chosen):
            rows = sent(np.flatnonzero(chosen == k), result.device)
            result[rows] = self.member(self.components[k], inputs.select(rows))
        rest = self._sent_shares[1][0]
        return (1 - rest) * result + rest * self._uniform(inputs)

    def _uniform(self, inputs: Inputs) -> Tensor:
        return self.format.kind.uniform(inputs.reals, inputs.masks)

    @cached_property
    def _stack(self) -> Callable[[Inputs], Tensor]:
        """The components that a run starts from may have other sizes than its own."""
        alike = groupby(self.components, lambda each: [x.shape for x in each.values()])
        first, *others = (self.policy_class.stack(list(group)) for _, group in alike)
        return (
            (lambda inputs: torch.cat([f(inputs) for f in (first, *others)])) if others else first
        )

    @cached_property
    def shares(self) -> Array:
        """(2, K + 1): the components' shares, then the uniform policy's."""
        shares = (1 - self.floor) * self.weights
        return np.column_stack([shares, np.maximum(1 - shares.sum(1), 0)])

    @cached_property
    def _sent_shares(self) -> tuple[Tensor, Tensor]:
        shares = sent(self.shares, self.format.device).float()
        return shares[:, :-1].contiguous(), shares[:, -1:, None].contiguous()

    def state_dict(self) -> dict[str, Any]:
        weights = torch.from_numpy(self.weights)
        components = moved(list(self.components), HOST)
        return {"components": components, "weights": weights, "pruned": self.pruned}

    def restored(self, state: dict[str, Any]) -> Mixture:
        components = moved(tuple(state["components"]), self.format.device)
        weights = state["weights"].numpy()
        return replace(self, components=components, weights=weights, pruned=state["pruned"])
