"""Long runs.

Eight threads share one kernel and play random launches, fills, copies, transfers, swaps and
allocations, on the default queue and on queues of both kinds. The second run launches one kernel
at every size up to 100,000, in random order. Tuning and a sampled profile are on throughout, and
every read is checked against NumPy. Memory is the growth of the resident set after the first fifth.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import focl
from benchmarks.harness import AtMost, Row
from benchmarks.harness.measuring import PATIENCE
from focl.units import MiB

SOURCE = """
kernel void mix(uint salt, global const uint *x, global uint *y) {
    size_t i = get_global_id(0);
    y[i] = 3 * y[i] + x[i] + salt;
}

kernel void count(global uint *hits) { hits[get_global_id(0)] += 1; }"""

THREADS = 8
LENGTH = 512
PARTS = [slice(0, LENGTH), slice(0, 256), slice(256, LENGTH), slice(3, 259)]
FIFTHS = 5
FLAT = AtMost(gpu=10 * MiB, cpu=10 * MiB)


def rows(dev):
    patience = float(os.environ.get(PATIENCE, 1))
    commands, sizes = round(10_000_000 * patience), round(100_000 * patience)
    what = f"host memory gained over {commands:,} mixed commands on {THREADS} threads"
    yield Row(what, mixed_commands(dev, commands), "B", target=FLAT)
    what = f"host memory gained over {sizes:,} different launch sizes"
    yield Row(what, different_sizes(dev, sizes), "B", target=FLAT)


def mixed_commands(dev, commands):
    """Returns the bytes gained. Raises if a result or a count is wrong."""
    mix = dev.compile(SOURCE).mix
    players = [Player(dev, mix, seed) for seed in range(THREADS)]
    share = commands // THREADS // FIFTHS
    with dev.profile(sample=0.01, timeline=1000) as profile, ThreadPoolExecutor(THREADS) as threads:
        gained = _growth(dev, lambda _: list(threads.map(lambda each: each.play(share), players)))
    assert profile.kernels["mix"].count == sum(player.launches for player in players)
    return gained


def different_sizes(dev, largest):
    """Returns the bytes gained. Raises if an item ran too often or too seldom."""
    count, hits = dev.compile(SOURCE).count, dev.zeros(largest + 1, "uint32")
    sizes = random.Random(0).sample(range(1, largest + 1), largest)

    def launch(fifth):
        for size in sizes[fifth::FIFTHS]:
            count[size](hits)

    with dev.profile(sample=0.01, timeline=1000) as profile:
        gained = _growth(dev, launch)
    np.testing.assert_array_equal(hits.numpy(), np.arange(largest, -1, -1))
    assert profile.kernels["count"].count == largest
    return gained


def _growth(dev, run_fifth):
    resident = []
    for fifth in range(FIFTHS):
        run_fifth(fifth)
        dev.sync()
        resident.append(psutil.Process().memory_info().rss)
    return resident[-1] - resident[0]


class Player:
    """One thread's arrays, and NumPy's copies. Each move returns how many commands it made."""

    def __init__(self, dev, mix, seed):
        self._dev, self._mix, self._random = dev, mix, random.Random(seed)
        self._queues = [dev.current_queue, dev.queue(), dev.queue(out_of_order=True)]
        self._hosts = [np.arange(LENGTH, dtype="uint32") * (seed + n) for n in range(3)]
        self._arrays = [dev.array(host) for host in self._hosts]
        self.launches = 0

    def play(self, commands):
        moves = [self._launch, self._fill, self._copy, self._write, self._read, self._replace]
        while commands > 0:
            (queue,) = self._random.choices(self._queues, weights=[4, 4, 1])
            with queue:
                for move in self._random.choices(moves, weights=[4, 1, 1, 1, 1, 1], k=16):
                    commands -= move(*self._two_views())
        for array, host in zip(self._arrays, self._hosts, strict=True):
            np.testing.assert_array_equal(array.numpy(), host)

    def _two_views(self):
        part = self._random.choice(PARTS)
        first, second = self._random.sample(range(len(self._arrays)), 2)
        return [each[n][part] for n in (first, second) for each in (self._arrays, self._hosts)]

    def _launch(self, x, host_x, y, host_y):
        times = self._random.randint(1, 32)
        for salt in range(times):
            self._mix[host_y.size](salt, x, y)
            host_y[:] = 3 * host_y + host_x + salt
        self.launches += times
        return times

    def _fill(self, x, host_x, *_):
        host_x[:] = value = self._random.getrandbits(32)
        x.fill(value)
        return 1

    def _copy(self, x, host_x, y, host_y):
        host_y[:] = host_x
        y.write(x)
        return 1

    def _write(self, x, host_x, _, host_y):
        host_x[:] = host_y[::-1]
        self._random.choice([x.write, x.write_async])(host_x.copy())
        return 1

    def _read(self, x, host_x, *_):
        assert np.array_equal(x.numpy(), host_x)
        return 1

    def _replace(self, *_):
        old = self._random.choice(self._arrays)
        focl.swap(old, spare := old.copy())
        spare.free()
        return 1
