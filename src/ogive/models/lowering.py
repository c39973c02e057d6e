"""`lower`: bind a Model to a table. Every backend starts from the Design that this returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, suggestion
from ogive.models import table as tables
from ogive.models.coding import Factor, distinct
from ogive.models.defaults import (
    SHAPE_RANGES,
    LatentScale,
    check_keys,
    given_prior,
    threshold_prior,
    with_prior,
)
from ogive.models.design import Design, Source, Term, Thresholds, collapse
from ogive.models.formula import Effect, Variable
from ogive.models.identify import check_identified
from ogive.models.items import check_keyed, partial_votes
from ogive.models.named import for_two_categories
from ogive.models.prior import Prior
from ogive.models.response import Answers, positions, read_answers
from ogive.models.spec import Model
from ogive.models.terms import Rows, code_factors, standardise, without_unused_levels


@dataclass(frozen=True, eq=False)
class _Entries:
    """The usable answers, each with the predictors of its table row (or its row and item)."""

    columns: dict[str, Floats | Ints]
    factors: dict[str, Factor]
    y: Floats  # [kept row, answer]
    count: Floats
    position: Ints
    dropped: dict[str, int]


def lower(model: Model, data: Any) -> Design:
    """Check the table against the model, collapse it to cells, and resolve every prior."""
    if not isinstance(model, Model):
        raise ModelError(f"The model must be an ogive.Model, not {type(model).__name__}.")
    table = tables.as_table(data)
    partial = partial_votes(model, table)
    answers = read_answers(replace(model, levels=partial) if partial else model, table)
    if model.thresholds == "pinned" and len(answers.levels) == 2:
        model = for_two_categories(model)
    entries = _entries(model, table, answers)
    key, first = distinct([*entries.columns.values()] or [np.zeros(len(entries.y), int)])
    columns = {name: values[first] for name, values in entries.columns.items()}
    used = entries.count > 0
    row, count = np.broadcast_to(key[:, None], used.shape)[used], entries.count[used]
    rows = Rows(columns, entries.factors, np.bincount(row, count, len(first)))

    y = entries.y[used] if model.family == "gaussian" else entries.y[used].astype(np.int64)
    scale = _latent_scale(model, answers.levels, y, count)
    terms, latent = _terms(model, rows, scale)
    if (trimmed := without_unused_levels(rows, terms)) is not rows:
        rows = trimmed
        terms, latent = _terms(model, rows, scale)
    thresholds, y = _thresholds(model, answers.levels, rows, row, y, latent, bool(partial))
    cells, cell = collapse(row, y, count)
    # ogive.read says which lines it left out. Anyone else's `attrs` may hold anything.
    read = table.attrs.get("notes")
    notes = (*map(str, read if isinstance(read, list) else ()), *_notes(model, entries, rows))
    design = Design(
        link="gaussian" if model.family == "gaussian" else model.link,
        terms=tuple(term for term in terms if term.prior.family != "constant"),
        constants=tuple(term for term in terms if term.prior.family == "constant"),
        thresholds=thresholds,
        cells=cells,
        unit=latent.unit,
        levels=answers.levels,
        factors=rows.factors,
        columns=dict(rows.columns),
        source=Source(entries.position[used], cell, count, entries.dropped, notes),
    )
    if design.size == 0:
        raise ModelError("Every parameter of this model is constant; free at least one.")
    check_identified(design)
    check_keyed(design, model.reverse)
    return design


def _variables(model: Model) -> list[Variable]:
    effects = [effect for effects in model.effects().values() for effect in effects]
    by = [Variable(model.thresholds_by, "C")] if model.thresholds_by else []
    return [variable for effect in effects for variable in effect.product + effect.by] + by


def _predictor(values: pd.Series, uses: list[Variable]) -> tuple[Floats | Ints, Factor | None]:
    as_factor = any(use.transform == "C" for use in uses)
    as_number = any(use.transform not in ("", "C") or use.power > 1 for use in uses)
    if as_factor and not as_number and all(use.transform == "C" for use in uses):
        return tables.factor(values)
    if not as_number and (coded := tables.factor_if_meant(values)):
        return coded
    if as_factor:
        raise ModelError(
            f"Column {values.name!r} is used both as a number and as a factor; "
            "wrap it in C() everywhere, or copy it under another name."
        )
    return tables.numbers(values, "correct it, or wrap the column in C() if it is a factor"), None


def _check_for_codes(column: pd.Series, values: Floats, model: Model) -> None:
    """`missing` is for the response, but a survey's -99 would wreck a slope just as well."""
    if not model.missing:
        return
    coded = np.isin(values, [tables.as_number(code) for code in model.missing])
    rest = values[~coded & ~np.isnan(values)]
    if coded.any() and len(rest) and (span := np.ptp(rest)):
        far = coded & ((values < rest.min() - span) | (values > rest.max() + span))
        if far.any():
            problem = "which is in `missing`, and far from its other values; empty those cells"
            tables.refuse(column, far, f"{problem}, as `missing` is for the response alone")


