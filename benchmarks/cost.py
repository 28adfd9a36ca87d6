"""Wall time and peak memory of a Python process on one thread."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Started fresh, so that the peak is the command's own and not inherited from this process.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def cost(*words, home=None):
    """Run `python` with some words, in the folder `home`."""
    line = [sys.executable, "-S", "-c", MEASURE, sys.executable, *map(str, words)]
    # Otherwise the process may wait for what was written to prepare it.
    os.sync()
    started = time.perf_counter()
    done = subprocess.check_output(line, cwd=home, env=os.environ | ONE_THREAD, encoding="utf-8")
    output, _, peak = done.rstrip().rpartition("\n")
    return Cost(time.perf_counter() - started, int(peak) / 1e6, output)
