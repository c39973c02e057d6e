"""One chain's position, what is known there, and its working memory."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.bins import Gaps
from ogive.backends.gibbs.logdensity.layout import Layout
from ogive.backends.gibbs.logdensity.priors import Priors
from ogive.backends.gibbs.logdensity.window import Scratch, Table, new_scratch
from ogive.backends.gibbs.simd.compiler import inline
from ogive.backends.gibbs.simd.pointers import Pointer, aligned, at, workspace
from ogive.backends.gibbs.simd.vector import VECTOR


class Members(NamedTuple):
    """The members of the `Conditional` in hand, side by side. The names are those of `State`."""

    position: Floats
    precision: Floats
    gradient: Floats
    change: Floats
    old_position: Floats  # Before the move.
    old_value: Floats  # Kept only for the transformed members.
    log_prior: Floats
    zeros: Floats


class State(NamedTuple):
    size: int
    position: Floats  # The unconstrained coordinates u.
    value: Floats  # The parameters themselves.
    derivative: Floats  # Of the value in u.
    precision: Floats  # Of the normal priors.
    score: Floats  # The gradient of the log-likelihood in the values.
    gradient: Floats  # That of the log posterior in u.
    change: Floats  # The value, less the one that the current tables were computed at.
    members: Members
    gaps: Gaps
    tables: Floats  # Each segment has two of `Table`:
    current: Ints  # where the one at the accepted position starts,
    trial: Ints  # and the one at the proposal. They trade places when it is accepted.
    passing: Floats  # One table, for the points on the way there.
    scratch: Scratch
    by_column: Floats  # Scratch too, for each column of Layout.x.
    coupling: Floats  # Between correlated effects: see covariance.py.
    products: Floats  # What the couplings multiply, while a covariance is in hand,
    work: Floats  # and room for two of its matrices.
    board: Ints  # These three are for segments.py.
    second_score: Floats
    second_gain: Floats


def new_state(layout: Layout, priors: Priors, position: Floats) -> State:
    size, segments = len(position), layout.segments
    table_rows = 2 * layout.predictors + 1 + layout.most_edges
    terms = priors.covariances["terms"].max(initial=0)
    half = table_rows * len(layout.rows)
    return State(
        size=size,
        position=np.array(position, float),
        value=priors.known.copy(),
        derivative=np.ones(size),
        precision=priors.precision.copy(),
        score=np.zeros(size),
        gradient=np.zeros(size),
        change=np.zeros(size),
        members=Members(*workspace(len(Members._fields), size)),
        gaps=Gaps(*np.zeros((len(Gaps._fields), len(priors.bins.base)))),
        tables=aligned(2 * half),
        current=table_rows * segments["start"],
        trial=table_rows * segments["start"] + half,
        passing=aligned(table_rows * segments["stride"].max(initial=0)),
        scratch=new_scratch(layout),
        by_column=aligned(VECTOR + layout.x_columns),
        coupling=np.zeros(size * (terms > 0)),
        products=np.zeros(size * (terms > 0)),
        work=np.zeros(2 * terms**2),
        board=aligned(VECTOR).view(np.int64),  # A cache line of its own, since a helper polls it.
        second_score=np.zeros(size),
        second_gain=np.zeros(size),
    )


def for_helper(layout: Layout, state: State) -> State:
    """The same state, with its own scratch."""
    passing, by_column = aligned(len(state.passing)), aligned(len(state.by_column))
    return state._replace(passing=passing, scratch=new_scratch(layout), by_column=by_column)


@inline
def table_at(tables: Pointer, start: int, predictors: int, stride: int) -> Table:
    loglik = at(tables, start + predictors * stride)
    by_predictor = at(loglik, stride)
    return Table(at(tables, start), loglik, by_predictor, at(by_predictor, predictors * stride))
