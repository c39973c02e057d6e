"""Tuning for a posterior that has walls.

A rare predictor, or a level whose answers all lie at one end, leaves some rows' mu free on one
side and stops it short on the other. Those *stiff* rows are known by their leverage. Their
curvature says little of the posterior's width, and they alone need short steps.
"""

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.adaptation import steps
from ogive.backends.gibbs.chains import Chains

_SHORT_STEP = 0.25  # With longer steps than this, any walls are soft enough.
_SOFT_STEP = 0.35  # The step size that the other rows allow, with a small error in many dimensions.
_STIFF = 1.0  # The metric's variance of a row's mu, times its answers, over the link's variance.
_MOST_STIFF = 0.25  # As a share of the records. With more, to evaluate them apart saves little.
_LENGTHENINGS = 2.5, 2.0, 1.5  # In each window: a poor metric needs longer trajectories.
_SKEWED_STEPS = 3  # A block that needs so many may have gaps with a wall on one side.
# Variances over the metric's: of such a gap, and of a slope that only its prior stops.
_SKEWED_VARIANCE, _PLATEAU_VARIANCE, _MOST_WIDENINGS = 1.6, 5, 3
_MOST_MATCHED, _MATCHINGS = 400, 2  # The rows whose variance is matched, and how often.


def adapt_to_walls(chains: Chains, draws: Floats) -> None:
    """Fit the global block's metric to the spread of what has walls. `draws` are the latest."""
    kernel, design = chains.kernels[-1], chains.target.design
    if not kernel.is_single:
        return
    is_regression = len(chains.kernels) == 1 and not chains.surrogates
    if is_regression and not design.pools:
        draws = _cross_plateaus(chains, draws)
    if is_regression and kernel.step_size[0] <= _SHORT_STEP:
        _match_stiff_rows(chains)
    # With pooled scales, the gaps owe their spread to the common factor of those.
    elif kernel.steps[0] >= _SKEWED_STEPS and not kernel.stretch.groups:
        gaps = np.setdiff1d(chains.target.slots.sets, chains.target.priors.sets["anchor"])
        _widen(chains, draws, gaps, _SKEWED_VARIANCE)


def _cross_plateaus(chains: Chains, draws: Floats) -> Floats:
    """Widen the metric for as long as the chains fill whatever room it gives them."""
    for _ in range(_MOST_WIDENINGS):
        if not _widen(chains, draws, chains.target.positions, _PLATEAU_VARIANCE):
            break
        draws = steps.adapt_step_sizes(chains, steps.BATCHES)
        steps.choose_steps(chains)
    return draws


def _widen(chains: Chains, draws: Floats, positions: Ints, ratio: float) -> bool:
    """Match those positions whose variance is so many times the metric's. Says if there are any."""
    parameters = chains.kernels[-1].blocks.parameters[:, 0]
    variances = draws[..., parameters].var(axis=(0, 1))
    is_wide = variances > ratio * np.linalg.inv(_whole_metric(chains)).diagonal()
    is_wide &= np.isin(parameters, positions)
    if is_wide.any():
        _match(chains, np.eye(len(parameters))[:, is_wide], variances[is_wide])
    return bool(is_wide.any())


def _match_stiff_rows(chains: Chains) -> None:
    kernel = chains.kernels[0]
    x, seen = _mu_gradients(chains), list[Floats]()
    for lengthening in _LENGTHENINGS:
        if not len(stiff := _split(chains, x)):
            break
        _set_length(chains, lengthening)
        seen.append(steps.adapt_step_sizes(chains, steps.BATCHES + 1))
        draws = np.concatenate(seen[-2:], axis=1)[..., kernel.blocks.parameters[:, 0]]
        matched = sparse.csc_array(x[:, stiff[:_MOST_MATCHED]]).toarray()
        _match(chains, matched, (draws @ matched).var(axis=(0, 1)))
    if seen:
        _split(chains, x)
        _set_length(chains, _LENGTHENINGS[-1])


def _mu_gradients(chains: Chains) -> Floats:
    """[parameter, record]: of mu less the thresholds, in the block."""
    parameters = chains.kernels[0].blocks.parameters[:, 0]
    x = sparse.csc_array(chains.fisher.jacobians[0][parameters])
    anchors = chains.target.priors.sets["anchor"]
    if len(anchors) != 1:
        return x
    of_anchor = sparse.csc_array((parameters == anchors)[:, None], dtype=float)
    return x - of_anchor @ sparse.csc_array(np.ones((1, x.shape[1])))


def _whole_metric(chains: Chains) -> Floats:
    kernel = chains.kernels[-1]
    precision = chains.states[0].precision[kernel.blocks.parameters[:, 0]]
    return kernel.metric[..., 0] + np.diag(precision)


def _split(chains: Chains, x: Floats) -> Ints:
    """Set the kernel's stiff rows. Returns their records, the stiffest first."""
    kernel, design, layout = chains.kernels[0], chains.target.design, chains.fisher.target.layout
    leverage = (x * (np.linalg.inv(_whole_metric(chains)) @ x)).sum(axis=0) * layout.totals
    is_stiff = leverage > _STIFF * (design.family.link.spread * design.unit) ** 2
    kernel.stiff, kernel.stride = None, 1
    if 0 < is_stiff.mean() <= _MOST_STIFF:
        kernel.stiff = np.isin(np.arange(design.rows), layout.rows[is_stiff])
        kernel.stride = max(1, round(_SOFT_STEP / kernel.step_size[0]))
    return np.argsort(-leverage, kind="stable")[: is_stiff.sum()]


def _set_length(chains: Chains, lengthening: float) -> None:
    kernel = chains.kernels[0]
    wanted = np.ceil(lengthening * steps.longest_step(3) * 3 / kernel.step_size)
    kernel.steps = np.minimum(wanted, steps.LONGEST).astype(int)
    kernel.lengthening = lengthening


def _match(chains: Chains, x: Floats, variances: Floats) -> None:
    """Reweigh each of some rows in turn, so that the metric gives its mu the variance seen.

    This is iterative proportional scaling (Speed & Kiiveri 1986). Each variance needs few draws,
    where a whole covariance would need many.
    """
    before = _whole_metric(chains)
    covariance = np.linalg.inv(before)
    for _ in range(_MATCHINGS):
        for row, wanted in zip(x.T[::-1], variances[::-1], strict=True):
            along = covariance @ row
            if wanted > 0:
                covariance += np.outer(along, along) * (wanted - along @ row) / (along @ row) ** 2
    kernel = chains.kernels[-1]
    kernel.metric = kernel.metric + (np.linalg.inv(covariance) - before)[..., None]
