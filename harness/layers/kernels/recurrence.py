"""The sequential recurrence of a bidirectional GRU.

An item of work is one direction of one clip. Gates are in torch's order: reset, update, new.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.layers.kernels.launch import allocate_worker_buffers, jit_kernel, launch_kernel
from harness.layers.kernels.matmul import add_outer_products, add_product
from harness.layers.kernels.simd import LANES, Array, Vector, full, prefetch, sigmoid, span


@jit_kernel
def _get_clip_range(direction: int, begin: int, end: int, clip_count: int) -> tuple[int, int]:
    """Return the first clip and the clip count of work items `begin` to `end` in `direction`."""
    start = max(begin - direction * clip_count, 0)
    return start, min(end - direction * clip_count, clip_count) - start


@jit_kernel
def _get_segment_span(index: int, unit: int, size: int) -> Any:
    """Return the lanes from `unit` on, in segment `index` of a flat array of `size`-long ones."""
    return span(index * size + unit, (index + 1) * size)


@jit_kernel
def _prefetch_step(row: Array, time_step: int) -> None:
    """Prefetch the row `time_step` steps after `row`, in an array [B, K, 2, row]."""
    for i in range(0, len(row), 16):
        prefetch(row, 2 * time_step * len(row) + i)


@jit_kernel
def _compute_gates(
    inputs: Array, hidden: Array, bias: Array, row: int, unit: int, size: int
) -> tuple[Vector, ...]:
    """Return the reset, update and new gates, and the hidden state's term of the new gate."""
    r, z, n = (
        _get_segment_span(0, unit, size),
        _get_segment_span(1, unit, size),
        _get_segment_span(2, unit, size),
    )
    reset = sigmoid(inputs[r] + hidden[_get_segment_span(3 * row, unit, size)] + bias[r])
    update = sigmoid(inputs[z] + hidden[_get_segment_span(3 * row + 1, unit, size)] + bias[z])
    hidden_candidate = hidden[_get_segment_span(3 * row + 2, unit, size)] + bias[n]
    new = sigmoid((inputs[n] + reset * hidden_candidate) * 2.0) * 2.0 - 1.0
    return reset, update, new, hidden_candidate


@jit_kernel
def _forward(
    worker: int,
    begin: int,
    end: int,
    inputs: Array,
    weight_t: Array,
    bias: Array,
    states: Array,
    gates: Array,
    scratch: Array,
) -> None:
    clip_count, step_count, _, size = states.shape
    state, hidden = scratch[worker, 0], scratch[worker, 1]
    for direction in range(2):
        start, count = _get_clip_range(direction, begin, end, clip_count)
        for step in range(step_count if count > 0 else 0):
            time = step_count - 1 - step if direction else step
            for i in range(0, 3 * count * size, LANES):
                hidden[span(i, 3 * count * size)] = 0.0
            if step:
                add_product(hidden, state, weight_t[direction], count)
            for row in range(count):
                index = start + row, time, direction
                step_inputs = inputs[index]
                _prefetch_step(step_inputs, -1 if direction else 1)
                for unit in range(0, size, LANES):
                    reset, update, new, hidden_candidate = _compute_gates(
                        step_inputs, hidden, bias[direction], row, unit, size
                    )
                    previous = state[_get_segment_span(row, unit, size)] if step else full(0.0)
                    current = new + update * (previous - new)
                    state[_get_segment_span(row, unit, size)] = current
                    states[index][span(unit, size)] = current
                    if len(gates):
                        saved_gates = gates[index]
                        saved_gates[_get_segment_span(0, unit, size)] = reset
                        saved_gates[_get_segment_span(1, unit, size)] = update
                        saved_gates[_get_segment_span(2, unit, size)] = new
                        saved_gates[_get_segment_span(3, unit, size)] = hidden_candidate
                        saved_gates[_get_segment_span(4, unit, size)] = previous


