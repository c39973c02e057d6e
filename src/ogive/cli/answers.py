"""The options --contrasts, --effects and --check of `ogive fit`."""

from argparse import Namespace

from ogive.cli.output import Output
from ogive.errors import ModelError
from ogive.models.design import Design
from ogive.models.table import position_of
from ogive.results.effects import reported_predictors
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor

_NEED_A_POSTERIOR = (
    *("groups", "predict", "loo"),
    *("contrasts", "against", "effects", "check", "prior_check"),
)


def asked_for(options: Namespace, design: Design, factor: str | None) -> dict[str, str | None]:
    """Each answer that is wanted, with its factor. What cannot be given is refused now."""
    asked: dict[str, str | None] = {}
    if options.contrasts is not None or options.against is not None:
        asked["contrasts"] = own = chosen_factor(design, options.contrasts or factor)
        if options.against is not None:
            position_of(design.factors[own], options.against, own)
    if options.effects:
        reported_predictors(design)
        asked["effects"] = None
    for name in "check", "prior_check":
        if (named := getattr(options, name)) is not None:
            asked[name] = chosen_factor(design, named) if named else factor
    return asked


def add_answers(
    output: Output, fit: Fit, asked: dict[str, str | None], against: str | None
) -> None:
    if "contrasts" in asked:
        heading = "Each level less another, and the probability that it is the higher:"
        output.add("contrasts", fit.contrasts(asked["contrasts"], against), heading)
    if "effects" in asked:
        heading = "Average effects on each category's probability and on the expected rating:"
        output.add("effects", fit.effects(), heading)
    for name in "check", "prior_check":
        if name in asked:
            check = fit.check(asked[name], prior=name == "prior_check")
            output.add(name, check.table, check.heading)


def refuse_without_posterior(options: Namespace) -> None:
    for name in _NEED_A_POSTERIOR:
        if getattr(options, name) not in (None, False):
            raise ModelError(f"--{name.replace('_', '-')} needs a posterior; leave out --mle.")
