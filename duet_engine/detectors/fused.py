"""Convolution, batch norm and SiLU as one block. In torch the last two take as long as the first."""

import os
import shutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@cache
def has_triton(device: torch.device) -> bool:
    """It needs a GPU of Ampere's generation or later, and a C compiler."""
    suits = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return bool(
        suits and find_spec("triton") and (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
    )


@cache
def kernels(device: torch.device) -> Any:
    """The module of kernels for a device, or None."""
    kind = "cpu" if device.type == "cpu" else "gpu" if has_triton(device) else None
    return kind and import_module(f"duet_engine.detectors.{kind}_kernels")


def _packed(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


class NormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) in training mode. It keeps only `x` for the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, gamma: Tensor, beta: Tensor, norm: Any) -> Tensor:
        x = _packed(x)
        y, context.kept = kernels(x.device).normalise(x, norm)
        context.save_for_backward(x)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        return *kernels(dy.device).through_normalise(*context.saved_tensors, dy, context.kept), None


class FixedNormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) for a batch norm that neither learns nor updates its statistics."""

    @staticmethod
    def forward(context: Any, x: Tensor, norm: Any) -> Tensor:
        x, scale = _packed(x), norm.weight * (norm.running_var + norm.eps).rsqrt()
        context.vectors = torch.stack([scale, norm.bias - norm.running_mean * scale])
        context.save_for_backward(x)
        return kernels(x.device).activate(x, context.vectors)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        return kernels(dy.device).through_activate(*context.saved_tensors, dy, context.vectors), None


class Block(nn.Module):
    """Stands in for a module with `conv`, `bn` and `act`, under the same tensor names."""

    def __init__(self, conv: nn.Conv2d, bn: nn.BatchNorm2d, act: nn.Module) -> None:
        super().__init__()
        self.conv, self.bn, self.act = conv, bn, act

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if isinstance(self.act, nn.SiLU) and kernels(x.device):
            if self.bn.training:
                return NormActivate.apply(x, self.bn.weight, self.bn.bias, self.bn)
            if x.requires_grad and not self.bn.bias.requires_grad:
                return FixedNormActivate.apply(x, self.bn)
        return self.act(self.bn(x))


class FrozenBlock(nn.Module):
    """A `Block` for inference, with its batch norm folded into the convolution."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.conv, self.act = nn.utils.fuse_conv_bn_eval(block.conv.eval(), block.bn.eval()), block.act
        shift = self.conv.get_parameter("bias").detach()
        self._vectors = torch.stack([torch.ones_like(shift), shift])  # no buffer, or it would be cast with the rest

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        if not (isinstance(self.act, nn.SiLU) and kernels(x.device)):
            return self.act(conv(x))
        if self._vectors.device != x.device:
            self._vectors = self._vectors.to(x.device)
        x = _packed(functional.conv2d(x, conv.weight, None, conv.stride, conv.padding, conv.dilation, conv.groups))
        return kernels(x.device).activate(x, self._vectors)


class FixedNorm(nn.Module):
    """Stands in for a batch norm that never learns, in one pass over memory and in the input's precision."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        for name, tensor in norm.named_buffers():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor) -> Tensor:
        own = dict(self.named_buffers())
        return functional.batch_norm(x, own["running_mean"], own["running_var"], own["weight"], own["bias"])


class Repeating(nn.Module):
    """Stands in for nearest upsampling, which autocast on a GPU would do in fp32, and the next concatenation too."""

    def __init__(self, layer: nn.Upsample) -> None:
        super().__init__()
        self._layer = layer

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self._layer(x)


def swap(root: nn.Module, kind: type, make: Any) -> None:
    """Replace every `kind` under `root` with `make(module)`, keeping plain attributes such as graph wiring."""
    for name, child in root.named_children():
        if isinstance(child, kind):
            new = make(child)
            vars(new).update({key: value for key, value in vars(child).items() if key not in vars(new)})
            setattr(root, name, new)
        else:
            swap(child, kind, make)
