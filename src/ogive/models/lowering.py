"""`lower`: bind a Model to a table. Every backend starts from the Design that this returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, listing, suggestion
from ogive.models import table as tables
from ogive.models.categories import Categories
from ogive.models.coding import Factor, sorted_distinct
from ogive.models.defaults import (
    LatentScale,
    check_keys,
    correlations,
    given_prior,
    has_first_normal,
    threshold_prior,
    with_prior,
)
from ogive.models.design import Design, Source, Term, Thresholds, collapse
from ogive.models.formula import Effect
from ogive.models.identify import check_identified, check_proper
from ogive.models.items import check_keyed, partial_votes, person_factor
from ogive.models.named import for_two_categories
from ogive.models.parameters import STEP
from ogive.models.predictors import Predictor, read_predictor, with_baseline
from ogive.models.prior import Prior
from ogive.models.response import Answers, read_answers
from ogive.models.spec import Model
from ogive.models.terms.building import Rows, code_factors, standardise, without_unused_levels
from ogive.models.terms.specific import as_nominal, code_steps
from ogive.models.threshold_sets import set_categories
from ogive.models.variables import Variable
from ogive.models.weights import frequencies, kish_weights, refuse_weighted, sampling_weights


@dataclass(frozen=True, eq=False)
class _Entries:
    """The usable answers, each with the distinct row that holds its predictors."""

    rows: Rows
    row: Ints
    y: Ints | Floats
    count: Floats
    position: Ints
    dropped: dict[str, int]
    notes: list[str]
    answers: Floats | None  # With sampling weights, `count` without them.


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
    scale = _latent_scale(model, answers.levels, entries.y, entries.count)
    thresholds, y = _thresholds(model, answers.levels, entries, bool(partial))
    terms, latent = _terms(model, entries.rows, scale, answers.levels, thresholds)
    if (rows := without_unused_levels(entries.rows, terms)) is not entries.rows:
        entries = replace(entries, rows=rows)
        thresholds, y = _thresholds(model, answers.levels, entries, bool(partial))
        terms, latent = _terms(model, rows, scale, answers.levels, thresholds)
    if model.distribution.discrete:
        thresholds = replace(thresholds, prior=threshold_prior(model, latent, thresholds))
    cells, cell = collapse(entries.row, y, entries.count)
    # ogive.read says which lines it left out. Anyone else's `attrs` may hold anything.
    read = table.attrs.get("notes")
    notes = (*map(str, read if isinstance(read, list) else ()), *entries.notes)
    notes += _shorter_scales(thresholds, rows)
    digests = tables.Digests(table, rows.columns)
    origin = entries.position, cell, entries.count, entries.dropped, notes, digests
    design = Design(
        family=model.distribution,
        terms=tuple(term for term in terms if term.prior.family != "constant"),
        constants=tuple(term for term in terms if term.prior.family == "constant"),
        thresholds=thresholds,
        cells=cells,
        unit=latent.unit,
        levels=answers.levels,
        factors=rows.factors,
        columns=dict(rows.columns),
        source=Source(*origin, tuple(map(str, answers.names)), entries.answers),
        correlations=correlations(model, terms),
        weighted=entries.answers is not None,
    )
    if design.size == 0:
        raise ModelError("Every parameter of this model is constant; free at least one.")
    if person_factor(design):  # A weight would count as further answers of that one person.
        refuse_weighted(design, "Item response")
    check_identified(design)
    check_keyed(design)
    check_proper(design)
    return design


def _entries(model: Model, table: pd.DataFrame, answers: Answers) -> _Entries:
    wide = model.response.form == "items"
    y, count = answers.y, answers.count
    position: Ints = np.arange(y.size).reshape(y.shape)
    if wide:
        y, count, position = (array.reshape(-1, 1) for array in (y, count, position))
        empty = {"items": np.isnan(y[:, 0])}
    else:
        empty = dict(zip(answers.names, (np.isnan(y) | np.isnan(count)).T, strict=True))
    repeats = len(answers.names) if wide else 1
    if model.weights:
        weights = np.repeat(frequencies(tables.column(table, model.weights)), repeats)
        empty[model.weights], count = np.isnan(weights), count * weights[:, None]
    survey = np.ones(0)
    if model.sampling_weights:
        survey = np.repeat(sampling_weights(tables.column(table, model.sampling_weights)), repeats)
        empty[model.sampling_weights], count = np.isnan(survey), count * (survey > 0)[:, None]

    predictors = _predictors(model, table, answers, position[:, 0])
    empty |= {name: predictor.empty for name, predictor in predictors.items()}
    kept, dropped = np.ones(len(y), bool), {}
    for name, gaps in empty.items():
        if lost := int(np.count_nonzero(gaps & kept)):
            dropped[name] = lost
            kept &= ~gaps
    for name, baseline in model.baselines.items():
        if name not in predictors:
            raise ModelError(
                f"`baselines` names {name!r}, which the model lacks; {suggestion(name, predictors)}"
            )
        with_baseline(predictors[name], name, baseline, kept & count.any(axis=1))
    columns = {name: predictor.values for name, predictor in predictors.items()}
    factors = {name: p.factor for name, p in predictors.items() if p.factor is not None}
    if dropped:
        y, count, position = y[kept], count[kept], position[kept]
        columns = {name: values[kept] for name, values in columns.items()}
    if not count.any():
        gone = " or ".join(map(repr, dropped))
        why = f" once rows with an empty {gone} are dropped" if dropped else ""
        raise DataError(f"The data has no ratings{why}; check the columns that the model names.")
    notes = [note for predictor in predictors.values() for note in predictor.notes]
    matched = answers.matched.union(*(predictor.matched for predictor in predictors.values()))
    if unmatched := [value for value in model.missing if tables.key(value) not in matched]:
        notes.append(f"In `missing`, {listing(unmatched)} matched nothing.")

    key, first = sorted_distinct([*columns.values()] or [np.zeros(len(y), int)])
    if model.response.form == "counts" and columns and (merged := len(y) - len(first)):
        same = " and ".join(map(repr, columns))
        notes.append(
            f"{merged:,} rows of counts were added to an earlier row with the same {same}."
        )
    used = count > 0
    row, count = np.broadcast_to(key[:, None], used.shape)[used], count[used]
    unweighted = count if model.sampling_weights else None
    if model.sampling_weights:
        count = count * kish_weights(np.broadcast_to(survey[kept, None], used.shape)[used], count)
    columns = {name: values[first] for name, values in columns.items()}
    rows = Rows(columns, factors, np.bincount(row, count, len(first)))
    y = y[used].astype(np.int64) if model.distribution.discrete else y[used]
    return _Entries(rows, row, y, count, position[used], dropped, notes, unweighted)


def _predictors(
    model: Model, table: pd.DataFrame, answers: Answers, position: Ints
) -> dict[str, Predictor]:
    """Each predictor, with a value for each entry. A wide table has an entry for each item."""
    wide, variables, predictors = model.response.form == "items", model.variables(), {}
    repeats = len(answers.names) if wide else 1
    for name in model.columns():
        if name in answers.names:
            raise ModelError(f"Column {name!r} is the response; remove it from the predictors.")
        if wide and name == "item":
            predictors[name] = Predictor(position % repeats, Factor(tuple(answers.names)))
            continue
        if wide and name == "person" and name not in table:
            level, persons = tables.factor(pd.Series(table.index.to_flat_index()))
            if len(persons) < len(table):
                level, persons = tables.factor(pd.Series(np.arange(1, len(table) + 1)))
            predictor = Predictor(level, persons)
        else:
            uses = [variable for variable in variables if name in variable.columns]
            predictor = read_predictor(tables.column(table, name), uses, model)
        if wide:
            predictor.values = np.repeat(predictor.values, repeats)
        predictors[name] = predictor
    return predictors


def _latent_scale(model: Model, levels: Categories, y: Floats, count: Floats) -> LatentScale:
    if not model.distribution.discrete:
        y, at = np.unique(y, return_inverse=True)  # The order of the rows would change rounding.
        count = np.bincount(at, count)
        mean = float(np.average(y, weights=count))
        sd = float(np.average((y - mean) ** 2, weights=count)) ** 0.5
        if np.ptp(y) == 0:
            raise DataError(
                "Every response is the same, so sigma would be 0; use an ordinal model."
            )
        return LatentScale(sd, mean, 2.5 * sd)
    if model.rule == "free":
        return LatentScale()
    at = levels.positions
    width = float(len(at) * (at[1] - at[0]))
    return LatentScale(0.3 * width, float(at.mean()), width)


def _terms(
    model: Model, rows: Rows, latent: LatentScale, levels: Categories, thresholds: Thresholds
) -> tuple[list[Term], LatentScale]:
    link = model.distribution.link
    free = model.distribution.discrete and model.rule == "free"
    coded: dict[str, list[Term]] = {}
    implied = {"location": free}
    for parameter, effects in model.effects().items():
        # The same column may be written g in one effect and C(g) in another.
        effects = tuple(dict.fromkeys(_plain(effect) for effect in effects))
        specific = [effect for effect in effects if effect.specific]
        effects = tuple(effect for effect in effects if not effect.specific)
        has_intercept = implied.get(parameter, False)
        built = coded[parameter] = code_factors(parameter, effects, rows, has_intercept, specific)
        if specific:
            coded |= code_steps(specific, effects, rows, levels, thresholds)
        if parameter == "location":
            priors = [given_prior(model, term, built) for term in built if term.coding.grouped]
            known = [prior.loc for prior in priors if prior and prior.family == "constant"]
            implied["scale"] = free and not known
            if free and known and known[0] > 0:
                latent = replace(latent, unit=known[0], trait=model.thresholds_by is not None)
        if parameter in link.shapes and (len(built) != 1 or not built[0].coding.baseline):
            raise ModelError(f"Give the shape {parameter!r} as '1' or as '0 + factor'.")
    every = [term for built in coded.values() for term in built]
    names = [unknown.name for term in every for unknown in term.unknowns]
    if len(set(names)) < len(names):
        raise ModelError("Two terms of this model would have the same name; rename a column.")
    check_keys(model, every)
    given = {term.name: given_prior(model, term, every) for term in every}

    def can_absorb(term: Term) -> bool:
        # A user's prior is on the coefficient as they wrote it, so centring must not move it.
        prior = given[term.name]
        return prior is None or (term.coding.baseline and prior.family != "constant")

    # The textbook's intercept has its prior where the predictors are 0.
    implied["location"] = free and not has_first_normal(model)
    terms: list[Term] = []
    for parameter, built in coded.items():
        is_step = parameter.startswith(STEP)
        # Under a structure, one threshold cannot take up a difference alone.
        has_intercept = not thresholds.structure if is_step else implied.get(parameter, False)
        scaled = standardise(built, rows, has_intercept, can_absorb)
        if is_step and model.distribution.ordered:
            terms.append(as_nominal(scaled))
        else:
            terms += [with_prior(term, given[term.name], latent, link) for term in scaled]
    return terms, latent


def _plain(effect: Effect) -> Effect:
    product = (Variable(v.column) if v.transform in ("C", "I") else v for v in effect.product)
    return replace(effect, product=tuple(dict.fromkeys(product)))


def _thresholds(
    model: Model, levels: Categories, entries: _Entries, partial: bool
) -> tuple[Thresholds, Ints]:
    """The thresholds, with no prior yet, and each answer's category within its own set."""
    by, size, rows, y = model.thresholds_by, len(levels), entries.rows, entries.y
    row_set = rows.columns[by] if by else np.zeros(len(rows.weight), int)
    if not model.distribution.discrete:
        offsets, order = np.zeros(2, int), np.empty((1, 0), int)
        return Thresholds("none", offsets, np.empty(0), row_set, Prior("uniform"), None, order), y
    order = np.arange(size)[None]
    if by:
        items, sets = rows.factors[by], row_set[entries.row]
        counts = np.bincount(sets * size + y, entries.count, len(items) * size).reshape(-1, size)
        order = set_categories(model, levels, items, counts, partial)
        place = np.zeros((len(order), size + 1), int)
        np.put_along_axis(place, order, np.arange(size)[None], axis=1)
        y = place[sets, y]
    offsets = np.concatenate([[0], np.cumsum((order >= 0).sum(axis=1) - 1)])
    known = np.full(offsets[-1], np.nan)
    if model.rule != "free":
        at = levels.positions
        known = (at[1:] + at[:-1]) / 2
        if model.thresholds == "pinned":
            known[1:-1] = np.nan
    structure = "" if model.thresholds == model.rule else model.thresholds
    return Thresholds(
        model.rule, offsets, known, row_set, Prior("uniform"), by, order, structure
    ), y


def _shorter_scales(thresholds: Thresholds, rows: Rows) -> tuple[str, ...]:
    sizes = thresholds.categories
    if not thresholds.by or sizes.min() == sizes.max():
        return ()
    shorter = np.array(rows.factors[thresholds.by].labels)[sizes < sizes.max()]
    return (
        f"{listing(shorter, 5)} have a shorter scale than the other items; `levels` gives all "
        "the same one, and `item_levels` each its own.",
    )
