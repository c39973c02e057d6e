"""A Design as the data of its Stan program: numbers only, with indices counted from 1."""

from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Ints
from ogive.models.coding import distinct
from ogive.models.design import Design
from ogive.stan.coordinates import coordinates
from ogive.stan.source import PREDICTORS

_FAMILIES = {
    "normal": 1,
    "student_t": 2,
    "uniform": 3,
    "precision_gamma": 4,
    "dirichlet": 5,
    "logistic_normal": 6,
}
_RULES = {"free": 1, "pinned": 2, "fixed": 3}
_DENSE_FILL = 0.25  # A column fuller than this is quicker to multiply as a dense one.
_STABLE_NODES = 32


def data(design: Design) -> dict[str, Any]:
    """The data of `program(design)`, as plain numbers and lists that `json.dump` can write."""
    values = _terms(design) | _priors(design) | coordinates(design)
    edge_row, answers = _gaussian(design) if design.link == "gaussian" else _ordinal(design)
    values |= answers | {"n_edges": len(edge_row), "n_raw": design.size, "echo": 0}
    for parameter in design.parameters:
        values |= _predictor(design, parameter, edge_row)
    if design.link == "stable":
        values |= _stable(design, values["edge_alpha"], values["edge_beta"])
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def _terms(design: Design) -> dict[str, Any]:
    sds = {name: number for number, name in enumerate(design.sd_positions, 1)}
    return {
        "n_coefficients": sum(term.size for term in design.terms),
        "n_terms": len(design.terms),
        "n_groups": sum(term.coding.grouped for term in design.terms),
        "n_sds": len(sds),
        "term_first": [at.start + 1 for at in design.slices.values()],
        "term_last": [at.stop for at in design.slices.values()],
        "term_sd": [sds.get(term.name, 0) for term in design.terms],
    }


def _priors(design: Design) -> dict[str, Any]:
    priors = [term.prior for term in design.terms]
    priors += [design.thresholds.prior] * (design.link != "gaussian")
    numbers = ("loc", "scale", "df", "shape", "rate")
    return {f"prior_{name}": [getattr(prior, name) for prior in priors] for name in numbers} | {
        "n_priors": len(priors),
        "prior_family": [_FAMILIES[prior.family] for prior in priors],
        "prior_of_sigma": [int(prior.of_sigma) for prior in priors],
        "prior_low": [prior.support[0] for prior in priors],
        "prior_high": [prior.support[1] for prior in priors],
    }


def _gaussian(design: Design) -> tuple[Ints, dict[str, Any]]:
    """The rows with answers, and each one's sufficient statistics."""
    cells = design.cells
    rows, at = np.unique(cells.row, return_inverse=True)
    count = design.row_counts[rows]
    average = np.bincount(at, cells.count * cells.y) / count
    squares = np.bincount(at, cells.count * (cells.y - average[at]) ** 2)
    return rows, {"count": count, "average": average, "squares": squares}


def _ordinal(design: Design) -> tuple[Ints, dict[str, Any]]:
    """The edges' rows, the thresholds and the cells. Neighbouring cells share an edge's CDF."""
    cells, thresholds = design.cells, design.thresholds
    size, sets = len(thresholds.known), thresholds.row_set[cells.row]
    above = cells.row.astype(np.int64) * size + thresholds.offsets[sets] + cells.y.astype(np.int64)
    has_low, has_high = cells.y > 0, cells.y < thresholds.categories[sets] - 1
    edges = np.union1d(above[has_low] - 1, above[has_high])
    return edges // size, {
        "rule": _RULES[thresholds.rule],
        "n_thresholds": size,
        "n_sets": len(thresholds.categories),
        "known_threshold": np.nan_to_num(thresholds.known),
        "set_first": thresholds.offsets[:-1] + 1,
        "set_last": thresholds.offsets[1:],
        "edge_threshold": edges % size + 1,
        "n_cells": len(cells),
        "cell_low": np.where(has_low, np.searchsorted(edges, above - 1), len(edges)) + 1,
        "cell_high": np.where(has_high, np.searchsorted(edges, above), len(edges) + 1) + 1,
        "count": cells.count,
    }


def _predictor(design: Design, parameter: str, edge_row: Ints) -> dict[str, Any]:
    """One parameter's matrix, with a row for each distinct value that the edges need."""
    terms = [term for term in design.terms if term.parameter == parameter]
    known = design.offset(parameter)
    columns = [known, *(c for term in terms for c in (term.index, term.x) if c is not None)]
    needed, first, edge = np.unique(
        distinct(columns)[0][edge_row], return_index=True, return_inverse=True
    )
    rows, size = edge_row[first], len(needed)
    matrix = sparse.csc_array((size, design.size))
    for term in terms:
        index = np.zeros(size, int) if term.index is None else term.index[rows]
        x = np.ones(size) if term.x is None else term.x[rows]
        used = np.flatnonzero((index < term.size) & (x != 0))
        at = (used, index[used] + design.slices[term.name].start)
        matrix += sparse.csc_array((x[used], at), matrix.shape)
    full = np.diff(matrix.indptr) > _DENSE_FILL * size
    dense, thin = np.flatnonzero(full), np.flatnonzero(~full)
    rest, name = matrix[:, thin].tocsr(), PREDICTORS[parameter]
    return {
        f"n_{name}": size,
        f"n_{name}_dense": len(dense),
        f"n_{name}_sparse": rest.nnz,
        f"{name}_known": known[rows],
        f"{name}_dense": matrix[:, dense].toarray(),
        f"{name}_dense_column": dense + 1,
        f"{name}_sparse": rest.data,
        f"{name}_sparse_column": thin[rest.indices] + 1,
        f"{name}_row_start": rest.indptr + 1,
        f"edge_{name}": edge + 1,
    }


def _stable(design: Design, alpha: Ints, beta: Ints) -> dict[str, Any]:
    starts = np.flatnonzero(np.diff(alpha, prepend=0) | np.diff(beta, prepend=0))
    points, weights = np.polynomial.legendre.leggauss(_STABLE_NODES)
    thresholds = design.thresholds
    return {
        "cell_categories": thresholds.categories[thresholds.row_set[design.cells.row]],
        "n_runs": len(starts),
        "run_first": starts + 1,
        "run_last": np.append(starts, len(alpha))[1:],
        "n_nodes": _STABLE_NODES,
        "node": (points + 1) / 2,
        "weight": weights / 2,
    }
