"""A second device for machines that have none, as strict as CUDA and with the CPU's numbers.

Its tensors claim the device `meta` and hold a CPU tensor. It refuses to mix devices, and counts the
operations in which a host would wait for a GPU.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
WAITING = aten._local_scalar_dense, aten.nonzero, aten.equal, aten._linalg_eigh


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=DEVICE, **layout
        )
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise AssertionError("The simulated GPU is switched off.")


class SimulatedGPU(TorchDispatchMode):
    waits = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, operator = dict(kwargs or {}), function.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote, wanted = any(isinstance(each, Remote) for each in tensors), kwargs.get("device")
        if not remote and wanted != DEVICE:
            return function(*args, **kwargs)
        if remote and operator is not aten.copy_:
            strays = [each for each in tensors if each.is_cpu and each.ndim]
            assert not strays, f"{function} mixes devices"
        leaves = wanted not in (None, DEVICE)
        self.waits += leaves or operator in WAITING
        if wanted:
            kwargs["device"] = torch.device("cpu")
        inner_args, inner_kwargs = tree_map_only(Remote, lambda x: x.inner, (args, kwargs))
        result = function(*inner_args, **inner_kwargs)
        if leaves or result is None:
            return result
        if function._schema.is_mutable:
            return kwargs.get("out", args[0])
        wrapped = tree_map_only(torch.Tensor, Remote, result)
        return return_and_correct_aliasing(function, args, kwargs, wrapped)
