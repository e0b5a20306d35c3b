"""Waiting for an event in a way that keeps a deadline and yields to Ctrl-C.

Python cannot interrupt a driver's own wait, and any kernel may turn out never to end.
"""

import math
import os
import threading
from time import perf_counter, sleep

from focl.driver import native

NEVER = math.inf
# A GPU's driver spins too. On a CPU device, spinning for long would take a core from the kernel.
SPIN_ON_CPU = 0.0003
SPIN_ON_GPU = 0.02
_LONGEST_NAP = 0.001
_WITHOUT_SYSTEM_CALLS = 0.005

_yield_core = getattr(os, "sched_yield", lambda: sleep(0))


def poll(event: native.EventHandle, deadline: float = NEVER, spin: float = SPIN_ON_CPU) -> bool:
    """Whether a flushed command has finished by the deadline. Raises if it has failed."""
    if deadline == NEVER and threading.get_ident() != threading.main_thread().ident:
        # No signal reaches this thread, and polling would take the interpreter from the others.
        native.lib.clWaitForEvents(1, [event])
    started = perf_counter()
    while not native.is_complete(event):
        if (now := perf_counter()) >= deadline:
            return False
        if (waited := now - started) >= spin:  # Oversleeping stays a small share of the wait.
            sleep(min(waited / 32, _LONGEST_NAP))
        elif waited >= spin * _WITHOUT_SYSTEM_CALLS:
            _yield_core()
    return True
