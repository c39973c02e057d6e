"""`ogive items`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.figures import write_figures
from ogive.cli.fit import facts
from ogive.cli.inputs import read_inputs, sampling
from ogive.cli.output import Output
from ogive.fitting import checked_settings, fit_design
from ogive.models.lowering import lower
from ogive.research.items import roles
from ogive.text import printable

_SHOWN = "^(n|total|rank_total|(discrimination|difficulty)(_sd|_rank)?|prior_decides)$"


def run(options: Namespace) -> int:
    check_backend(options.backend)
    options.item_response = bool(options.response)
    inputs = read_inputs(options)
    design = lower(inputs.model, inputs.table)
    roles(design)
    settings = checked_settings(warmup=None, **sampling(options))
    fit = fit_design(inputs.model, design, options.backend, settings)
    output = Output(["\n".join(map(printable, [fit.status, *fit.notes]))], facts(fit))
    items, persons = fit.items(), fit.persons()
    if not fit.converged:
        items, persons = items.assign(converged=False), persons.assign(converged=False)
    output.add("items", items, "Items:", items.filter(regex=_SHOWN))
    output.add("persons", persons, "Persons, highest first:", persons.sort_values("rank"))
    output.text += [fit.status] * (not fit.converged)
    output.deliver(options, inputs.paths)
    write_figures(options.out, {"item_curves": fit.item_curves}, inputs.paths)
    return FINE if fit.converged else UNDECIDED
