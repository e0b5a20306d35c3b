"""`python -m benchmarks.jobs NAME [PASSES]`: run one job.

Without PASSES, each line of standard input is a number of seconds to repeat the job for. The answer
is a line with the mean time of a pass, and a digest of the last result.
"""

import hashlib
import importlib
import sys
import time
import warnings

from benchmarks.jobs.device import is_gpu

warnings.simplefilter("ignore")
answers, sys.stdout = sys.stdout, sys.stderr  # Libraries print too.
module, _, name = sys.argv[1].partition(".")
one_pass = getattr(importlib.import_module(f"benchmarks.jobs.{module}"), name)(is_gpu())
for _ in range(int(sys.argv[2]) if sys.argv[2:] else 0):
    one_pass()
for line in () if sys.argv[2:] else sys.stdin:
    start, passes = time.perf_counter(), 0
    while not passes or time.perf_counter() - start < float(line):
        result, passes = one_pass(), passes + 1
    seconds = (time.perf_counter() - start) / passes
    print(seconds, hashlib.sha256(result.tobytes()).hexdigest(), file=answers, flush=True)
