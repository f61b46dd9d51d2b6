"""Convolution, batch norm and SiLU as one block. In torch the last two take as long as the first."""

from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@cache
def has_triton(device: torch.device) -> bool:
    """It needs a GPU of Ampere's generation or later, a C compiler and Python's headers."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    try:
        return import_module("triton").runtime.driver.active.get_current_target().backend == "cuda"
    except Exception:  # its first use builds a module, which can fail in any way
        return False


@cache
def kernels(device: torch.device) -> Any:
    """The module of kernels for a device, or None."""
    kind = "cpu" if device.type == "cpu" else "gpu" if has_triton(device) else None
    return kind and import_module(f"duet_engine.detectors.{kind}_kernels")


def _packed(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _differentiable(z: Tensor, dy: Tensor, *inputs: Tensor) -> list[Tensor | None]:
    """Gradients through SiLU(z) by torch, for a method that differentiates them again."""
    found = iter(torch.autograd.grad(functional.silu(z), [x for x in inputs if x.requires_grad], dy, create_graph=True))
    return [next(found) if x.requires_grad else None for x in inputs]


class NormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) in training mode. Of the maps it keeps only `x` for the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, gamma: Tensor, beta: Tensor, norm: Any) -> Tensor:
        y, context.kept = kernels(x.device).normalise(_packed(x), norm)
        context.save_for_backward(x, gamma, beta)
        context.eps = norm.eps
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        x, *affine = context.saved_tensors
        if torch.is_grad_enabled():
            z = functional.batch_norm(x, None, None, affine[0], affine[1], True, 0, context.eps)
            return *_differentiable(z, dy, x, *affine), None
        return *kernels(x.device).through_normalise(_packed(x), dy, context.kept), None


class FixedNormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) for a batch norm that neither learns nor updates its statistics."""

    @staticmethod
    def forward(context: Any, x: Tensor, norm: Any) -> Tensor:
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        context.vectors = torch.stack([scale, norm.bias - norm.running_mean * scale])
        context.save_for_backward(x)
        return kernels(x.device).activate(_packed(x), context.vectors)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        (x,) = context.saved_tensors
        if torch.is_grad_enabled():
            scale, shift = context.vectors[..., None, None]
            return *_differentiable(x * scale + shift, dy, x), None
        return kernels(x.device).through_activate(_packed(x), dy, context.vectors), None


class Block(nn.Module):
    """Stands in for a module with `conv`, `bn` and `act`, under the same tensor names."""

    def __init__(self, conv: nn.Conv2d, bn: nn.BatchNorm2d, act: nn.Module) -> None:
        super().__init__()
        self.conv, self.bn, self.act = conv, bn, act

    def forward(self, x: Tensor) -> Tensor:
        x, norm = self.conv(x), self.bn
        if isinstance(self.act, nn.SiLU) and kernels(x.device):
            if norm.training and norm.momentum is not None:
                return NormActivate.apply(x, norm.weight, norm.bias, norm)
            if x.requires_grad and not (norm.training or norm.weight.requires_grad or norm.bias.requires_grad):
                return FixedNormActivate.apply(x, norm)
        return self.act(norm(x))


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
