"""A user's own `nn.Module` as an encoder: a function of tensors that are kept outside it."""

import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.states import Inputs, StateFormat, UserEncoder
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.presentation import Presentation
from vrcpi_torch.system.devices import HOST, moved
from vrcpi_torch.system.imports import import_user_object

# Among a network's parameters, each of the module's tensors has one of these before its name.
TRAINED = "trained/"
STATE = "state/"  # buffers, such as batch norm's, which the module updates as it trains
FROZEN = "frozen/"  # never written to, so all copies of a network hold the same tensor
MEAN, SPREAD = STATE + "mean of features", STATE + "spread of features"
SETTLING_ROWS = 256

_SWAPPING = threading.RLock()  # a call lends its tensors to the module, and policies serve threads


class OwnEncoder:
    """The module reads the observation unscaled, and the memory's summary passes it by.

    It is in training mode only while gradients are taken, and its frozen parts never are. Its
    features are standardised, since a fresh module's hardly differ between observations.
    """

    unscaled = ()
    normalises = True

    def __init__(self, given: UserEncoder, format: StateFormat, rng: np.random.Generator) -> None:
        self._format, self._presented = format, Presentation(format)
        self._seed = int(rng.integers(2**62))
        self._probe = self._presented.examples(2)
        with _seeded(self._seed, HOST), torch.no_grad():
            space = self._presented.space()
            space.seed(self._seed)  # modules often measure themselves on a sample
            self._module = _built(given, space).cpu()
            self._learners = _learners(self._module)
            self.features = self._measured() + format.remembered
        self._tensors = _tensors_of(self._module, self._learners)
        self.size = sum(tensor.numel() for tensor in self._tensors.values())

    @property
    def own(self) -> OwnEncoder:
        return self

    def initial(self, rng: np.random.Generator) -> Tensors:
        return copied(self._initial)

    def arranged(self, inputs: Inputs, standardised: Inputs) -> Inputs:
        """The observation as it came, categories one-hot, and then the standardised summary."""
        format = self._format
        rows = format.features(format.present(inputs))
        if format.remembered:
            summary = standardised.reals[..., -format.remembered :]
            rows = torch.cat([rows.expand(*summary.shape[:-1], -1), summary], -1)
        return Inputs(rows, None, inputs.masks)

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        training = parameters["w1"].requires_grad
        features = self._features(parameters, reals, training)
        mean, spread = _moments(features) if training else (parameters[MEAN], parameters[SPREAD])
        features, summary = (features - mean) / spread, reals[..., self._presented.size :]
        return torch.cat([features, summary], -1) if self._format.remembered else features

    def settle(self, parameters: Tensors, reals: Tensor) -> None:
        """After gradient steps, each of which can move the features by more than their spread."""
        mean, spread = _moments(self._features(parameters, reals[:SETTLING_ROWS], False))
        parameters[MEAN].copy_(mean)
        parameters[SPREAD].copy_(spread)

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        pass

    def randomness(self, iteration: int) -> AbstractContextManager[None]:
        """A context in which dropout draws what it would in any other run with this seed."""
        return _seeded(self._seed + iteration, self._format.device)

    def _features(self, parameters: Tensors, reals: Tensor, training: bool) -> Tensor:
        rows = reals[0] if reals.ndim == 3 else reals  # stacked copies see the same observations
        rows, first = rows[:, : self._presented.size], parameters["w1"]
        tensors = {name: parameters[name] for name in self._tensors}
        if first.ndim == 2:
            return self._one(tensors, rows, training)
        return self._several(tensors, rows, len(first), training)

    def _several(self, tensors: Tensors, rows: Tensor, count: int, training: bool) -> Tensor:
        """What the copies share has no first axis over them, and `vmap` computes it once."""
        stacks = {name: t for name, t in tensors.items() if t.ndim > self._tensors[name].ndim}

        def one(copy: Tensors) -> Tensor:
            return self._one(tensors | copy, rows, training)

        if not stacks:
            return one({}).expand(count, -1, -1)
        if training or torch.compiler.is_exporting() or not self._vectorises:
            return torch.stack([one({n: t[k] for n, t in stacks.items()}) for k in range(count)])
        features: Tensor = vmap(one)(stacks)
        return features

    def _one(self, tensors: Tensors, rows: Tensor, training: bool) -> Tensor:
        # A module may update a buffer in place or replace it, and autograd may need the old one.
        states = {n: t for n, t in tensors.items() if training and n.startswith(STATE)}
        copies = tensors | {name: tensor.clone() for name, tensor in states.items()}
        lent = {_bare(name): tensor for name, tensor in copies.items()}
        with _SWAPPING:
            for part in self._learners:
                part.training = training
            features: Tensor = functional_call(self._module, lent, (self._presented(rows),))
        for name, state in states.items():
            if (updated := lent[_bare(name)]).shape == state.shape:
                state.copy_(updated.detach())
        return features.float()

    def _measured(self) -> int:
        """The number of features. The call also gives lazy layers their weights."""
        first, second = (self._module(self._presented(self._probe)) for _ in range(2))
        name, count = type(self._module).__name__, len(self._probe)
        if not (isinstance(first, Tensor) and first.ndim == 2 and len(first) == count):
            got = f"shape {tuple(first.shape)}" if isinstance(first, Tensor) else type(first)
            raise UsageError(
                f"The encoder {name} gave {got} for {count} observations. Let it return one tensor "
                "of shape (observations, features)."
            )
        if not torch.allclose(first, second, rtol=0, atol=0, equal_nan=True):
            raise UsageError(
                f"The encoder {name} gave two answers to the same observations. Let it draw noise "
                "or update itself only if self.training is true."
            )
        return first.shape[1]

    @cached_property
    def _initial(self) -> Tensors:
        mean = torch.zeros(1, self.features - self._format.remembered)
        tensors = self._tensors | {MEAN: mean, SPREAD: torch.ones(1, 1)}
        return dict(moved(tensors, self._format.device))

    @cached_property
    def _vectorises(self) -> bool:
        """`vmap` has no rule for some layers, such as LSTMs, and warns where it is only slower."""
        names = [name for name in self._tensors if not name.startswith(FROZEN)] or self._tensors
        stacks = {name: torch.stack([self._tensors[name]] * 2) for name in names}
        try:
            with warnings.catch_warnings(action="error"):
                vmap(lambda copy: self._one(self._tensors | copy, self._probe, False))(stacks)
        except RuntimeError, Warning:
            return False
        return True


