"""A user's `simulate`, which draws true values from the prior and then data from them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ogive._runtime.isolation import cause
from ogive.errors import ModelError
from ogive.own_samplers import seeded_call

Simulate = Callable[..., tuple[Mapping[str, Any], Any]]
_FORM = "a function of a random generator that returns (true values by name, data)"


def simulated_by(simulate: Simulate, rng: np.random.Generator) -> tuple[dict[str, Any], Any]:
    returned: Any = seeded_call(simulate, (), rng, "rng")
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise ModelError(f"`simulate` returned no pair; give {_FORM}.")
    truth, data = returned
    if not (isinstance(truth, Mapping) and truth):
        raise ModelError(f"`simulate` did not return a dict first; give {_FORM}.")
    return dict(truth), data


def check_simulate(simulate: Any, seed: int) -> None:
    """Try it here, where a mistake costs nothing."""
    if not callable(simulate):
        raise ModelError(f"Give `simulate` as {_FORM}.")
    try:
        truths = [simulated_by(simulate, np.random.default_rng([seed, at]))[0] for at in (0, 1)]
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"`simulate` failed ({cause(error)}); give {_FORM}.") from error
    if len({tuple((name, np.shape(x)) for name, x in truth.items()) for truth in truths}) > 1:
        raise ModelError("`simulate` must give the same variables and shapes each time.")
