"""Capture a model's forward and backward passes as CUDA graphs, to avoid launch overhead.

torch's `make_graphed_callables` would leave its warm-up in batch norm's statistics.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.contracts import Batch, Model, Prediction, Trainer

WARM_UP_PASSES = 2


def is_replayable(plugin: Model | Trainer) -> bool:
    """Return the class's own `replayable`. A subclass may break the contract that it inherits."""
    return vars(type(plugin)).get("replayable", False)


class GraphedModel:
    """Captures `predict` on `batch`, and replays it on other batches of that shape.

    Each call overwrites the gradients of the previous call.
    """

    def __init__(self, predict: Callable[[Batch], Prediction], model: Model, batch: Batch) -> None:
        self.static_batch = batch.map(torch.clone)
        self.parameters = [
            w for w in model.parameters() if w.requires_grad and torch.is_grad_enabled()
        ]
        self.forward_graph, self.backward_graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        gc.collect()  # an earlier job's graph must not be freed during a capture
        with _preserve_buffers_and_rng(model, batch.features.device), _use_side_stream() as stream:
            for _ in range(WARM_UP_PASSES):  # cuDNN and torch.compile do their set-up here
                prediction = predict(self.static_batch)
                self.grad_outputs = [torch.zeros_like(part) for part in prediction]
                self._compute_gradients(prediction)
            with torch.cuda.graph(self.forward_graph, stream=stream):
                prediction = predict(self.static_batch)
            if self.parameters:
                with torch.cuda.graph(self.backward_graph, self.forward_graph.pool(), stream):
                    self.gradients = self._compute_gradients(prediction)
        self.prediction = [part.detach() for part in prediction]

    def _compute_gradients(self, prediction: Prediction) -> tuple[Tensor, ...]:
        if not self.parameters:
            return ()
        return torch.autograd.grad(
            prediction, self.parameters, self.grad_outputs, materialize_grads=True
        )

    def __call__(self, batch: Batch) -> Prediction:
        self.static_batch.features.copy_(batch.features)
        self.static_batch.valid.copy_(batch.valid)
        for name, values in batch.extras.items():
            self.static_batch.extras[name].copy_(values)
        return Prediction(*_GraphedFunction.apply(self, *self.parameters))


class _GraphedFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphed: GraphedModel, *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.replay = graphed
        graphed.forward_graph.replay()
        return tuple(part.clone() for part in graphed.prediction)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        graphed = ctx.replay
        for static_grad_output, grad_output in zip(graphed.grad_outputs, grad_outputs, strict=True):
            static_grad_output.copy_(grad_output)
        graphed.backward_graph.replay()
        return None, *(gradient.detach() for gradient in graphed.gradients)


@contextmanager
def _preserve_buffers_and_rng(model: Model, device: torch.device) -> Iterator[None]:
    """Restore the RNG state and the buffers of `model`, so that warm-up does not alter training."""
    saved_buffers = [buffer.clone() for buffer in model.buffers()]
    with torch.random.fork_rng([device]):
        yield
    for buffer, value in zip(model.buffers(), saved_buffers, strict=True):
        buffer.copy_(value)


@contextmanager
def _use_side_stream() -> Iterator[torch.cuda.Stream]:
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield stream
    torch.cuda.synchronize()
