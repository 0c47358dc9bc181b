"""Fits the price of each kind of work to the published phones, and writes them to litepick/tflite/phones.json.

LITEPICK_TEST_DATA=FOLDER python -m benchmarks.fit_phones
"""

import json
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from benchmarks.corpus import published
from benchmarks.published_phones import SETUPS, Network, read_networks
from litepick.tflite.phones import PRICES_FILE, Fit, Setup
from litepick.tflite.workload import Workload

_CREDIT = (
    "Fitted to the timings of 'A Benchmark for ML Inference Latency on Mobile Devices' (Zhuojin Li, Marco Paolieri "
    "and Leana Golubchik, 2024), published as qed-usc/mobile-ml-benchmark under the MIT License, Copyright (c) 2024 "
    "Zhuojin."
)
# The range should hold 80% of new models. They come in families that err together, so it is drawn a little wider.
_RANGE_QUANTILES = (0.06, 0.94)
# Even the smallest network that was measured hides a node's own overhead on the CPU, so its price is not fitted. It is
# this many float products, as measured on a computer.
_PRODUCTS_PER_CPU_NODE = 2000


def fit(networks: Sequence[Network], setup: Setup) -> Fit:
    """Fits the prices to all the networks. The range comes from predicting each family with a fit to the others."""
    ratios = []
    for family in {network.family for network in networks}:
        prices = _prices([network for network in networks if network.family != family], setup)
        left_out = (network for network in networks if network.family == family)
        ratios += [network.milliseconds[setup] * 1e6 / network.workload.priced(prices) for network in left_out]
    low, high = np.quantile(ratios, _RANGE_QUANTILES).tolist()
    return Fit(_prices(networks, setup), low, high)


def _prices(networks: Sequence[Network], setup: Setup) -> Workload:
    """Returns the prices that give the least squared relative error, with none below zero."""
    nanoseconds = np.array([network.milliseconds[setup] * 1e6 for network in networks])
    amounts = np.array([network.workload for network in networks]) / nanoseconds[:, None]
    if setup.threads:
        amounts[:, Workload._fields.index("nodes")] = 0
    scales = np.maximum(amounts.max(axis=0), 1e-30)  # the solver needs columns of similar size
    prices = Workload(*(nnls(amounts / scales, np.ones(len(networks)))[0] / scales).tolist())
    if not setup.threads:
        return prices
    one_thread = Setup(setup.phone, 1, "float")
    product = prices.products if setup == one_thread else _prices(networks, one_thread).products
    return prices._replace(nodes=_PRODUCTS_PER_CPU_NODE * product)


def prices_as_json(networks: Sequence[Network]) -> str:
    entries = []
    for setup in SETUPS:
        prices, low, high = fit(networks, setup)
        nanoseconds = {kind: float(f"{price:.4g}") for kind, price in prices._asdict().items()}
        entries.append({**setup._asdict(), "nanoseconds": nanoseconds, "low": round(low, 3), "high": round(high, 3)})
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    return f'{{"credit": {json.dumps(_CREDIT)},\n "fits": [\n{lines}\n]}}\n'


if __name__ == "__main__":
    PRICES_FILE.write_text(prices_as_json(read_networks(published().with_name("phones"))), encoding="utf-8")
