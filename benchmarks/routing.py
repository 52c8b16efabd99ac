"""One layer's EM routing, forward and backward, compared with `testkit.reference_routing`.

Each implementation gets the same parameters and random unpadded capsules, and runs 3 routing
iterations. Repeats are interleaved, and the reported time is their minimum, after compilation.
Memory is the peak tensor allocation during one pass. The difference is the maximum absolute error
in any output or gradient, relative to that tensor's maximum absolute value.
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from benchmarks.measure import print_table
from models.runtime.devices import choose_device
from models.vecapsnet.capsules import (
    COMPILE_THRESHOLD,
    POSE,
    CapsuleConvolution,
    Capsules,
    plan_routing,
)
from models.vecapsnet.config import CapsuleSettings
from models.vecapsnet.kernels import can_compile
from testkit.reference_routing import run_forward_backward, use_reference_routing

SHAPES = {  # batch, positions, child types, parent types, dimensions, kernel, stride
    "16 maps of 14 × 14, 8 types to 8, 3 × 3 stride 2": (16, 196, 8, 8, 2, 3, 2),
    "96 maps of 7 × 7, 4 types to 6, 3 × 3 stride 2": (96, 49, 4, 6, 2, 3, 2),
    "96 texts of 100 words, 6 types to 6, 5 stride 3": (96, 100, 6, 6, 1, 5, 3),
    "64 texts of 25 words, 12 types to 8, 5 stride 3": (64, 25, 12, 8, 1, 5, 3),
}


def measure_seconds(function: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    function()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def measure_peak_megabytes(function: Callable[[], object], device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        function()
        return (torch.cuda.max_memory_allocated() - initial_bytes) / 1e6
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 1e6


def compare_implementations(
    name: str, scale: float, repeats: int, device: torch.device
) -> list[list[str]]:
    batch_size, positions, child_types, types, dimensions, kernel, stride = SHAPES[name]
    shape = (max(round(batch_size * scale), 1), positions, child_types)
    children = Capsules(
        torch.randn(*shape, POSE, device=device, requires_grad=True),
        torch.rand(shape, device=device, requires_grad=True),
        torch.ones(shape[:2], dtype=torch.bool, device=device),
    )
    layer = CapsuleConvolution(
        child_types, types, dimensions=dimensions, kernel=kernel, stride=stride,
        settings=CapsuleSettings(),
    ).to(device)  # fmt: skip
    implementations = {
        label: copy.deepcopy(layer) for label in ("reference", "uncompiled", "compiled")
    }
    use_reference_routing(implementations["reference"])
    plan_routing(implementations["uncompiled"], 1)
    plan_routing(implementations["compiled"], COMPILE_THRESHOLD)
    if not can_compile(device):
        del implementations["compiled"]
    passes = [
        partial(run_forward_backward, module, children) for module in implementations.values()
    ]
    results = [run_pass() for run_pass in passes]
    timings = [[measure_seconds(run_pass, device) for run_pass in passes] for _ in range(repeats)]
    times = [min(samples) for samples in zip(*timings, strict=True)]
    memory = [measure_peak_megabytes(run_pass, device) for run_pass in passes]
    return [
        [
            name if label == "reference" else "",
            label,
            f"{1000 * duration:.1f}",
            f"{times[0] / duration:.1f}×",
            f"{megabytes:.0f}",
            f"{megabytes / memory[0]:.0%}",
            f"{compute_relative_error(result, results[0]):.0e}",
        ]
        for label, duration, megabytes, result in zip(
            implementations, times, memory, results, strict=True
        )
    ]


def compute_relative_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(actual, expected, strict=True)
    return max(
        ((tensor - reference).abs().max() / reference.abs().max()).item()
        for tensor, reference in pairs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=float, default=1, help="batch size multiplier")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    device = choose_device(options.device)
    torch.manual_seed(0)
    print_table(
        ["Layer", "Implementation", "Milliseconds", "Speed", "MB", "Memory", "Difference"],
        (
            row
            for name in SHAPES
            for row in compare_implementations(name, options.scale, options.repeats, device)
        ),
    )


if __name__ == "__main__":
    main()
