"""`ogive fit`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.answers import add_answers, asked_for, refuse_without_posterior
from ogive.cli.checks import CHECK_TABLES, add_checks, checks_asked_for
from ogive.cli.inputs import nuts_options, read_inputs, sampling
from ogive.cli.output import Output, check_out, keeping
from ogive.cli.predict import add_predictions, mark_if_unconverged, read_new_rows
from ogive.fitting import checked_settings, fit_design
from ogive.likelihood import Mle, mle
from ogive.models import description
from ogive.models.lowering import lower
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor

_LOO_KEYS = "elpd", "se", "p_loo", "refitted", "high_k"


def run(options: Namespace) -> int:
    check_backend(options.backend)
    inputs = read_inputs(options)
    # Everything that can be refused is checked before the sampling.
    design = lower(inputs.model, inputs.table)
    shared = {"decimal": options.decimal, "encoding": options.encoding}
    new_rows = options.predict and read_new_rows(design, options.predict, **shared)
    factor = options.groups or options.group
    factor = factor and chosen_factor(design, factor)
    asked = asked_for(options, design, factor)
    paths = inputs.paths + [options.predict] * bool(options.predict)
    tables = [*asked, *["predictions"] * bool(options.predict)]
    tables += ["loo_calibration"] * options.loo_calibration

    def summarise(output: Output, found: Fit | Mle) -> None:
        output.add("summary", found.summary())
        add_answers(output, found, asked)
        if options.predict:
            add_predictions(output, found, new_rows, groups=options.group_effects)

    if options.mle:
        refuse_without_posterior(options)
        check_out(options, paths, tables, [])
        found = mle(inputs.model, inputs.table)
        notes = description.data_notes(found.design)
        output = Output(
            [repr(found)], {"loglik": found.loglik, "aic": float(found.aic), "notes": notes}
        )
        summarise(output, found)
        output.report_on(found)
        output.deliver(options, paths)
        return FINE
    checks = checks_asked_for(options, inputs.model, design, inputs.table, factor)
    settings = checked_settings(warmup=None, **sampling(options))
    check_out(options, paths, [*tables, *checks, *CHECK_TABLES * ("check" in checks)], [""])
    nuts = nuts_options(options)
    fit = fit_design(inputs.model, design, options.backend, settings, inputs.table, nuts)
    with keeping(options, {"": fit}):
        output = Output([repr(fit)], facts(fit))
        summarise(output, fit)
        add_checks(output, fit, checks)
        loo = fit.loo() if options.loo else None
        if loo:
            output.text.append(repr(loo))
            output.data["loo"] = {key: getattr(loo, key) for key in _LOO_KEYS}
        if options.loo_calibration:
            heading = "Held-out probabilities, and how often they came true:"
            output.add("loo_calibration", fit.loo_calibration(), heading)
        mark_if_unconverged(output, fit)
    output.report_on(fit, factor, loo)
    output.deliver(options, paths)
    return FINE if fit.converged and not (loo and loo.high_k) else UNDECIDED


def facts(fit: Fit) -> dict[str, object]:
    return {
        "model": fit.model.to_dict(),
        "backend": fit.backend,
        "seed": fit.seed,
        "converged": fit.converged,
        "problems": fit.convergence.problems,
        "levels": fit.design.levels.labels,
        "dropped": fit.design.source.dropped,
        "notes": fit.notes,
        "priors": fit.priors,
    }
