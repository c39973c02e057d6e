"""`simulate`: a table of made-up answers, from given parameters or from the prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.errors import ModelError, check_whole, listing, suggestion
from ogive.models import reference
from ogive.models.answering import with_answers
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.outputs import from_user, named, outputs, to_user
from ogive.models.reference import draw_prior
from ogive.models.spec import Model
from ogive.models.table import as_table, column_name, has


def simulate(
    model: Model, data: Any, parameters: Mapping[str, Any] | None = None, *, seed: int | None = None
) -> pd.DataFrame:
    """A copy of `data` with new answers.

    Args:
        model: What to simulate from.
        data: The predictors. Count columns give each row's total. A single response column may
            be absent or empty if the model declares its `levels` or is Gaussian.
        parameters: Values under the names in `fit.idata.posterior`, in the user's units. Group
            effects that are left out are drawn from their SD. None draws all from the prior.
        seed: Decides the result.

    Returns:
        The table. `attrs["parameters"]` holds the values that were used.
    """
    if seed is not None:
        check_whole("seed", seed, 0)
    rng, table = np.random.default_rng(seed), as_table(data).copy()
    response = model.response.spans[0][0]
    response = column_name(table, response) if has(table, response) else response
    unanswered = response not in table or table[response].isna().all(axis=None)
    if model.response.form == "column" and unanswered:
        if model.levels is None and model.distribution.discrete:
            raise ModelError(
                f"The data has no answers in {response!r}; give the model its `levels`."
            )
        table[response] = np.resize(np.array(model.levels or (-1.0, 1.0), object), len(table))
    design = lower(model, table)
    counts = design.source.count if design.source.answers is None else design.source.answers
    values = (
        draw_prior(design, 1, rng)[0] if parameters is None else _given(design, parameters, rng)
    )
    given = reference.conditions(design, values, design.cells.row[design.source.cell])
    answers = design.family.draw(given, counts.astype(np.int64), rng)
    result = with_answers(model, design, table, *answers)
    used = named(design, to_user(design, values))
    result.attrs["parameters"] = {name: value.tolist() for name, value in used.items()}
    return result


def _given(design: Design, parameters: Mapping[str, Any], rng: np.random.Generator) -> Floats:
    if not isinstance(parameters, Mapping):
        raise ModelError("Give `parameters` as a dict of names and values.")
    user, known = np.zeros(design.size + 1), {output.name: output for output in outputs(design)}
    numbers = {}
    for name, value in parameters.items():
        if name not in known:
            raise ModelError(f"The model has no parameter {name!r}; {suggestion(name, known)}")
        user[known[name].positions] = numbers[name] = known[name].in_order(value)
    fixed = design.thresholds.known
    given = numbers.get("thresholds", fixed)
    whole = design.thresholds.complete(given[design.thresholds.estimated])
    if "thresholds" in numbers and not np.allclose(given, whole):
        shown = ", ".join("any" if np.isnan(cut) else f"{cut:g}" for cut in fixed)
        shown = design.thresholds.structure or shown
        raise ModelError(f"This model's thresholds are {shown}; give those, or make them free.")
    drawn = [term for term in design.group_terms if term.name not in parameters]
    names = {term.name for term in drawn}
    if partly := design.with_correlated(names) - names:
        raise ModelError(
            f"Give all of a group's correlated effects or none, not just {listing(partly)}."
        )
    needed = {name for name, output in known.items() if output.positions.max() >= 0}
    if lacking := needed - set(parameters) - names:
        raise ModelError(f"Give `parameters` values for {listing(sorted(lacking))} too.")
    with np.errstate(all="ignore"):
        values = from_user(design, user[:-1])
        by_name = design.split(values)
        for name, effects in design.new_effects(by_name, {t: t.size for t in drawn}, rng).items():
            by_name[name][:] = effects
        if not np.isfinite(reference.log_prior(design, values)):
            raise ModelError("Keep the `parameters` within their priors, with thresholds in order.")
    return values
