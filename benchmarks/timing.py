"""Clocks and counters that the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

ROOT = Path(__file__).parents[1]


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def run_python(*arguments):
    """The seconds and the peak resident gigabytes of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def count_flops(work, *arguments):
    """In matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter:
        work(*arguments)
    return counter.get_total_flops()


def arithmetic_limit():
    """FLOP/s of the fastest of ten large fp32 matrix products."""
    matrix = torch.randn(2048, 2048)
    return 2 * 2048**3 / min(seconds(torch.mm, matrix, matrix) for _ in range(10))
