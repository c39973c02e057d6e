"""A Design as a short program for Stan, PyMC or NumPyro.

What the three share is decided here: names, data, and the parameters that NUTS moves in. Each
backend's templates then write the priors and the likelihood in its own way.
"""

from ogive.models.design import Design
from ogive.programs.observations import add_observations
from ogive.programs.parameters import add_parameters
from ogive.programs.predictors import add_predictors
from ogive.programs.program import Program
from ogive.programs.syntax import SYNTAX
from ogive.programs.units import add_user_units


def program(design: Design, language: str) -> Program:
    """Its text depends on the model's structure and priors, and not on the answers."""
    draft = Program(design, SYNTAX[language])
    add_parameters(draft)
    rows = add_observations(draft)
    add_predictors(draft, rows)
    add_user_units(draft)
    return draft
