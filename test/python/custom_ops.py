"""Custom ops that, like many real ones, take their operand to be row-major."""

import torch


def _memory(x):
    return x.as_strided([x.numel()], [1])


def _ramp(x):
    return torch.arange(x.numel(), device=x.device) % 3 + 1


@torch.library.custom_op("warpfold_test::scale_memory", mutates_args=())
def scale_memory(x: torch.Tensor) -> torch.Tensor:
    return (_memory(x) * _ramp(x)).view(x.shape)


scale_memory.register_fake(lambda x: x.new_empty(x.shape))
scale_memory.register_autograd(lambda _, dy: scale_memory(dy.contiguous()))


@torch.library.custom_op("warpfold_test::square_memory", mutates_args=())
def square_memory(x: torch.Tensor) -> torch.Tensor:
    """Its gradient reads the memory of the tensor that it saves."""
    return (_memory(x) * _memory(x)).view(x.shape)


@torch.library.custom_op("warpfold_test::multiply_memory", mutates_args=())
def _multiply_memory(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (_memory(a) * _memory(b)).view(a.shape)


square_memory.register_fake(lambda x: x.new_empty(x.shape))
_multiply_memory.register_fake(lambda a, _: a.new_empty(a.shape))
square_memory.register_autograd(
    lambda ctx, dy: 2 * _multiply_memory(dy.contiguous(), *ctx.saved_tensors),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


@torch.library.custom_op("warpfold_test::scale_memory_", mutates_args=["x"])
def _scale_memory_(x: torch.Tensor) -> None:
    _memory(x).mul_(_ramp(x))


def scale_copy_in_place(x):
    y = x.clone(memory_format=torch.contiguous_format)
    _scale_memory_(y)
    return y
