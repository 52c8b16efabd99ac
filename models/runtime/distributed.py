"""Communication between the processes of a `torchrun` job. Without it, the world size is 1."""

import atexit
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mtcom.errors import IncompleteError, UserError
from mtcom.progress import stderr

# One machine may encode photos for hours. A process that exits closes its connections, so its
# peers detect the failure immediately, regardless of the timeout.
LONG_TIMEOUT = timedelta(hours=24)
# For the rendezvous and for NCCL collectives, where a failed peer may go undetected.
SHORT_TIMEOUT = timedelta(minutes=15)
_CONNECTION_ERROR_PATTERN = re.compile(r"gloo|NCCL|by peer", re.IGNORECASE)


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank and the world size. All ranks must call collectives in the same order."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which writes files and reports progress."""
        return self.rank == 0

    def select_shard[Value](self, items: list[Value]) -> list[Value]:
        """Return this rank's shard of `items`. Every item belongs to exactly one shard."""
        return items[self.rank :: self.world_size]

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Return the `value` of every process, indexed by rank."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value, _get_process_group("cpu"))
        return values

    def broadcast[Value](self, value: Value | None) -> Value:
        """Return rank 0's `value` on every rank."""
        objects: list[Any] = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects, 0, _get_process_group("cpu"))
        main_value: Value = objects[0]
        return main_value

    def run_on_main[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` on rank 0. Every rank returns its result or raises its `UserError`."""
        local_result: Value | UserError | None = None
        if self.is_main:
            try:
                local_result = function()
            except UserError as error:
                local_result = error
        result = self.broadcast(local_result)
        if isinstance(result, UserError):
            raise result
        return result

    def check_consistency(self, **values: object) -> None:
        """Raise `UserError` on every rank unless `values` are equal on all ranks."""
        main_values, *other_values = self.all_gather(values)
        for rank, rank_values in enumerate(other_values, 1):
            for name, expected in main_values.items():
                if rank_values[name] != expected:
                    raise UserError(
                        f"Processes 0 and {rank} differ in their {name}. Use the same command, "
                        "files, library versions and device type on every machine."
                    )

    def all_reduce(self, tensor: Tensor) -> None:
        """All-reduce `tensor` in place with SUM."""
        if self.world_size > 1:
            distributed.all_reduce(tensor, group=_get_process_group(tensor.device.type))

    def replicate_module(self, module: nn.Module) -> nn.Module:
        """Wrap `module` in `DistributedDataParallel`, or return it if the world size is 1.

        Wrapping copies rank 0's parameters and buffers to all ranks. The backward pass then
        averages gradients over the ranks, each of which may use different parameters in any step.
        """
        if self.world_size == 1:
            return module
        return DistributedDataParallel(
            module,
            process_group=_get_process_group(next(module.parameters()).device.type),
            find_unused_parameters=True,
            gradient_as_bucket_view=True,
            forward_sync_buffers=False,  # the networks' buffers are constant
        )


SINGLE_PROCESS = DistributedContext()


@contextmanager
def join_process_group() -> Iterator[DistributedContext]:
    """Join the process group. Only rank 0 shows progress, and one failed rank stops all others.

    Enter this before any code that can fail: a process that never joins blocks its peers.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield SINGLE_PROCESS
        return
    # The group stays initialised until exit, for a script that trains and then evaluates.
    if not distributed.is_initialized():
        try:
            distributed.init_process_group("gloo", timeout=SHORT_TIMEOUT)
        except (ValueError, RuntimeError) as error:
            raise UserError(
                f"WORLD_SIZE is set, but this process cannot join the process group: {error}\n"
                "Start it with torchrun, or unset WORLD_SIZE."
            ) from error
        atexit.register(_destroy_process_group)
    context = DistributedContext(distributed.get_rank(), distributed.get_world_size())
    if not context.is_main:
        stderr.quiet = True
        for package in ("models", "mtcom"):
            logging.getLogger(package).setLevel(logging.WARNING)
    try:
        _get_process_group("cpu")
        yield context
    except BaseException as error:
        atexit.unregister(_destroy_process_group)  # a graceful shutdown would block on the peers
        if isinstance(error, RuntimeError) and _CONNECTION_ERROR_PATTERN.search(str(error)):
            raise IncompleteError(
                f"Process {context.rank} lost the connection to its peers: "
                f"{str(error).splitlines()[0]}\n"
                "If a peer failed, its output gives the cause. Then run the same command again."
            ) from error
        raise


@cache
def _get_process_group(device_type: str) -> Any:
    """Return an NCCL group for CUDA where available (not on Windows), otherwise a Gloo group."""
    if device_type == "cuda" and distributed.is_nccl_available():
        return distributed.new_group(backend="nccl", timeout=SHORT_TIMEOUT)
    return distributed.new_group(backend="gloo", timeout=LONG_TIMEOUT)


def _destroy_process_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
