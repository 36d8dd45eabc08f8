"""The yardstick of docs/speed.md: a lean SimPy model of a cold random scan under doubling.

It has the window, the limit on open reads and a constant latency, and nothing else: no buffer pool, no workers and no
counters. It prints the blocks that it simulates in a second.
"""

import sys
import time
from collections import deque
from collections.abc import Generator

import simpy

LATENCY_NS = 100_000
TUPLE_NS = 400
MAX_IOS = 16
MAX_PINNED = 272


def scan(env: simpy.Environment, blocks: int) -> Generator[simpy.Event, None, None]:
    reads: deque[simpy.Timeout] = deque()
    distance, requested = 1, 0
    for _ in range(blocks):
        while requested < blocks and len(reads) < min(distance, MAX_IOS):
            reads.append(env.timeout(LATENCY_NS))
            requested += 1
        yield reads.popleft()
        distance = min(2 * distance, MAX_PINNED)
        yield env.timeout(TUPLE_NS)


def main() -> None:
    blocks = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    began = time.perf_counter()
    env = simpy.Environment()
    env.run(env.process(scan(env, blocks)))
    print(round(blocks / (time.perf_counter() - began)))


if __name__ == "__main__":
    main()
