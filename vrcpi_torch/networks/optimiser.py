"""Gradient steps on a network's parameters."""

import operator
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks import rotation
from vrcpi_torch.networks.graphs import Graphs
from vrcpi_torch.networks.own import FROZEN, STATE, TRAINED, OwnEncoder, copied
from vrcpi_torch.system.precision import rounding_allowed

SQUARES_DECAY = 0.97  # Adam's β₂ is low, because the objective changes every few steps
LEAST_RATE = 0.05  # as a share of the first
AVERAGED_SHARE = 0.04  # of the iterations so far, at most: early weights are soon outdated
OWN_RATE = 3e-4  # as in Stable-Baselines3, for which many encoders are written

Loss = Callable[..., Tensor]  # of the parameters, some inputs, and their rows of each column


class _Group(NamedTuple):
    lr: float  # at first
    rate: Tensor  # now
    places: list[int]  # among the trained parameters


class Optimiser(Resumable):
    """Parameters with their Adam state. `torch.optim.Adam` would cost a second to import.

    The `rotated` matrices take their steps in a basis of their own.
    `average` follows the parameters with less of the steps' noise.
    A user's `own` encoder has a rate of its own, and tensors that take no steps.
    """

    saved = ("parameters", "average", "_means", "_squares", "_steps", "_rotations")

    def __init__(
        self,
        parameters: Tensors,
        config: NeuralConfig | QFunctionConfig,
        rotated: Collection[str] = (),
        own: OwnEncoder | None = None,
    ) -> None:
        self.parameters, self._config, self._rotated = parameters, config, rotated
        self.average, self._own = copied(parameters), own
        self._trained = [name for name in parameters if not name.startswith((STATE, FROZEN))]
        self._means = [torch.zeros_like(parameters[name]) for name in self._trained]
        self._squares = [torch.zeros_like(tensor) for tensor in self._means]
        self._steps = [tensor.new_zeros(()) for tensor in self._means]
        self._rotations: dict[str, Tensors] = {}  # from the first iteration on
        own_rate = config.encoder_lr or min(config.lr, OWN_RATE)
        groups: dict[float, list[int]] = {}
        for i, name in enumerate(self._trained):
            # Without real inputs a matrix is empty, and CUDA's step would object to its strides.
            if parameters[name].numel():
                groups.setdefault(own_rate if name.startswith(TRAINED) else config.lr, []).append(i)
        self._groups = [_Group(lr, self._steps[0].clone(), places) for lr, places in groups.items()]
        self._graphs = Graphs()
        self._latest: Tensor | None = None  # the inputs of this iteration's last steps

    @contextmanager
    def iteration(self, number: int) -> Iterator[None]:
        """Around an iteration's steps: sets their rate and bases, then moves `average`."""
        config = self._config
        for group in self._groups:
            group.rate.fill_(group.lr * max(LEAST_RATE, 1 / (1 + number / config.lr_halved_after)))
        for name, means, squares in zip(self._trained, self._means, self._squares, strict=True):
            if name in self._rotated:
                rotation.realign(
                    self._rotations.setdefault(name, rotation.identity(means)), means, squares
                )
        with self._own.randomness(number) if self._own else nullcontext(), rounding_allowed():
            yield
        memory = min(config.averaged_over, 1 + AVERAGED_SHARE * number)
        old, new = (
            [each[name] for name in self._trained] for each in (self.average, self.parameters)
        )
        torch._foreach_lerp_(old, new, 1 / memory)
        for name in (name for name in self.parameters if name.startswith(STATE)):
            self.average[name].copy_(self.parameters[name])
        if self._own and self._latest is not None and memory > 1:
            self._own.settle(self.average, self._latest)
        self._latest = None

    def descend(self, loss: Loss, updates: int, inputs: Inputs, *columns: Tensor) -> None:
        """One step on each of `updates` equal parts of the rows. A GPU replays the first `loss`."""
        parts = ([None] * updates if x is None else x.chunk(updates) for x in (*inputs, *columns))
        run = operator.call if self._own else self._graphs.run  # a replay runs no user's Python
        for minibatch in zip(*parts, strict=True):
            run(partial(self._step, loss), *minibatch)
        if self._own:
            self._own.settle(self.parameters, inputs.reals)
            self._latest = inputs.reals

    def decay(self, amount: float) -> None:
        """More weight decay: its rate times a number of steps. It spares a user's encoder."""
        if amount:
            weights = [self.parameters[n] for n in self._trained if not n.startswith(TRAINED)]
            torch._foreach_mul_(weights, (-amount * self._groups[0].rate).exp())

    def require_fit(self, stored: Tensors) -> None:
        """A checkpoint holds a user's encoder's tensors, but not the class that they belong to."""
        names = [*(n for n in stored if n.startswith((TRAINED, STATE, FROZEN))), *self.parameters]
        for name in names if self._own else ():
            was, now = (
                f"of shape {tuple(each[name].shape)}" if name in each else "missing"
                for each in (stored, self.parameters)
            )
            if was != now:
                raise UsageError(
                    f"The encoder does not fit the checkpoint, where {name} is {was}; here "
                    f"it is {now}. Use the encoder that it was trained with."
                )

    def _step(
        self,
        loss: Loss,
        reals: Tensor,
        codes: Tensor | None,
        masks: Tensor | None,
        *columns: Tensor,
    ) -> None:
        moves = {name: self.parameters[name] for name in self._trained}  # what Adam writes to
        leaves = {name: value.detach().requires_grad_() for name, value in moves.items()}
        with torch.enable_grad():
            value = loss(self.parameters | leaves, Inputs(reals, codes, masks), *columns)
        slopes = torch.autograd.grad(
            value, list(leaves.values()), materialize_grads=bool(self._own)
        )
        gradients = dict(zip(leaves, slopes, strict=True))
        for name, turn in self._rotations.items():
            gradients[name] = rotation.rotate(turn, gradients[name])
            moves[name] = torch.zeros_like(gradients[name])
        for group in self._groups:
            self._adamw(group, moves, gradients)
        for name, turn in self._rotations.items():
            rotation.take_step(turn, self.parameters[name], moves[name])

    def _adamw(self, group: _Group, moves: Tensors, gradients: Tensors) -> None:
        names = [self._trained[i] for i in group.places]
        if decay := self._config.weight_decay:
            torch._foreach_mul_([self.parameters[name] for name in names], 1 - group.rate * decay)
        means, squares, steps = (
            [each[i] for i in group.places] for each in (self._means, self._squares, self._steps)
        )
        torch._foreach_add_(steps, 1)
        torch._fused_adam_(  # torch.optim's checks around it take a twentieth of a small run
            [moves[name] for name in names],
            [gradients[name].contiguous() for name in names],  # the step ignores strides
            means,
            squares,
            [],
            steps,
            amsgrad=False,
            beta1=self._config.momentum,
            beta2=SQUARES_DECAY,
            lr=group.rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.require_fit(state["parameters"])
        super().load_state_dict(state)
        self._graphs = Graphs()  # the earlier graphs point at the earlier tensors
