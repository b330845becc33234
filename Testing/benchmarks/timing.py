"""Timing a command in a process of its own."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def timed(*command):
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def prepablation(*arguments):
    return timed(sys.executable, "-m", "SlicerPrepAblation", *arguments)


def elsewhere(function, *arguments):
    """Call a function in another process. A child's peak memory is never counted as less than its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()
