"""The price of an Asian option from random paths. Shows a reduction in local memory."""

from pathlib import Path

import numpy as np
from scipy.stats import norm

import focl

KERNELS = Path(__file__).with_suffix(".cl")
RATE = 0.05
STRIKE = 1.0
GROUP = 256
GROUPS = 256


def run(dev, volatilities, paths, days):
    """The option's price at each volatility."""
    prog = dev.compile(KERNELS)
    payoff = dev.empty(paths, "float32")
    partial = dev.empty(GROUPS, "float32")

    prices = []
    for volatility in volatilities:
        prog.simulate[paths](paths, days, RATE, volatility, STRIKE, payoff)
        # This kernel depends on its work-groups, so their size is given with `local=`.
        prog.partial_sums[GROUPS * GROUP](paths, payoff, focl.Local(GROUP), partial, local=GROUP)
        prices.append(partial.numpy().sum(dtype="float64") / paths)
    return np.array(prices)


def problem(volatilities, paths, days):
    return np.linspace(0.1, 0.5, volatilities), paths, days


def exact_prices(volatilities, days):
    """A geometric mean of log-normal prices is log-normal, which gives a closed form."""
    mean = (RATE - volatilities**2 / 2) * (days + 1) / (2 * days)
    spread = volatilities * np.sqrt((days + 1) * (2 * days + 1) / 6) / days
    margin = (mean - np.log(STRIKE)) / spread
    gain = np.exp(mean + spread**2 / 2) * norm.cdf(margin + spread)
    return np.exp(-RATE) * (gain - STRIKE * norm.cdf(margin))


def main():
    volatilities, paths, days = problem(volatilities=3, paths=200_003, days=21)
    prices = run(focl.device(), volatilities, paths, days)
    np.testing.assert_allclose(prices, exact_prices(volatilities, days), rtol=0.015)
    print(f"Volatilities of {volatilities} give prices of {prices.round(4)}. SciPy agrees.")


if __name__ == "__main__":
    main()
