"""Each job here records three traces of two steps, and after each waits for a line, or the end, of its input."""

import sys

CYCLES = 3
STEPS = 2


def cycle_done():
    print("cycle done", flush=True)
    sys.stdin.readline()
