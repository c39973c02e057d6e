"""`ogive items`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.fit import facts
from ogive.cli.inputs import nuts_options, read_inputs, sampling
from ogive.cli.output import Output, check_out, keeping
from ogive.cli.predict import mark_if_unconverged
from ogive.fitting import checked_settings, fit_design
from ogive.models.lowering import lower
from ogive.quoting import printable
from ogive.results.items import roles
from ogive.text import in_order

_SHOWN = "^(n|total|rank_total|(discrimination|difficulty)(_sd|_rank)?|prior_decides)$"


def run(options: Namespace) -> int:
    check_backend(options.backend)
    options.item_response = bool(options.response or options.items)
    inputs = read_inputs(options)
    design = lower(inputs.model, inputs.table)
    roles(design)
    settings = checked_settings(warmup=None, **sampling(options))
    check_out(options, inputs.paths, ["items", "persons"], [""], ["item_curves"])
    fit = fit_design(inputs.model, design, options.backend, settings, None, nuts_options(options))
    with keeping(options, {"": fit}):
        output = Output(["\n".join(map(printable, [fit.status, *fit.notes]))], facts(fit))
        items, persons = fit.items(), fit.persons()
    output.fits, output.figures = {"": fit}, {"item_curves": fit.item_curves}
    output.add("items", items, "Items:", items.filter(regex=_SHOWN))
    output.add("persons", persons, "Persons, highest first:", in_order(persons))
    mark_if_unconverged(output, fit)
    output.deliver(options, inputs.paths)
    return FINE if fit.converged else UNDECIDED
