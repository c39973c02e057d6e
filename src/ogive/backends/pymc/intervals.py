"""The log probability of counts between thresholds, as one PyTensor operation with its gradient.

A graph would evaluate both tails' formulas for every cell. This loop branches instead, and
evaluates a threshold once for the two cells that it separates.
"""

import math
from collections.abc import Callable, Sequence
from hashlib import sha256
from inspect import getsource
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from ogive.arrays import Floats, Ints

_LINKS = ("probit", "logit", "cloglog", "loglog", "cauchit")
_PROBIT, _LOGIT, _CLOGLOG, _LOGLOG, _CAUCHIT = range(5)
_LOG_ROOT_TAU = math.log(math.tau) / 2


@numba.njit(error_model="numpy", inline="always")
def _edge(link: int, z: float) -> tuple[float, float, float]:
    """(s, tail / exp(s), pdf / exp(s)): the tail on z's side of 0, with s = 0 unless it is tiny."""
    a = abs(z)
    if link == _PROBIT:
        log_pdf = -a * a / 2 - _LOG_ROOT_TAU
        if a < 30:
            return 0.0, math.erfc(a * 0.5**0.5) / 2, math.exp(log_pdf)
        fraction = a
        for k in range(10, 0, -1):  # Laplace's continued fraction for the Mills ratio.
            fraction = a + k / fraction
        return log_pdf, 1 / fraction, 1.0
    if link == _LOGIT:
        if a > 450:
            return -a, 1.0, 1.0
        tail = 1 / (1 + math.exp(a))
        return 0.0, tail, tail * (1 - tail)
    if link == _CAUCHIT:
        return 0.0, math.atan2(1.0, a) / math.pi, 1 / (math.pi * (1 + a * a))
    if (z > 0) == (link == _CLOGLOG):
        rate = math.exp(a)
        if rate > 450:
            return -rate, 1.0, rate
        return 0.0, math.exp(-rate), rate * math.exp(-rate)
    if a > 450:
        return -a, 1.0, 1.0
    rate = math.exp(-a)
    tail = -math.expm1(-rate)
    return 0.0, tail, rate * (1 - tail)


@numba.njit(error_model="numpy")
def _total(
    link: int, cuts: Floats, mu: Floats, inverse: Floats, cells: Ints, counts: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    d_cuts, d_mu, d_inverse = np.zeros(len(cuts)), np.zeros(len(mu)), np.zeros(len(inverse))
    total, last_row, last_cut = 0.0, -1, -1
    high, upper = 0.0, (0.0, 0.0, 0.0)
    for c in range(len(counts)):
        row, below, above = cells[c, 0], cells[c, 1], cells[c, 2]
        i, j = min(row, len(mu) - 1), min(row, len(inverse) - 1)
        low = cuts[below] - mu[i] if below >= 0 else -1.0
        if below < 0:
            lower = (-math.inf, 0.0, 0.0)
        elif row == last_row and below == last_cut:
            lower = upper
        else:
            lower = _edge(link, low * inverse[j])
        high = cuts[above] - mu[i] if above >= 0 else 1.0
        upper = _edge(link, high * inverse[j]) if above >= 0 else (-math.inf, 0.0, 0.0)
        last_row, last_cut = row, above

        across = low <= 0 < high
        shift = 0.0 if across else max(lower[0], upper[0])
        near_low = 1.0 if lower[0] == shift or below < 0 else math.exp(lower[0] - shift)
        near_high = 1.0 if upper[0] == shift or above < 0 else math.exp(upper[0] - shift)
        left, right = near_low * lower[1], near_high * upper[1]
        p = 1 - left - right if across else abs(right - left)
        total += counts[c] * (shift + math.log(p))
        weight = counts[c] / p
        down = weight * near_low * lower[2] if near_low else 0.0
        up = weight * near_high * upper[2] if near_high else 0.0
        d_cuts[below] -= down * inverse[j]
        d_cuts[above] += up * inverse[j]
        d_mu[i] += (down - up) * inverse[j]
        d_inverse[j] += up * high - down * low
    return np.array(total), d_cuts, d_mu, d_inverse


class LogIntervals(Op):
    """The sum of count * log p, then its gradients in the thresholds, mu and 1 / sigma.

    mu and 1 / sigma have one value for each row, or one for all. `cells` is [cell, 3]: the row,
    and the thresholds below and above it, with -1 where there is none.
    """

    __props__ = ("link",)

    def __init__(self, link: str) -> None:
        self.link = link

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(each) for each in inputs]
        gradients = [pt.tensor(dtype="float64", shape=each.type.shape) for each in tensors[:3]]
        return Apply(self, tensors, [pt.dscalar(), *gradients])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = _total(_LINKS.index(self.link), *inputs)
        for slot, result in zip(output_storage, results, strict=True):
            slot[0] = result

    def infer_shape(self, *arguments: Any) -> list:
        return [(), *arguments[-1][:3]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i < 3] * 4 for i in range(5)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list:
        if any(not isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            raise NotImplementedError("LogIntervals has first derivatives only.")
        return [cotangents[0] * each for each in outputs[1:]] + [DisconnectedType()()] * 2

    def L_op(self, inputs: Any, outputs: Any, output_grads: Any) -> list:
        """PyTensor 2's name for `pullback`."""
        return self.pullback(inputs, outputs, output_grads)

    def total(self, *inputs: Any) -> Any:
        return self.make_node(*inputs).outputs[0]


@register_funcify_and_cache_key(LogIntervals)
def _for_numba(op: LogIntervals, **_: Any) -> tuple[Callable, str]:
    link = _LINKS.index(op.link)

    @numba.njit
    def log_intervals(
        cuts: Floats, mu: Floats, inverse: Floats, cells: Ints, counts: Floats
    ) -> tuple:
        return _total(link, cuts, mu, inverse, cells, counts)

    source = getsource(_edge.py_func) + getsource(_total.py_func)
    return log_intervals, sha256(f"{link}{source}".encode()).hexdigest()