def _entries(model: Model, table: pd.DataFrame, answers: Answers) -> _Entries:
    wide = model.response.form == "items"
    y, count = answers.y, answers.count
    position: Ints = np.arange(y.size).reshape(y.shape)
    empty = {}
    if wide:
        y, count, position = (array.reshape(-1, 1) for array in (y, count, position))
        empty["items"] = np.isnan(y[:, 0])
    else:
        empty = dict(zip(answers.names, (np.isnan(y) | np.isnan(count)).T, strict=True))
    repeats = len(answers.names) if wide else 1
    if model.weights:
        weights = np.repeat(tables.counts(tables.column(table, model.weights)), repeats)
        empty[model.weights], count = np.isnan(weights), count * weights[:, None]

    columns, factors = {}, {}
    variables = _variables(model)
    for name in dict.fromkeys(variable.column for variable in variables):
        factor: Factor | None
        if name in answers.names:
            raise ModelError(f"Column {name!r} is the response; remove it from the predictors.")
        if wide and name == "item":
            values, factor = position[:, 0] % repeats, Factor(tuple(answers.names))
        elif wide and name == "person" and name not in table:
            values, factor = tables.factor(pd.Series(table.index.to_flat_index()))
            if len(factor) < len(table):
                values, factor = tables.factor(pd.Series(np.arange(1, len(table) + 1)))
            values = np.repeat(values, repeats)
        else:
            uses = [variable for variable in variables if variable.column == name]
            values, factor = _predictor(tables.column(table, name), uses)
            if factor is None:
                _check_for_codes(tables.column(table, name), values, model)
            values = np.repeat(values, repeats) if wide else values
        columns[name], empty[name] = values, np.isnan(values) if factor is None else values < 0
        if factor is not None:
            factors[name] = factor

    kept, dropped = np.ones(len(y), bool), {}
    for name, gaps in empty.items():
        if lost := int(np.count_nonzero(gaps & kept)):
            dropped[name] = lost
            kept &= ~gaps
    if dropped:
        y, count, position = y[kept], count[kept], position[kept]
        columns = {name: values[kept] for name, values in columns.items()}
    if not count.any():
        why = f" once rows with an empty {' or '.join(map(repr, dropped))} are dropped" * bool(
            dropped
        )
        raise DataError(f"The data has no ratings{why}; check the columns that the model names.")
    return _Entries(columns, factors, y, count, position, dropped)


def _latent_scale(model: Model, levels: Factor, y: Floats, count: Floats) -> LatentScale:
    if model.family == "gaussian":
        mean = float(np.average(y, weights=count))
        sd = float(np.average((y - mean) ** 2, weights=count)) ** 0.5
        if np.ptp(y) == 0:
            raise DataError(
                "Every response is the same, so sigma would be 0; use an ordinal model."
            )
        return LatentScale(sd, mean, 2.5 * sd)
    if model.thresholds == "free":
        return LatentScale()
    at = positions(levels)
    width = float(len(at) * (at[1] - at[0]))
    return LatentScale(0.3 * width, float(at.mean()), width)


