"""Where a few rows force short steps, only they are evaluated at every step.

A rare predictor, or a level whose answers all lie at one end, puts a wall in the posterior. Only
its own rows build that wall, and they are known by their leverage.
"""

import numpy as np

from ogive.backends.gibbs.chains import Chains

_SOFT_STEP = 0.35  # The step size that the other rows allow, with a small error in many dimensions.
_STIFF = 0.5  # The metric's variance of a row's mu, times its answers, over the link's variance.
_MOST_STIFF = 0.25  # As a share of the rows. With more, little is saved.


def split_by_stiffness(chains: Chains) -> None:
    """Set the stiff rows of a model that has one block, and the stride."""
    kernel, target = chains.kernels[0], chains.fisher.target
    stride = round(_SOFT_STEP / kernel.step_size[0])
    kernel.stiff, kernel.stride = None, 1
    if len(chains.kernels) > 1 or not kernel.is_single or stride < 2:
        return
    design, parameters = target.design, kernel.blocks.parameters[:, 0]
    if chains.surrogates or not len(design.cells):
        return
    x = chains.fisher.jacobians[0][parameters]  # [parameter, record]
    metric = kernel.metric[..., 0] + np.diag(chains.states[0].precision[parameters])
    leverage = np.zeros(design.rows)
    leverage[target.layout.rows] = (x * (np.linalg.inv(metric) @ x)).sum(axis=0)
    stiff = leverage * design.row_counts > _STIFF * (design.family.link.spread * design.unit) ** 2
    if 0 < np.mean(stiff[target.layout.rows]) <= _MOST_STIFF:
        kernel.stiff, kernel.stride = stiff, stride
        kernel.steps = np.maximum(kernel.steps, stride)
        chains.apply_tuning()  # For its cost.