@jit_kernel
def _backward(
    worker: int,
    begin: int,
    end: int,
    gates: Array,
    weight: Array,
    d_states: Array,
    d_inputs: Array,
    d_weight: Array,
    d_bias: Array,
    scratch: Array,
) -> None:
    clip_count, step_count, _, size = d_states.shape
    grad_state, previous_states, d_hidden = (
        scratch[worker, 0],
        scratch[worker, 1],
        scratch[worker, 2],
    )
    for direction in range(2):
        start, count = _get_clip_range(direction, begin, end, clip_count)
        bias_sum = d_bias[worker, direction]
        for step in range(step_count - 1 if count > 0 else -1, -1, -1):
            time = step_count - 1 - step if direction else step
            for row in range(count):
                index = start + row, time, direction
                saved_gates, d_step_inputs = gates[index], d_inputs[index]
                _prefetch_step(saved_gates, 1 if direction else -1)
                for unit in range(0, size, LANES):
                    r, z, n = (
                        _get_segment_span(0, unit, size),
                        _get_segment_span(1, unit, size),
                        _get_segment_span(2, unit, size),
                    )
                    reset, update, new = saved_gates[r], saved_gates[z], saved_gates[n]
                    state_lanes = _get_segment_span(row, unit, size)
                    hidden_candidate, previous = (
                        saved_gates[_get_segment_span(3, unit, size)],
                        saved_gates[_get_segment_span(4, unit, size)],
                    )
                    grad = d_states[index][r]
                    if step < step_count - 1:
                        grad += grad_state[state_lanes]
                    d_new = grad * (1.0 - update) * (1.0 - new * new)
                    d_update = grad * (previous - new) * update * (1.0 - update)
                    d_hidden_candidate = d_new * reset
                    d_reset = d_hidden_candidate * hidden_candidate * (1.0 - reset)
                    d_step_inputs[r], d_step_inputs[z], d_step_inputs[n] = d_reset, d_update, d_new
                    d_hidden[_get_segment_span(3 * row, unit, size)] = d_reset
                    d_hidden[_get_segment_span(3 * row + 1, unit, size)] = d_update
                    d_hidden[_get_segment_span(3 * row + 2, unit, size)] = d_hidden_candidate
                    bias_sum[r] += d_reset
                    bias_sum[z] += d_update
                    bias_sum[n] += d_hidden_candidate
                    grad_state[state_lanes], previous_states[state_lanes] = grad * update, previous
            add_product(grad_state, d_hidden, weight[direction], count)
            add_outer_products(d_weight[worker, direction], d_hidden, previous_states, count)


class GRURecurrence(torch.autograd.Function):
    """Projected inputs [B, K, 2, 3H], weight [2, 3H, H], bias [2, 3H] -> states [B, K, 2, H]."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        clip_count, step_count, _, _ = inputs.shape
        size = weight.shape[2]
        states = weight.new_empty(clip_count, step_count, 2, size)
        gates = weight.new_empty(
            clip_count if any(ctx.needs_input_grad) else 0, step_count, 2, 5 * size
        )
        operands = inputs.contiguous(), weight.mT.contiguous(), bias
        launch_kernel(
            _forward,
            2 * clip_count,
            *operands,
            states,
            gates,
            allocate_worker_buffers(2, clip_count * 3 * size),
        )
        ctx.save_for_backward(gates, weight)
        ctx.input_type = inputs.dtype
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, ...]:
        gates, weight = ctx.saved_tensors
        clip_count, step_count, _, size = d_states.shape
        d_inputs = torch.empty(clip_count, step_count, 2, 3 * size, dtype=ctx.input_type)
        d_weight, d_bias = (
            allocate_worker_buffers(*weight.shape),
            allocate_worker_buffers(2, 3 * size),
        )
        outputs = d_inputs, d_weight, d_bias, allocate_worker_buffers(3, clip_count * 3 * size)
        launch_kernel(_backward, 2 * clip_count, gates, weight, d_states.contiguous(), *outputs)
        return d_inputs, d_weight.sum(0), d_bias.sum(0)
