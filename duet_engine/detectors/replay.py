"""A network's passes as CUDA graphs. Launched one by one, a small model's kernels leave a GPU mostly idle."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from duet_engine.detectors.base import Outputs

Run = Callable[[Tensor, Any], Outputs]
Work = Callable[[], Any]
_stream = cache(torch.cuda.Stream)


class Graphs:
    """Graphs that share their memory, so each one's results last only until another is replayed."""

    def __init__(self, device: torch.device) -> None:
        self._stream, self._pool = _stream(device), torch.cuda.graph_pool_handle()

    def rehearse(self, work: Work) -> tuple[Work, Any]:
        """Do the work plainly: libraries must set themselves up before a recording, on its stream."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = work()
        self._stream.synchronize()
        return work, result

    def record(self, work: Work) -> tuple[Work, Any]:
        """A function that does the work again, and the tensors that it then fills."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):  # the loader's thread goes on pinning
            result = work()
        return graph.replay, result


class _Passes(NamedTuple):
    images: Tensor
    forward: Work
    outputs: Outputs
    incoming: list[Tensor]
    backward: Work
    gradients: list[Tensor | None]


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: _Passes, *_: Tensor) -> tuple[Tensor, Tensor]:
        context.passes = passes
        passes.forward()
        return passes.outputs.logits.detach(), passes.outputs.box_logits.detach()

    @staticmethod
    def backward(context: Any, *incoming: Tensor) -> Any:
        passes: _Passes = context.passes
        for own, given in zip(passes.incoming, incoming, strict=True):
            own.copy_(given)
        passes.backward()
        copies = iter(torch._foreach_mul([found for found in passes.gradients if found is not None], 1))
        return None, *(None if found is None else next(copies) for found in passes.gradients)


class _Bound(nn.Module):
    def __init__(self, net: nn.Module, run: Run) -> None:
        super().__init__()
        self.net, self.forward = net, run


class Replay:
    """Stands in for `run`, which must do the same for all images of one shape, whatever its second argument holds.

    Only `logits` and `box_logits` carry gradients, and each call overwrites the outputs of the last.
    """

    def __init__(self, net: nn.Module, run: Run) -> None:
        self._bound = _Bound(net, run)
        self._learnt = {name: tensor for name, tensor in self._bound.named_parameters() if tensor.requires_grad}
        # Autograd ties a parameter to the stream that first used it, so the graphs read them under other identities.
        self._twins = {name: tensor.detach().requires_grad_() for name, tensor in self._learnt.items()}
        self._recorded: dict[torch.Size, _Passes] = {}

    def __call__(self, images: Tensor, other: Any) -> Outputs:
        if images.shape not in self._recorded:
            self._add(images.clone(), other)
        passes = self._recorded[images.shape]
        passes.images.copy_(images)
        logits, box_logits = _Replayed.apply(passes, *self._learnt.values())
        return replace(passes.outputs, logits=logits, box_logits=box_logits)

    def _add(self, images: Tensor, other: Any) -> None:
        """Every shape is recorded again, the largest first, so that all take no more memory than it does."""
        inputs = sorted([images, *(passes.images for passes in self._recorded.values())], key=len, reverse=True)
        self._recorded.clear()
        graphs, statistics = Graphs(images.device), [(buffer, buffer.clone()) for buffer in self._bound.buffers()]
        try:
            self._passes(images, other, graphs.rehearse)
            self._recorded = {own.shape: self._passes(own, other, graphs.record) for own in inputs}
        finally:
            for buffer, before in statistics:
                buffer.copy_(before)

    def _passes(self, images: Tensor, other: Any, record: Callable[[Work], tuple[Work, Any]]) -> _Passes:
        ends: list[Tensor] = []

        def forward() -> Outputs:
            outputs = functional_call(self._bound, self._twins, (images, other))
            ends[:] = outputs.logits, outputs.box_logits
            features = {name: tensor.detach() for name, tensor in outputs.features.items()}
            return Outputs(ends[0].detach(), ends[1].detach(), features, outputs.scene.detach(), outputs.layout)

        def backward() -> Any:
            return torch.autograd.grad(ends, list(self._twins.values()), incoming, allow_unused=True)

        forwards = record(forward)
        incoming = [torch.zeros_like(end) for end in ends if self._twins]
        return _Passes(images, *forwards, incoming, *(record(backward) if self._twins else (backward, [])))
