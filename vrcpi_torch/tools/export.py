"""A policy as an ONNX or `torch.export` program: observations in, probabilities out."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor

from vrcpi_torch.policy import Policy
from vrcpi_torch.system.files import PathLike, replacing, require_suffix
from vrcpi_torch.system.imports import require_extra

SUFFIXES = (".onnx", ".pt2", ".pt")


class _Program(torch.nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._mixture, self._format = policy.mixture, policy.spaces.format

    def forward(self, *arrays: Tensor) -> Tensor:
        flat = [array.reshape(array.shape[0], -1) for array in arrays]
        masks = flat.pop() if self._format.masked else None
        return self._mixture.in_one_pass(self._format.inputs(flat, masks))[0]


def require_exporter(path: PathLike) -> Path:
    path = require_suffix(path, *SUFFIXES)
    if path.suffix.lower() == ".onnx":
        require_extra("onnxscript", "export", "Export to ONNX")
    return path


def export(policy: Policy, path: PathLike) -> dict[str, Tensor]:
    """Write the format that the suffix names. Returns an example of each input, by name."""
    path, examples = require_exporter(path), _examples(policy)
    if path.suffix.lower() == ".pt":
        policy.save(path)
        return examples
    module, arguments = _Program(policy.on_host()).eval(), tuple(examples.values())
    module(*arguments)  # the mixture stacks its components on first use, which must not be traced
    shapes = (tuple({0: torch.export.Dim("batch")} for _ in arguments),)
    program = torch.export.export(module, arguments, dynamic_shapes=shapes)
    actions = json.dumps(policy.actions.tolist())
    with replacing(path) as draft:
        if path.suffix.lower() == ".onnx":
            _save_onnx(program, list(examples), actions, draft)
        else:
            with draft.open("wb") as file:
                torch.export.save(program, file, extra_files={"actions": actions})
    return examples


def _examples(policy: Policy) -> dict[str, Tensor]:
    """A batch of 2, because `torch.export` takes a size of 1 for a constant."""
    format, examples = policy.spaces.format, {}
    for leaf in format.leaves:
        name = ".".join(["observation", *map(str, leaf.path)])
        if leaf.sizes:
            examples[name] = torch.tensor([leaf.starts] * 2).view(2, *leaf.shape)
        else:
            examples[name] = torch.zeros(2, *leaf.shape, dtype=getattr(torch, leaf.dtype))
    if format.masked:
        examples["action_mask"] = torch.ones(2, format.actions, dtype=torch.bool)
    return examples


def _save_onnx(
    program: torch.export.ExportedProgram, names: list[str], actions: str, path: Path
) -> None:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists the operators of packages that are not installed
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            exported = torch.onnx.export(
                program,
                input_names=names,
                output_names=["probabilities"],
                verbose=False,
                dynamo=True,
            )
    finally:
        logger.setLevel(level)
    assert exported is not None
    exported.model.metadata_props["actions"] = actions
    path.write_bytes(exported.model_proto.SerializeToString())
