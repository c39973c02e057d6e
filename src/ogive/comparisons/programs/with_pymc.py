"""A `pymc.Model`, in its unconstrained coordinates."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor

from ogive._runtime.process_state import ignoring_warnings
from ogive.arrays import Floats
from ogive.comparisons.programs.base import Foreign
from ogive.errors import ModelError


@contextmanager
def opened(model: Any, data: Any) -> Iterator[Foreign]:
    if data is not None:
        raise ModelError("A PyMC model holds its own data; leave `program_data` out.")
    if model.discrete_value_vars:
        raise ModelError("The PyMC model has a discrete parameter; is its response `observed`?")
    with ignoring_warnings(), pytensor.config.change_flags(cxx=""):
        # Interpreted, since a few hundred points do not pay for compiling.
        mode, wanted = pytensor.compile.Mode("py", "merge"), model.free_RVs + model.deterministics
        logp: Any = sum(term.sum() for term in model.logp(sum=False))
        density, values = (
            pytensor.function(model.value_vars, outputs, mode, on_unused_input="ignore")
            for outputs in (logp, model.replace_rvs_by_values(wanted))
        )
        initial = model.initial_point(random_seed=0)
        parts = [initial[variable.name] for variable in model.value_vars]
        ends = np.cumsum([part.size for part in parts])[:-1]

        def arguments(point: Floats) -> list[Floats]:
            pieces = zip(np.split(point, ends), parts, strict=True)
            return [x.reshape(part.shape).astype(part.dtype) for x, part in pieces]

        def variables(points: Floats) -> dict[str, Floats]:
            by_variable = zip(*(values(*arguments(point)) for point in points), strict=True)
            return {one.name: np.array(x) for one, x in zip(wanted, by_variable, strict=True)}

        start = np.concatenate(parts, axis=None, dtype=float)
        yield Foreign(start, lambda u: np.array([density(*arguments(x)) for x in u]), variables)
