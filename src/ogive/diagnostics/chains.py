"""R-hat and effective sample size of many series at once (Vehtari et al. 2021).

A *block* is a contiguous array [series, half-chain, draw].
"""

from typing import Any

import numpy as np

from ogive._runtime.compiling import kernel, summing
from ogive.arrays import Floats

_DIRECT_LAGS = 200  # Past this, an FFT is cheaper than one dot product for each lag.


def split(values: Floats) -> Floats:
    """Draws [chain, draw, series] as a block. An odd chain loses its middle draw."""
    chains, draws, series = values.shape
    half = draws // 2
    block = np.empty((series, 2 * chains, half))
    block[:, :chains] = values[:, :half].transpose(2, 0, 1)
    block[:, chains:] = values[:, draws - half :].transpose(2, 0, 1)
    return block


def r_hat(block: Floats) -> Floats:
    """The potential scale reduction of each series."""
    draws = block.shape[2]
    means = block.mean(axis=2)
    within = (np.einsum("scd,scd->sc", block, block) - draws * means**2).mean(axis=1) / (draws - 1)
    with np.errstate(all="ignore"):
        return np.sqrt(means.var(axis=1, ddof=1) / np.maximum(within, 0) + (draws - 1) / draws)


def effective_size(block: Floats) -> Floats:
    """The ESS of each series' mean. A constant series counts in full."""
    block = np.ascontiguousarray(block, float)
    size, centred = np.empty(len(block)), np.empty(block.shape[1:])
    _effective_sizes(block, np.empty((len(block), 0)), centred, size)
    if (slow := size < 0).any():
        from scipy import fft

        block, draws = block[slow], block.shape[2]
        length = fft.next_fast_len(2 * draws, real=True)
        spectrum = fft.rfft(block - block.mean(axis=2, keepdims=True), length)
        products = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), length)
        finished = np.empty(len(block))
        _effective_sizes(block, products, centred, finished)
        size[slow] = finished
    return size


@summing
def _lagged(centred: Floats, products: Floats, lag: int) -> float:
    if len(products):
        return products[lag]
    total = 0.0
    for chain in range(len(centred)):
        early, late = centred[chain], centred[chain, lag:]
        for at in range(len(late)):
            total += early[at] * late[at]
    return total


@summing
def _centre(chains: Floats, centred: Floats) -> float:
    """Take each chain's mean off it, and return the variance of those means."""
    count, draws = chains.shape
    first = total = squares = 0.0
    for chain in range(count):
        mean = 0.0
        for at in range(draws):
            mean += chains[chain, at]
        mean /= draws
        for at in range(draws):
            centred[chain, at] = chains[chain, at] - mean
        first = mean if chain == 0 else first
        total, squares = total + (mean - first), squares + (mean - first) ** 2
    return (squares - total**2 / count) / (count - 1)


@kernel
def _effective_sizes(block: Floats, products: Floats, centred: Floats, sizes: Floats) -> None:
    """Geyer's initial monotone sequence. Gives -1 where it needs `products` and has none."""
    _, chains, draws = block.shape
    total = chains * draws
    for series in range(len(block)):
        known = products[series]
        lag: Any = np.int64(0)  # A literal 0 would compile `_lagged` twice.
        between = _centre(block[series], centred)
        within = _lagged(centred, known, lag) / total
        variance = within + between
        if variance == 0:
            sizes[series] = total
            continue
        start = 1 - within * draws / (draws - 1) / variance
        even, odd = 1.0, start + _lagged(centred, known, lag + 1) / total / variance
        time, least, gave_up = -1.0, np.inf, False
        while lag < draws - 4 and even + odd > 0 and not gave_up:
            least = min(least, even + odd)
            time, lag = time + 2 * least, lag + 2
            even = start + _lagged(centred, known, lag) / total / variance
            odd = start + _lagged(centred, known, lag + 1) / total / variance
            gave_up = lag > _DIRECT_LAGS and len(known) == 0
        if even > 0 or even + odd >= 0:
            time += even
        sizes[series] = -1.0 if gave_up else total / max(time, 1 / np.log10(total))
