"""Execution of routing steps: compiled where that is faster and supported, otherwise eager.

A step takes and returns tensors of the six axes below, with size 1 on broadcast axes.
Each lane of a block is one parent position. With the axes in this order, the working set of a
compiled inner loop fits in the L1 cache.
"""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

logger = logging.getLogger(__name__)


AXES = BLOCKS, COLUMNS, TYPES, ROWS, CHILDREN, LANES = tuple(range(6))
NATURAL_AXIS_ORDER = (BLOCKS, LANES, CHILDREN, TYPES, ROWS, COLUMNS)
VECTOR_WIDTH = 16  # floats per SIMD register
EAGER_VOTES_PER_BLOCK = 2**20  # on a CPU: the block fits in cache, and its memory is reused
# One kernel serves every size of these axes. It is tuned for these sizes, not the first
# batch's, so that a resumed run has the same rounding as an uninterrupted one.
TYPICAL_SIZES = {BLOCKS: 48, TYPES: 6, CHILDREN: 40}
COMPILER_OPTIONS: dict[str, Any] = {
    # Votes are cheaper to recompute than to read from memory, so no kernel may store them.
    "realize_reads_threshold": 1000,
    "realize_acc_reads_threshold": 1000,
    "realize_opcount_threshold": 1000,
    "cpp.enable_floating_point_contract_flag": "fast",
    "size_asserts": False,
    "compile_threads": 1,  # a process pool takes longer to start than it saves
}


def to_blocks(values: Tensor) -> Tensor:
    """values: (blocks, lanes, children, parent types, rows, columns)."""
    return values.movedim(AXES, NATURAL_AXIS_ORDER).clone(memory_format=torch.contiguous_format)


def from_blocks(values: Tensor) -> Tensor:
    """Returns (positions, parent types, rows × columns)."""
    return values.permute(NATURAL_AXIS_ORDER).flatten(0, 2).flatten(2)


def compute_block_shape(
    position_count: int, votes_per_position: int, device: torch.device, compiled: bool
) -> tuple[int, int]:
    """Return (block count, lanes per block) for `position_count` parent positions."""
    if compiled:  # a single block would need specialised kernels
        return max(-(-position_count // VECTOR_WIDTH), 2), VECTOR_WIDTH
    if device.type != "cpu" or position_count <= VECTOR_WIDTH:
        return 1, position_count
    vectors = -(-position_count // VECTOR_WIDTH)
    blocks = min(-(-position_count * votes_per_position // EAGER_VOTES_PER_BLOCK), vectors)
    vectors_per_block = -(-vectors // blocks)
    return -(-vectors // vectors_per_block), vectors_per_block * VECTOR_WIDTH


@cache
def can_compile(device: torch.device) -> bool:
    """Whether `torch.compile` works on `device`. A CPU needs a C++ compiler; CUDA needs Triton."""
    if device.type not in ("cpu", "cuda"):
        return False
    try:
        probe = torch.compile(
            lambda x: x.exp() * torch.compiler.is_compiling(), options=COMPILER_OPTIONS
        )
        # The result is zero if compilation is disabled.
        is_supported = bool(probe(torch.ones(64, device=device)).all())
    except Exception as error:  # the type depends on the platform and the missing tool
        logger.info("Routing is slower without a compiler. %s", _get_first_line(error))
        return False
    if is_supported:
        logger.info("Compiling EM routing. The first time, this takes about half a minute.")
    return is_supported


def get_kernel[Step: Callable[..., Any]](step: Step, compiled: bool) -> Step:
    """Return `step` compiled, or wrapped to run eagerly one block at a time."""
    return cast(Step, _compile_step(step) if compiled else partial(_run_blockwise, step))


@cache
def _compile_step(step: Callable[..., Any]) -> Callable[..., Any]:
    kernel = torch.compile(step, options=COMPILER_OPTIONS)
    first_call = True

    def run_kernel(*arguments: Any) -> Any:
        nonlocal first_call, kernel
        if first_call:  # marking is slow, and the compiler caches the result
            first_call = False
            tree_map_only(Tensor, _mark_dynamic_axes, arguments)
        try:
            return kernel(*arguments)
        except torch._dynamo.exc.TorchDynamoException as error:
            logger.warning(
                "Cannot compile %s, so it is slower. %s", step.__name__, _get_first_line(error)
            )
            kernel = step
            return kernel(*arguments)

    return run_kernel


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _mark_dynamic_axes(tensor: Tensor) -> None:
    for axis, typical_size in TYPICAL_SIZES.items():
        if tensor.shape[axis] > 1:
            torch._dynamo.mark_dynamic(tensor, axis, hint_override=typical_size)


def _run_blockwise(step: Callable[..., Any], *arguments: Any) -> Any:
    def run_block(block: int) -> Any:
        parts = tree_map_only(Tensor, lambda x: x[block, None] if len(x) > 1 else x, arguments)
        return step(*parts)

    block_count = max(len(tensor) for tensor in tree_leaves(arguments) if tensor is not None)
    if block_count == 1:
        return step(*arguments)
    return tree_map(lambda *parts: torch.cat(parts), *map(run_block, range(block_count)))
