"""A policy as an ONNX or `torch.export` program: observations in, and out a table's
probabilities, or else the greedy action. With memory, a state goes in and comes out too."""

import json
import logging
import math
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import Mixed
from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.actions.table import Table
from vrcpi_torch.data.states import Inputs, Leaf
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.files import PathLike, replacing, require_suffix
from vrcpi_torch.system.imports import require_extra

SUFFIXES = (".onnx", ".pt2", ".pt")


class _Program(torch.nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._mixture, self._spaces = policy.mixture, policy.spaces
        self._origins = [_origin(leaf) for leaf in policy.format.leaves]
        self._entries = _mask_entries(policy.spaces) if policy.spaces.mask_leaves else None

    def forward(self, *arrays: Tensor) -> Tensor | tuple[Tensor, ...]:
        format, kind, mixture = self._spaces.format, self._spaces.actions, self._mixture
        flat = [array.reshape(array.shape[0], -1) for array in arrays]
        observed = len(format.leaves) + self._spaces.needs_masks
        inputs, carried = self._inputs(flat[:observed]), []
        if memory := format.memory:
            # A table's action is the user's choice, so it comes beside the state.
            state = torch.cat([array.float() for array in flat[observed:]], 1)
            carried = [memory(*memory.parted(state), format.features(inputs))]
            inputs = inputs.recalling(*carried)
        if isinstance(kind, Factored):
            carried.append(kind.greedy(Mixed(mixture.in_one_pass(inputs), mixture.shares)))
            results = list(kind.layout.arrays(carried[-1]))
        elif mixture.components:
            results = [mixture.in_one_pass(inputs)[0]]
        else:  # ONNX cannot reshape an empty stack
            zeros = inputs.reals.new_zeros(flat[0].shape[0], len(kind))
            results = [zeros + kind.uniform(zeros, inputs.masks)]
        results += [torch.cat(carried, 1)] if memory else []
        return tuple(results) if len(results) > 1 else results[0]

    def _inputs(self, flat: list[Tensor]) -> Inputs:
        spaces = self._spaces
        masks = flat.pop() if spaces.needs_masks else None
        if self._entries is not None:
            given = torch.cat([flat[i] != 0 for i in spaces.mask_leaves], 1)
            masks = given[:, self._entries].all(2)
        pairs = zip(flat, self._origins, strict=True)
        flat = [array if origin is None else array - origin for array, origin in pairs]
        return spaces.format.inputs(flat, masks)


def _origin(leaf: Leaf) -> Tensor | None:
    """In 64 bits, as the input must then be."""
    return torch.from_numpy(np.array(leaf.origin)) if leaf.origin else None


def _mask_entries(spaces: Spaces) -> Tensor:
    """(A, axes): the entries of the observation's mask that each action needs."""
    size = sum(math.prod(spaces.format.leaves[i].shape) for i in spaces.mask_leaves)
    legal = spaces.actions.masks(~np.eye(size, dtype=bool))
    assert legal is not None
    return torch.from_numpy((~legal).T.nonzero()[1].reshape(len(spaces.actions), -1))


def require_exporter(path: PathLike) -> Path:
    path = require_suffix(path, *SUFFIXES)
    if path.suffix.lower() == ".onnx":
        require_extra("onnxscript", "export", "Export to ONNX")
    return path


def export(policy: Policy, path: PathLike) -> dict[str, Tensor]:
    """Write the policy as a program that runs without this package.

    The suffix of `path` chooses the format: `.onnx`, or `.pt2` for `torch.export`. The program
    takes a batch of observations. It gives the probabilities of a table's actions, or else the
    greedy action. A `.pt` file is what `Policy.save` writes. The result is an example of each of
    the program's inputs, by name.
    """
    path, examples = require_exporter(path), _examples(policy)
    if path.suffix.lower() == ".pt":
        policy.save(path)
        return examples
    module, arguments = _Program(policy.on_host()).eval(), tuple(examples.values())
    module(*arguments)  # the mixture stacks its components on first use, which must not be traced
    shapes = (tuple({0: torch.export.Dim("batch")} for _ in arguments),)
    program = torch.export.export(module, arguments, dynamic_shapes=shapes)
    kind = policy.format.kind
    notes = {"actions": json.dumps(kind.table.tolist())} if isinstance(kind, Table) else {}
    with replacing(path) as draft:
        if path.suffix.lower() == ".onnx":
            _save_onnx(program, list(examples), list(outputs(policy)), notes, draft)
        else:
            with draft.open("wb") as file:
                torch.export.save(program, file, extra_files=notes)
    return examples


def outputs(policy: Policy) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and the shape of each, by name."""
    state = _examples(policy).get("state")
    last = {} if state is None else {"next_state": ("float32", tuple(state.shape[1:]))}
    if not isinstance(kind := policy.format.kind, Factored):
        return {"probabilities": ("float32", (len(kind),)), **last}
    parts = kind.layout.parts
    return {".".join(["action", *map(str, p.path)]): (p.dtype, p.shape) for p in parts} | last


def _examples(policy: Policy) -> dict[str, Tensor]:
    """A batch of 2, because `torch.export` takes a size of 1 for a constant."""
    format, examples = policy.spaces.format, {}
    for leaf in format.leaves:
        name = ".".join(["observation", *map(str, leaf.path)])
        if leaf.sizes:
            examples[name] = torch.tensor([leaf.starts] * 2).view(2, *leaf.shape)
        elif (origin := _origin(leaf)) is not None:
            examples[name] = origin.repeat(2).view(2, *leaf.shape)
        else:
            examples[name] = torch.ones(2, *leaf.shape, dtype=getattr(torch, leaf.dtype))
    if policy.spaces.needs_masks:
        examples["action_mask"] = torch.ones(2, format.actions, dtype=torch.bool)
    if format.memory and isinstance(format.kind, Table):
        examples["state"] = torch.zeros(2, format.memory.size)
        examples["previous_action"] = torch.zeros(2, dtype=torch.int64)
    elif format.memory:
        examples["state"] = torch.zeros(2, format.memory.carried)
    return examples


def _save_onnx(
    program: torch.export.ExportedProgram,
    names: list[str],
    outputs: list[str],
    notes: dict[str, str],
    path: Path,
) -> None:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists the operators of packages that are not installed
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            exported = torch.onnx.export(
                program, input_names=names, output_names=outputs, verbose=False, dynamo=True
            )
    finally:
        logger.setLevel(level)
    assert exported is not None
    exported.model.metadata_props.update(notes)
    path.write_bytes(exported.model_proto.SerializeToString())
