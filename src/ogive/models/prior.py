"""Priors: the text that users write, and the numbers that backends read."""

import math
import re
from dataclasses import dataclass, replace

from ogive.errors import ModelError, suggestion

_ARGUMENTS = {
    "normal": ("loc", "scale"),
    "student_t": ("df", "loc", "scale"),
    "cauchy": ("loc", "scale"),
    "half_normal": ("scale",),
    "half_student_t": ("df", "scale"),
    "half_cauchy": ("scale",),
    "uniform": ("lower", "upper"),
    "precision_gamma": ("shape", "rate"),
    "dirichlet": ("shape",),
    "logistic_normal": ("shape", "loc", "scale"),
    "first_normal": ("loc", "scale"),
    "lkj": ("shape",),
    "constant": ("loc",),
}
_POSITIVE = ("scale", "df", "shape", "rate")
_CALL = re.compile(r"([A-Za-z_-]+) *(?:\(([^()]*)\))?")


@dataclass(frozen=True)
class Prior:
    """A distribution, truncated to (lower, upper). Each family reads only its own fields.

    normal: loc, scale. student_t: df, loc, scale. uniform: the bounds. dirichlet, lkj: shape.
    precision_gamma: 1 / value^2 ~ Gamma(shape, rate). constant: loc.
    logistic_normal: shape is the SD of the log gaps between thresholds; loc and scale are those of
    the outer two thresholds, and the scale is infinite where none is stated.
    first_normal: loc and scale are those of the first threshold, and the gaps are flat.
    """

    family: str
    loc: float = 0.0
    scale: float = 1.0
    df: float = 1.0
    shape: float = 1.0
    rate: float = 1.0
    lower: float = -math.inf
    upper: float = math.inf
    # The coefficient is log sigma, but the distribution and its bounds are those of sigma.
    of_sigma: bool = False

    @property
    def support(self) -> tuple[float, float]:
        """The bounds of the coefficient itself."""
        if self.of_sigma:
            return math.log(self.lower) if self.lower > 0 else -math.inf, math.log(self.upper)
        return self.lower, self.upper

    def times(self, factor: float) -> Prior:
        """The prior of the value multiplied by a positive factor."""
        return replace(
            self,
            loc=self.loc * factor,
            scale=self.scale * factor,
            rate=self.rate * factor**2,
            lower=self.lower * factor,
            upper=self.upper * factor,
        )

    def __str__(self) -> str:
        name = "cauchy" if self.family == "student_t" and self.df == 1 else self.family
        if f"half_{name}" in _ARGUMENTS and (self.loc, self.lower, self.upper) == (0, 0, math.inf):
            name = f"half_{name}"
        values = [getattr(self, field) for field in _ARGUMENTS[name]]
        if name == "logistic_normal" and self.scale == math.inf:
            values = [self.shape]
        if math.inf in values:
            return name
        text = f"{name}({', '.join(f'{value:.4g}' for value in values)})"
        if f"half_{name}" in _ARGUMENTS and self.lower > -math.inf:
            text += f" within ({self.lower:.4g}, {self.upper:.4g})"
        return text


def parse_prior(text: str) -> Prior:
    """Read a prior such as "normal(0, 2)"."""
    call = _CALL.fullmatch(text.strip()) if isinstance(text, str) else None
    if call is None:
        raise ModelError(f"Cannot read the prior {text!r}; write it like 'normal(0, 2)'.")
    name = call[1].lower().replace("-", "_")
    if name not in _ARGUMENTS:
        raise ModelError(f"Unknown prior {name!r}; {suggestion(name, _ARGUMENTS)}")
    if name == "uniform" and not call[2]:
        return Prior("uniform")
    fields, numbers = _ARGUMENTS[name], (call[2] or "").split(",")
    if name == "logistic_normal" and len(numbers) == 1:
        fields = ("shape",)
    usage = f"{name}({', '.join(fields)})"
    try:
        values = dict(zip(fields, map(float, numbers), strict=True))
    except ValueError:
        raise ModelError(f"The prior {text!r} needs numbers in the form {usage}.") from None
    for field, value in values.items():
        if not abs(value) < 1e100 or (field in _POSITIVE and value < 1e-100):
            kind = "positive" if field in _POSITIVE else "finite"
            raise ModelError(f"In the prior {text!r}, give {usage} a {kind} {field}.")
    if name == "uniform" and values["lower"] >= values["upper"]:
        raise ModelError(f"In the prior {text!r}, put the lower bound below the upper one.")
    if name.startswith("half_") or name == "precision_gamma":
        values["lower"] = 0.0
    if name == "logistic_normal":
        values.setdefault("scale", math.inf)
    family = name.removeprefix("half_").replace("cauchy", "student_t")
    return Prior(family, of_sigma=False, **values)
