"""`ogive fit`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.answers import add_answers, asked_for, refuse_without_posterior
from ogive.cli.inputs import Inputs, read_inputs, sampling
from ogive.cli.output import Output, check_out, keeping
from ogive.cli.predict import add_predictions, mark_if_unconverged, read_new_rows
from ogive.fitting import checked_settings, fit_design
from ogive.models import description
from ogive.models.lowering import lower
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor
from ogive.results.groups import latent_mean

_SHOWN = "^(n|average|{}(_sd|_lower|_upper|_s1.*)?|sigma|rank|prior.*)$"
_LOO_KEYS = "elpd", "se", "p_loo", "refitted", "high_k"


def run(options: Namespace) -> int:
    check_backend(options.backend)
    inputs = read_inputs(options)
    if options.mle:
        return _maximum_likelihood(options, inputs)
    # Everything that can be refused is checked before the sampling.
    design = lower(inputs.model, inputs.table)
    shared = {"decimal": options.decimal, "encoding": options.encoding}
    new_rows = options.predict and read_new_rows(design, options.predict, **shared)
    factor = options.groups or options.group
    factor = factor and chosen_factor(design, factor)
    asked = asked_for(options, design, factor)
    settings = checked_settings(warmup=None, **sampling(options))
    paths = inputs.paths + [options.predict] * bool(options.predict)
    check_out(options, paths, [*asked, *["predictions"] * bool(options.predict)], [""])
    fit = fit_design(inputs.model, design, options.backend, settings)
    with keeping(options, {"": fit}):
        output = Output([repr(fit)], facts(fit))
        output.add("summary", fit.summary())
        if factor:
            groups = fit.groups(factor)
            by = latent_mean(groups)
            shown = groups.sort_values("rank").filter(regex=_SHOWN.format(by))
            heading = f"Ranked by the lower end of {by}'s 95% interval:"
            output.add("groups", groups, heading, shown)
        add_answers(output, fit, asked, options.against)
        if options.predict:
            add_predictions(output, fit, new_rows)
        loo = fit.loo() if options.loo else None
        if loo:
            output.text.append(repr(loo))
            output.data["loo"] = {key: getattr(loo, key) for key in _LOO_KEYS}
        mark_if_unconverged(output, fit)
    output.report_on(fit, factor)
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


def _maximum_likelihood(options: Namespace, inputs: Inputs) -> int:
    from ogive.likelihood import mle

    refuse_without_posterior(options)
    check_out(options, inputs.paths, [], [])
    found = mle(inputs.model, inputs.table)
    notes = description.data_notes(found.design)
    output = Output(
        [repr(found)], {"loglik": found.loglik, "aic": float(found.aic), "notes": notes}
    )
    output.add("summary", found.summary())
    output.report_on(found)
    output.deliver(options, inputs.paths)
    return FINE
