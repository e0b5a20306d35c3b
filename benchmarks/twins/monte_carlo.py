import numpy as np
import pyopencl as cl

from examples import monte_carlo as example
from examples.monte_carlo import GROUP, GROUPS, RATE, STRIKE


def run(peer, volatilities, paths, days):
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    simulate = peer.kernel(program, "simulate", [np.int32] * 2 + [np.float32] * 3 + [None])
    partial_sums = peer.kernel(program, "partial_sums", [np.int32, None, None, None])
    queue, (size, group) = peer.queue, peer.grid(paths)
    payoff, partial = peer.empty(paths * 4), peer.empty(GROUPS * 4)
    shared, sums = cl.LocalMemory(GROUP * 4), np.empty(GROUPS, "float32")

    prices = []
    for volatility in volatilities:
        simulate(queue, size, group, paths, days, RATE, volatility, STRIKE, payoff)
        partial_sums(queue, (GROUPS * GROUP,), (GROUP,), paths, payoff, shared, partial)
        prices.append(peer.download(partial, sums).sum(dtype="float64") / paths)
    return np.array(prices)
