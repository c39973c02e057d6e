"""The log probability of counts between thresholds, as one PyTensor operation with its gradient.

A graph would evaluate both tails' formulas for every cell. These loops branch instead, and
evaluate a threshold once for the two cells that it separates.
"""

import math
from collections.abc import Callable, Sequence
from hashlib import sha256
from inspect import getsource
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import chebyshev
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from scipy.special import erfcx

from ogive.arrays import Floats, Ints

_LINKS = ("probit", "logit", "cloglog", "loglog", "cauchit")
_PROBIT, _LOGIT, _CLOGLOG, _LOGLOG, _CAUCHIT = range(5)
_LOG_ROOT_TAU = math.log(math.tau) / 2


def _scaled_mills(y: Any) -> Any:
    shifted = 8 / (1 - y)  # a + 4, as y runs from -1 to 1.
    return shifted * math.sqrt(math.pi / 2) * erfcx((shifted - 4) / math.sqrt(2))


_MILLS = tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(_scaled_mills, 21))[::-1].tolist())


@numba.njit(error_model="numpy", fastmath={"contract"})
def _mills(a: float) -> float:
    """The normal tail over its pdf, to 1e-13 for any a >= 0, without erfc's costly branches."""
    t = 1 / (a + 4)
    y, odd, even = 1 - 8 * t, 0.0, 0.0
    for k in range(0, 22, 2):
        odd, even = odd * (y * y) + _MILLS[k], even * (y * y) + _MILLS[k + 1]
    return t * (odd * y + even)


@numba.njit(error_model="numpy", inline="always")
def _edge(link: int, z: float) -> tuple[float, float, float]:
    """(s, tail / exp(s), pdf / exp(s)): the tail on z's side of 0, with s = 0 unless it is tiny.

    The probit and the logit come here only for tiny tails.
    """
    a = abs(z)
    if link == _PROBIT:
        return -a * a / 2 - _LOG_ROOT_TAU, _mills(a), 1.0
    if link == _LOGIT:
        return -a, 1.0, 1.0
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
def _edges(link: int, z: Floats) -> tuple[Floats, Floats, Floats]:
    """`_edge` of each z, and then two zeros. Short loops overlap their calls, or vectorise."""
    size, far = len(z), 30.0 if link == _PROBIT else 450.0 if link == _LOGIT else -1.0
    shift, tail, pdf = np.zeros(size + 2), np.zeros(size + 2), np.zeros(size + 2)
    if link == _PROBIT:
        for e in range(size):
            pdf[e] = math.exp(-z[e] * z[e] / 2 - _LOG_ROOT_TAU)
        for e in range(size):
            tail[e] = pdf[e] * _mills(abs(z[e]))
    elif link == _LOGIT:
        for e in range(size):
            tail[e] = math.exp(abs(z[e]))
        for e in range(size):
            tail[e] = 1 / (1 + tail[e])
            pdf[e] = tail[e] * (1 - tail[e])
    for e in range(size):
        if abs(z[e]) > far:
            shift[e], tail[e], pdf[e] = _edge(link, z[e])
    return shift, tail, pdf


@numba.njit(error_model="numpy")
def _total(
    link: int, cuts: Floats, mu: Floats, inverse: Floats, edges: Ints, cells: Ints, counts: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    size, last_mu, last_inverse = len(edges), np.uint64(len(mu) - 1), np.uint64(len(inverse) - 1)
    z, d_z, p = np.zeros(size + 2), np.zeros(size + 2), np.empty(len(counts))
    for e in range(size):
        row = edges[e, 0]
        z[e] = (cuts[edges[e, 1]] - mu[min(row, last_mu)]) * inverse[min(row, last_inverse)]
    z[size], z[size + 1], total = -1.0, 1.0, 0.0  # Only the signs of the infinities matter.
    shifts, tail, pdf = _edges(link, z[:size])
    for c in range(len(counts)):
        low, high, near_low, near_high = cells[c, 0], cells[c, 1], 1.0, 1.0
        across = (z[low] <= 0) & (z[high] > 0)
        if shifts[low] != 0 or shifts[high] != 0:
            lower = shifts[low] if low < size else -math.inf
            upper = shifts[high] if high < size else -math.inf
            shift = 0.0 if across else max(lower, upper)
            near_low, near_high = math.exp(lower - shift), math.exp(upper - shift)
            total += counts[c] * shift
        # Arithmetic on `across`, because a branch on it would be mispredicted.
        left, right = near_low * tail[low], near_high * tail[high]
        p[c] = abs(across - left - (2 * across - 1) * right)
        weight = counts[c] / p[c]
        d_z[low] -= weight * near_low * pdf[low] if near_low else 0.0
        d_z[high] += weight * near_high * pdf[high] if near_high else 0.0
    for c in range(len(counts)):
        total += counts[c] * math.log(p[c])
    d_cuts, d_mu, d_inverse = np.zeros(len(cuts)), np.zeros(len(mu)), np.zeros(len(inverse))
    for e in range(size):
        cut, i, j = edges[e, 1], min(edges[e, 0], last_mu), min(edges[e, 0], last_inverse)
        d_cuts[cut] += d_z[e] * inverse[j]
        d_mu[i] -= d_z[e] * inverse[j]
        d_inverse[j] += d_z[e] * (cuts[cut] - mu[i])
    return np.array(total), d_cuts, d_mu, d_inverse


def distinct_edges(row: Ints, sides: Ints) -> tuple[Ints, Ints]:
    """Edges [edge, (row, threshold)], and the two edges of each cell [cell, 2].

    `sides` is [2, cell]: the thresholds below and above, or -1. The infinities follow the edges.
    """
    width, finite = sides.max(initial=0) + 1, sides >= 0
    keys, found = np.unique((row.astype(np.int64) * width + sides)[finite], return_inverse=True)
    where = np.full(sides.shape, len(keys)) + np.arange(2)[:, None]
    where[finite] = found
    return np.column_stack(np.divmod(keys, width)), where.T


class LogIntervals(Op):
    """The sum of count * log p, then its gradients in the thresholds, mu and 1 / sigma.

    mu and 1 / sigma have one value for each row, or one for all. Then come `distinct_edges`.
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
        return [[i < 3] * 4 for i in range(6)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list:
        if any(not isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            raise NotImplementedError("LogIntervals has first derivatives only.")
        return [cotangents[0] * each for each in outputs[1:]] + [DisconnectedType()()] * 3

    def L_op(self, inputs: Any, outputs: Any, output_grads: Any) -> list:
        """PyTensor 2's name for `pullback`."""
        return self.pullback(inputs, outputs, output_grads)

    def total(self, cuts: Any, mu: Any, inverse: Any, row: Ints, sides: Ints, counts: Any) -> Any:
        # Unsigned, so that Numba does not check each index for a minus sign.
        tables = (np.ascontiguousarray(each, np.uint32) for each in distinct_edges(row, sides))
        return self.make_node(cuts, mu, inverse, *tables, counts).outputs[0]


@register_funcify_and_cache_key(LogIntervals)
def _for_numba(op: LogIntervals, **_: Any) -> tuple[Callable, str]:
    link = _LINKS.index(op.link)

    @numba.njit
    def log_intervals(
        cuts: Floats, mu: Floats, inverse: Floats, edges: Ints, cells: Ints, counts: Floats
    ) -> tuple:
        return _total(link, cuts, mu, inverse, edges, cells, counts)

    source = "".join(getsource(each.py_func) for each in (_mills, _edge, _edges, _total))
    return log_intervals, sha256(f"{link}{_MILLS}{source}".encode()).hexdigest()