def copied(parameters: Tensors) -> Tensors:
    return {
        n: tensor if n.startswith(FROZEN) else tensor.clone() for n, tensor in parameters.items()
    }


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """As for batch norm, but with one spread for all features: a rare one's would often be 0."""
    mean = features.mean(-2, keepdim=True)
    squares = (features - mean).square() + 1e-8 * mean.square() + 1e-16
    return mean, squares.mean((-2, -1), keepdim=True).sqrt()


def _built(given: UserEncoder, space: Any) -> nn.Module:
    if isinstance(given, str) and "<" in given:
        raise UsageError(f"The encoder {given} cannot be imported. In Python, pass it as encoder=.")
    build = import_user_object(given) if isinstance(given, str) else given
    try:
        inspect.signature(build).bind(space)
    except TypeError, ValueError:
        module = None
    else:
        module = None if isinstance(build, nn.Module) else build(space)
    if not isinstance(module, nn.Module):
        raise UsageError(
            "encoder= takes the class of an nn.Module, not an instance, and builds it as "
            "MyEncoder(observation_space). Give any other arguments defaults."
        )
    return deepcopy(module)  # it may hold a model that the user keeps, or has given the critic too


def _learners(module: nn.Module) -> list[nn.Module]:
    """The parts that have a training mode: not the frozen ones, nor those built in `eval` mode."""
    resting = [part for part in module.modules() if not part.training]
    module.train()  # a module may keep parts out of it
    for part in module.modules():
        if part in resting or {each.requires_grad for each in part.parameters()} == {False}:
            part.eval()
    learners = [part for part in module.modules() if part.training]
    module.eval()
    return learners


def _tensors_of(module: nn.Module, learners: list[nn.Module]) -> Tensors:
    """Also tensors that are plain attributes, which another seed would make differently."""
    found: dict[Tensor, str] = {}  # tied weights have one name
    for path, part in module.named_modules():
        plain = [(name, each) for name, each in vars(part).items() if isinstance(each, Tensor)]
        for name, parameter in part.named_parameters(path, recurse=False):
            found.setdefault(parameter, (TRAINED if parameter.requires_grad else FROZEN) + name)
        for name, tensor in [*part.named_buffers(recurse=False), *plain]:
            kind = STATE if part in learners else FROZEN
            found.setdefault(tensor, kind + f"{path}.{name}".lstrip("."))
    return {name: tensor.detach().contiguous() for tensor, name in found.items()}


def _bare(name: str) -> str:
    return name.partition("/")[2]


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Modules draw from torch's global generators, which are afterwards as they were."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield
