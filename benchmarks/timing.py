"""Time calls side by side, and measure their memory."""

import time
import tracemalloc

import numpy as np


def race(calls, rounds):
    """Return each call's median seconds. The calls take turns, so all meet the same machine."""
    seconds = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            began, repeats = time.perf_counter(), 0
            while not repeats or time.perf_counter() - began < 0.2:
                call()
                repeats += 1
            seconds[name].append((time.perf_counter() - began) / repeats)
    return {name: float(np.median(times)) for name, times in seconds.items()}


def peak_megabytes(call):
    """Return the most that Python and NumPy hold at once during a call, beyond its inputs."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
