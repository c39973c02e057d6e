"""The options --check and --prior-check of `ogive fit`."""

from argparse import Namespace

import pandas as pd

from ogive.cli.output import Output
from ogive.models.design import Design
from ogive.models.spec import Model
from ogive.results.bands import FITTED, sort_answers
from ogive.results.fit import Fit

# The tables that --check can add beside its own.
CHECK_TABLES = "check_tests", "check_bands"


def checks_asked_for(
    options: Namespace, model: Model, design: Design, table: pd.DataFrame, factor: str | None
) -> dict[str, str | None]:
    """Each check that is wanted, with its column. One that cannot be made is refused now."""
    asked: dict[str, str | None] = {}
    if options.check is not None:
        # With one factor, a plain check goes by it and by the other predictors too.
        asked["check"] = options.check or (factor if len(design.factors) > 1 else None)
    if options.prior_check is not None:
        asked["prior_check"] = options.prior_check or factor
    for name, column in asked.items():
        if column and (name, column) != ("check", FITTED):
            sort_answers(design, None, column, model, table)
    return asked


def add_checks(output: Output, fit: Fit, asked: dict[str, str | None]) -> None:
    for name, column in asked.items():
        check = fit.check(column, prior=name == "prior_check")
        output.text.append(repr(check))
        output.add(name, check.table)
        output.headings[name] = check.heading
        if not check.prior:
            output.data |= {"check_outcome": check.outcome, "check_misses": check.misses}
            output.tables |= {"check_tests": check.tests, "check_bands": check.bands}
            output.headings["check_tests"] = check.outcome
            output.headings["check_bands"] = "Each band's average answer, and the model's:"
