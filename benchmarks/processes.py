"""Time and peak memory of a whole process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(*command, **where):
    """`where` may have `cwd` and `env`. A child's peak counts its parent's size at the fork, so keep that small."""
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **where
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(child.args)}")
    return Measured(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)


def doxasim(*arguments):
    return measure(sys.executable, "-m", "doxasim", *arguments)
