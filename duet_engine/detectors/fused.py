"""Convolution, batch norm and SiLU as one block. In torch the last two take as long as the first on a CPU."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from duet_engine.detectors import kernels

_WIDTH = 256  # rows are widened to about this many elements, so that few channels still fill a vector


@cache
def _layout(pixels: int, channels: int) -> tuple[int, int, int]:
    across = math.gcd(pixels, 2 ** math.ceil(math.log2(max(_WIDTH / channels, 1))))
    rows = pixels // across
    parts = math.gcd(rows, 2 ** min(int(math.log2(max(rows // 32, 1))), 6))
    return parts, rows // parts, across * channels


def _array(tensor: Tensor) -> np.ndarray:
    """A channels-last tensor's memory, shaped for the kernels."""
    plain = tensor.detach().permute(0, 2, 3, 1)
    plain = plain.view(torch.uint16) if tensor.dtype == torch.bfloat16 else plain
    return plain.numpy().reshape(_layout(tensor.numel() // tensor.shape[1], tensor.shape[1]))


def _packed(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


class NormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) in training mode. It keeps only `x` for the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, gamma: Tensor, beta: Tensor, norm: Any) -> Tensor:
        x = _packed(x)
        y = torch.empty_like(x)
        vectors = (vector.detach().numpy() for vector in (gamma, beta, norm.running_mean, norm.running_var))
        context.tiled = kernels.forward(_array(x), _array(y), *vectors, norm.momentum, norm.eps)
        context.save_for_backward(x)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        (x,) = context.saved_tensors
        dx, (d_gamma, d_beta) = torch.empty_like(x), np.empty((2, x.shape[1]), np.float32)
        kernels.backward(_array(x), _array(_packed(dy)), _array(dx), context.tiled, d_gamma, d_beta)
        return dx, torch.from_numpy(d_gamma), torch.from_numpy(d_beta), None


class FixedNormActivate(torch.autograd.Function):
    """SiLU(batch_norm(x)) for a batch norm that neither learns nor updates its statistics."""

    @staticmethod
    def forward(context: Any, x: Tensor, norm: Any) -> Tensor:
        x = _packed(x)
        y, source = torch.empty_like(x), _array(x)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        affine = torch.stack([scale, norm.bias - norm.running_mean * scale])
        context.tiled = affine.repeat(1, source.shape[2] // x.shape[1]).numpy()
        kernels.activate(source, *context.tiled, _array(y))
        context.save_for_backward(x)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        (x,) = context.saved_tensors
        dx = torch.empty_like(x)
        kernels.through_fixed(_array(x), _array(_packed(dy)), *context.tiled, _array(dx))
        return dx, None


class Block(nn.Module):
    """Stands in for a module with `conv`, `bn` and `act`, under the same tensor names."""

    def __init__(self, conv: nn.Conv2d, bn: nn.BatchNorm2d, act: nn.Module) -> None:
        super().__init__()
        self.conv, self.bn, self.act = conv, bn, act

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if x.is_cpu and isinstance(self.act, nn.SiLU):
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
        self._shift = self.conv.get_parameter("bias").detach().cpu().numpy().copy()
        self._tiled: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        if not (x.is_cpu and isinstance(self.act, nn.SiLU)):
            return self.act(conv(x))
        x = _packed(functional.conv2d(x, conv.weight, None, conv.stride, conv.padding, conv.dilation, conv.groups))
        y = torch.empty_like(x)
        source = _array(x)
        width = source.shape[2]
        if width not in self._tiled:
            self._tiled[width] = np.ones(width, np.float32), np.resize(self._shift, width)
        kernels.activate(source, *self._tiled[width], _array(y))
        return y


class FixedNorm(nn.Module):
    """Stands in for a batch norm that never learns, in one pass over memory and in the input's precision."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        for name, tensor in norm.named_buffers():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor) -> Tensor:
        own = dict(self.named_buffers())
        return functional.batch_norm(x, own["running_mean"], own["running_var"], own["weight"], own["bias"])


def swap(root: nn.Module, kind: type, make: Any) -> None:
    """Replace every `kind` under `root` with `make(module)`, keeping plain attributes such as graph wiring."""
    for name, child in root.named_children():
        if isinstance(child, kind):
            new = make(child)
            vars(new).update({key: value for key, value in vars(child).items() if key not in vars(new)})
            setattr(root, name, new)
        else:
            swap(child, kind, make)
