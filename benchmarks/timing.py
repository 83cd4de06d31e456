"""Clocks and counters that the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peer import DEVICE
from modeling_rscap.models.linear import product

ROOT = Path(__file__).parents[1]
# Linux starts a child's peak memory at its parent's, so the parent must be small.
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def run_python(*arguments):
    """The seconds and the peak resident gigabytes of a whole process."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    kilobytes = subprocess.check_output(command, cwd=ROOT)
    return time.perf_counter() - start, int(kilobytes) / 1e6


def count_flops(work, *arguments):
    """In matrix products and convolutions."""
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        FlopCounterMode(display=False) as counter,
    ):  # it cannot see oneDNN
        work(*arguments)
    return counter.get_total_flops()


def arithmetic_limit():
    """FLOP/s of the fastest of twenty large fp32 matrix products, by torch's default and by ours."""
    matrix = torch.randn(2048, 2048, device=DEVICE)
    return 2 * 2048**3 / min(seconds(multiply, matrix, matrix) for multiply in (torch.mm, product) * 10)
