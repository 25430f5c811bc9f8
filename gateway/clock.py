"""The wall clock, by which money, limits and stored objects are dated. Durations use `time.monotonic`."""

import time

offset = 0.0  # seconds; tests set the clock by it

# What is dated further ahead than this was dated by a clock that has since been put back.
MAX_SKEW = 60


def now() -> float:
    return time.time() + offset
