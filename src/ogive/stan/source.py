"""The Stan program of a Design. It depends on the link alone: all the rest goes in as data."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from ogive.models.design import Design

# What the program calls each parameter of the latent distribution.
PREDICTORS = {"location": "mu", "scale": "log_sigma", "alpha": "alpha", "beta": "beta"}


def program(design: Design) -> str:
    """A self-contained Stan program, to be run with `data(design)`."""
    return _render(design.link, design.parameters)


@cache
def _render(link: str, parameters: tuple[str, ...]) -> str:
    own = {"gaussian": [], "stable": ["thresholds", "stable"]}
    environment = Environment(
        loader=PackageLoader("ogive.stan", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("program.stan.jinja").render(
        link=link,
        ordinal=link != "gaussian",
        predictors=[PREDICTORS[parameter] for parameter in parameters],
        functions=["priors", "predictors", *own.get(link, ["thresholds", link, "intervals"])],
    )
