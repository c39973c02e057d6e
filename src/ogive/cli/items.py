"""`ogive items`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.figures import write_figures
from ogive.cli.fit import facts
from ogive.cli.inputs import read_inputs, sampling
from ogive.cli.output import Output, check_out
from ogive.cli.predict import mark_if_unconverged
from ogive.fitting import checked_settings, fit_design
from ogive.models.lowering import lower
from ogive.research.items import roles
from ogive.text import printable

_SHOWN = "^(n|total|rank_total|(discrimination|difficulty)(_sd|_rank)?|prior_decides)$"


def run(options: Namespace) -> int:
    check_backend(options.backend)
    options.item_response = bool(options.response or options.items)
    inputs = read_inputs(options)
    design = lower(inputs.model, inputs.table)
    roles(design)
    settings = checked_settings(warmup=None, **sampling(options))
    check_out(options, inputs.paths, ["items", "persons"], [""])
    fit = fit_design(inputs.model, design, options.backend, settings)
    output = Output(
        ["\n".join(map(printable, [fit.status, *fit.notes]))], facts(fit), fits={"": fit}
    )
    items, persons = fit.items(), fit.persons()
    output.add("items", items, "Items:", items.filter(regex=_SHOWN))
    output.add("persons", persons, "Persons, highest first:", persons.sort_values("rank"))
    mark_if_unconverged(output, fit)
    output.deliver(options, inputs.paths)
    write_figures(options.out, {"item_curves": fit.item_curves}, inputs.paths)
    return FINE if fit.converged else UNDECIDED