def _terms(model: Model, rows: Rows, latent: LatentScale) -> tuple[list[Term], LatentScale]:
    free = model.family == "ordinal" and model.thresholds == "free"
    coded: dict[str, list[Term]] = {}
    implied = {"location": free}
    for parameter, effects in model.effects().items():
        # The same column may be written g in one effect and C(g) in another.
        effects = tuple(dict.fromkeys(_plain(effect, rows) for effect in effects))
        own = coded[parameter] = code_factors(
            parameter, effects, rows, implied.get(parameter, False)
        )
        if parameter == "location":
            priors = [given_prior(model, term, own) for term in own if term.coding.grouped]
            known = [prior.loc for prior in priors if prior and prior.family == "constant"]
            implied["scale"] = free and not known
            if free and known and known[0] > 0:
                latent = replace(latent, unit=known[0], trait=model.thresholds_by is not None)
        if parameter in SHAPE_RANGES and (len(own) != 1 or not own[0].coding.baseline):
            raise ModelError(f"Give the shape {parameter!r} as '1' or as '0 + factor'.")
    every = [term for own in coded.values() for term in own]
    if len({term.name for term in every}) < len(every):
        raise ModelError("Two terms of this model would have the same name; rename a column.")
    check_keys(model, every)
    given = {term.name: given_prior(model, term, every) for term in every}

    def can_absorb(term: Term) -> bool:
        # A user's prior is on the coefficient as they wrote it, so centring must not move it.
        prior = given[term.name]
        return prior is None or (term.coding.baseline and prior.family != "constant")

    terms = [
        with_prior(term, given[term.name], latent)
        for parameter, own in coded.items()
        for term in standardise(own, rows, implied.get(parameter, False), can_absorb)
    ]
    return terms, latent


def _plain(effect: Effect, rows: Rows) -> Effect:
    product = (Variable(v.column) if v.column in rows.factors else v for v in effect.product)
    return Effect(tuple(dict.fromkeys(product)), effect.by)


def _thresholds(
    model: Model, levels: Factor, rows: Rows, row: Ints, y: Ints, latent: LatentScale, partial: bool
) -> tuple[Thresholds, Ints]:
    """The thresholds, and each answer's category within its own set."""
    by, size = model.thresholds_by, len(levels)
    row_set = rows.columns[by] if by else np.zeros(len(rows.weight), int)
    if model.family == "gaussian":
        none = np.empty((1, 0), int)
        return Thresholds(
            "none", np.zeros(2, int), np.empty(0), row_set, Prior("uniform"), None, none
        ), y
    order = np.arange(size)[None]
    if by:
        order = _item_levels(model, rows.factors[by], size, row_set[row], y, partial)
        place = np.zeros((len(order), size + 1), int)
        np.put_along_axis(place, order, np.arange(size)[None], axis=1)
        y = place[row_set[row], y]
    offsets = np.concatenate([[0], np.cumsum((order >= 0).sum(axis=1) - 1)])
    known = np.full(offsets[-1], np.nan)
    if model.thresholds != "free":
        at = positions(levels)
        known = (at[1:] + at[:-1]) / 2
        if model.thresholds == "pinned":
            known[1:-1] = np.nan
    prior = threshold_prior(model, latent, int(np.diff(offsets).max()) + 1)
    return Thresholds(model.thresholds, offsets, known, row_set, prior, by, order), y


def _item_levels(
    model: Model, items: Factor, size: int, item: Ints, y: Ints, partial: bool
) -> Ints:
    """Each item's categories: the declared scale, or else the span that it was seen to use.

    With partial votes an item has only the values that it gave: each unused one would need a
    threshold of its own, and those would pull its discrimination down.
    """
    low, high = np.full(len(items), size - 1), np.zeros(len(items), int)
    np.minimum.at(low, item, y)
    np.maximum.at(high, item, y)
    whole = (low >= high) | (model.levels is not None)
    low[whole], high[whole] = 0, size - 1
    reverse = np.zeros(len(items), bool)
    for name in map(tables.label, model.reverse):
        if name not in items.labels:
            raise ModelError(
                f"There is no item {name!r} to reverse; {suggestion(name, items.labels)}"
            )
        reverse[items.labels.index(name)] = True
    steps = np.arange(size)
    has = (low[:, None] <= steps) & (steps <= high[:, None])
    if partial:
        has = (low[:, None] == steps) | (steps == high[:, None])
        has[item, y] = True
    order = np.argsort(np.where(has, np.where(reverse[:, None], -steps, steps), size), axis=1)
    return np.where(steps < has.sum(axis=1, keepdims=True), order, -1)


def _notes(model: Model, entries: _Entries, rows: Rows) -> tuple[str, ...]:
    merged = len(entries.y) - len(rows.weight)
    if model.response.form == "counts" and merged and entries.columns:
        same = " and ".join(map(repr, entries.columns))
        return (f"{merged:,} rows of counts were added to an earlier row with the same {same}.",)
    return ()
