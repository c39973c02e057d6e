"""`ogive fit`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import Inputs, read_inputs, sampling
from ogive.cli.output import Output, check_out
from ogive.errors import ModelError
from ogive.fitting import checked_settings, fit_design
from ogive.models import description
from ogive.models.lowering import lower
from ogive.reading import read
from ogive.results.fit import Fit
from ogive.results.groups import chosen_factor


def run(options: Namespace) -> int:
    check_backend(options.backend)
    inputs = read_inputs(options)
    if options.mle:
        return _maximum_likelihood(options, inputs)
    # Everything that can be refused is checked before the sampling.
    design, new_rows = lower(inputs.model, inputs.table), options.predict and read(options.predict)
    factor = options.groups or options.group
    factor = factor and chosen_factor(design, factor)
    settings = checked_settings(warmup=None, **sampling(options))
    paths = inputs.paths + [options.predict] * bool(options.predict)
    check_out(options, paths, ["predictions"] * bool(options.predict), [""])
    fit = fit_design(inputs.model, design, options.backend, settings)
    output = Output([repr(fit)], facts(fit))
    output.add("summary", fit.summary())
    if factor:
        groups = fit.groups(factor)
        shown = groups.sort_values("rank").filter(regex="^(n|average|mu.*|sigma|rank|prior.*)$")
        output.add("groups", groups, "Ranked by the lower end of mu's 95% interval:", shown)
    if options.predict:
        output.add("predictions", fit.predict(new_rows), "Predictions:")
    if options.loo:
        output.text.append(repr(fit.loo()))
        output.data["loo"] = {
            key: getattr(fit.loo(), key) for key in ("elpd", "se", "p_loo", "high_k")
        }
    if not fit.converged:
        output.text.append(fit.status)
        output.tables = {
            name: table.assign(converged=False) for name, table in output.tables.items()
        }
    output.report_on(fit, factor)
    output.deliver(options, paths)
    return FINE if fit.converged else UNDECIDED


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

    if options.groups or options.predict or options.loo:
        raise ModelError("--groups, --predict and --loo need a posterior; leave out --mle.")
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
