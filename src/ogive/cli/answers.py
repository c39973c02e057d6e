"""The options of `ogive fit` that ask for summaries: groups, contrasts, effects and the like."""

from argparse import Namespace
from typing import Any

from ogive.cli.output import Output
from ogive.errors import ModelError, check_whole
from ogive.models import heuristics
from ogive.models.design import Design
from ogive.models.table import position_of
from ogive.results.effects import check_predictor, numeric_predictors, reported_predictors
from ogive.results.grid import Question, chosen_factor
from ogive.results.latent import Posterior
from ogive.results.summaries import Summaries
from ogive.text import in_order

Asked = dict[str, dict[str, Any]]  # The keywords for each of a fit's methods.

_HEADINGS = {
    "groups": "Ranked by the expected rating, with 95% intervals:",
    "contrasts": "Each level less another, and the probability that it is the higher:",
    "effects": "Average effects on each category's probability and on the expected rating:",
    "slopes": "Average slopes in mu:",
    "conditional": "Average predictions at each value, with 95% intervals:",
}
_SHOWN_OF_GROUPS = "^(n|average|mu(_s1.*)?|sigma|(expected|rank)(_lower|_upper)?|p_top.*|prior.*)$"


def asked_for(options: Namespace, design: Design, factor: str | None) -> Asked:
    """Each summary that is wanted. What cannot be given is refused now, before the sampling."""
    asked: Asked = {}
    by, groups = options.by or [], options.group_effects
    averaged = {"by": by, "groups": groups}
    question = Question(Posterior(design, heuristics.start(design)[None]), by, groups)
    if options.top is not None:
        check_whole("--top", options.top, 1)
        factor = chosen_factor(design, factor)
    if factor:
        asked["groups"] = {"factor": factor, "groups": groups, "top": options.top}
    if options.contrasts is not None or options.against is not None:
        compared = question.compared_factor(options.contrasts or (None if factor in by else factor))
        if options.against is not None:
            position_of(design.factors[compared], options.against, compared)
        asked["contrasts"] = {"factor": compared, "against": options.against, **averaged}
    if options.effects:
        reported_predictors(design, by)
        asked["effects"] = averaged
    if options.slopes:
        numeric_predictors(design, by)
        asked["slopes"] = {"by": by}
    if options.conditional:
        check_predictor(question, options.conditional)
        asked["conditional"] = {"predictor": options.conditional, **averaged}
    if by and not asked.keys() - {"groups"}:
        raise ModelError("--by needs --contrasts, --effects, --slopes or --conditional; add one.")
    return asked


def add_answers(output: Output, fit: Summaries, asked: Asked) -> None:
    for name, keywords in asked.items():
        table = shown = getattr(fit, name)(**keywords)
        if name == "groups":
            shown = in_order(table).filter(regex=_SHOWN_OF_GROUPS)
        elif name == "conditional":
            shown = table.filter(regex="^expected|^(?!.*_(lower|upper)$)")
        output.add(name, table, _HEADINGS[name], shown)


def refuse_without_posterior(options: Namespace) -> None:
    for name in "loo", "loo_calibration", "check", "prior_check":
        if getattr(options, name) not in (None, False):
            raise ModelError(f"--{name.replace('_', '-')} needs a posterior; leave out --mle.")
