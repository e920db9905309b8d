"""A stand-in for a CUDA device. It computes on the CPU, but keeps CUDA's rules of which tensors may meet.

It shows that the code would put every tensor in the right place, and where Python would wait for the GPU. It says
nothing of CUDA's kernels, their rounding or their speed.
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from TumorTransformerLib.learning import devices

GPU = torch.device("cuda", 0)
_WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "new_tensor"}
_MIXING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


def _is_there(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "is_imitated", False)


def _placed(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().is_imitated = True
    return result


class ImitatedGPU(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if name in ("to", "cpu"):
            return self._moved(args[0], ("cpu",) if name == "cpu" else args[1:], kwargs)
        if name == "pin_memory":
            assert not _is_there(args[0]), "only a CPU tensor can be pinned"
            return args[0]
        if torch.device(kwargs.get("device") or "cpu").type == "cuda":
            self.waits += [name] * (name in ("tensor", "as_tensor"))
            return _placed(function(*args, **kwargs | {"device": "cpu"}).clone())
        if not any(map(_is_there, tensors)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__ is Tensor.device:
            return GPU
        assert name not in ("numpy", "__array__"), "a GPU's tensor is no numpy array"
        if name in ("__getitem__", "__setitem__"):
            assert _is_there(args[0]), "a CPU tensor cannot take indices or values from the GPU"
            for index in args[1] if isinstance(args[1], tuple) else args[1:2]:
                is_plain = _is_there(index) and index.dtype != torch.bool and index.ndim
                self.waits += [name] * (hasattr(index, "__len__") and not is_plain)
        elif name not in _MIXING:
            assert all(_is_there(each) or not each.ndim for each in tensors), f"{name} got tensors on two devices"
        self.waits += [name] * (name in _WAITING)
        result = function(*args, **kwargs)
        return result if name in _MIXING and not _is_there(args[0]) else _placed(result)

    def _moved(self, tensor, args, kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        goes_there = _is_there(tensor) if device is None else device.type == "cuda"
        self.waits += ["to"] * (goes_there != _is_there(tensor) and not non_blocking)
        result = tensor.to(dtype or tensor.dtype, copy=goes_there != _is_there(tensor))
        return _placed(result) if goes_there else result


def _unwatched(function):
    def call(*arguments):
        with torch._C.DisableTorchFunction():
            return function(*arguments)

    return call


@contextmanager
def imitated_gpu(free_bytes=8 * 2**30):
    """Within this, `device="cuda"` works, in fp32."""
    with pytest.MonkeyPatch.context() as patch, ImitatedGPU() as gpu:
        patch.setattr(devices, "_fault", lambda device: None)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, free_bytes))
        patch.setattr(torch.cuda, "get_device_name", lambda device: "an imitated GPU")
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
        # It asks C++ where the gradients are, which the imitation cannot answer.
        patch.setattr(torch.nn.utils, "clip_grad_norm_", _unwatched(torch.nn.utils.clip_grad_norm_))
        yield gpu
