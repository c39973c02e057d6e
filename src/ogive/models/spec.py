"""`Model`: what the user wrote, frozen and free of data."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, Field, dataclass, field, fields
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ogive import limits
from ogive.errors import ModelError, suggestion
from ogive.models.families import FAMILIES, Family
from ogive.models.formula import Effect, Response, parse_effects, parse_formula
from ogive.models.links import LINKS
from ogive.models.links.base import link_named
from ogive.models.prior import parse_prior
from ogive.models.structures import STRUCTURES
from ogive.models.variables import Variable

_RULES = ("free", *STRUCTURES, "pinned", "fixed")
_CHOICES = {"link": LINKS, "thresholds": _RULES, "family": tuple(FAMILIES)}
_ORDINAL_ONLY = {"link": "probit", "thresholds": "free", "thresholds_by": None, "levels": None}

Label = str | int | float


@dataclass(frozen=True)
class Model:
    """By default P(y <= k) = F((threshold_k - mu) / sigma), with formulas for mu and log sigma.

    Args:
        formula: "response ~ location". The response is a column, `counts(n1, n2, ...)` or
            `items(q1, q2, ...)`. The effects in `(1 + x | g)` are correlated, and with `||` not.
        scale: A formula for log sigma.
        link: F, such as "probit", "logit" or "stable". `ogive fit --help` lists them all.
        thresholds: "free", "equidistant", "symmetric", "pinned" (the outer two are known) or
            "fixed" (all are known).
        levels: The response's categories, lowest first, by code or by value label.
        missing: Values that mean "no answer", by code or by value label.
        weights: A column of frequencies.
        sampling_weights: A column of survey weights, on any scale.
        priors: Priors by class or by term, such as {"location": "normal(0, 2)"}.
        family: "cumulative", "sequential", "adjacent", or "gaussian" for y ~ normal(mu, sigma).
        thresholds_by: A column whose every level has its own thresholds.
        reverse: Levels of `thresholds_by` whose categories run the other way.
        shape: For the stable link, "1" or "0 + factor" for "alpha" and for "beta".
        baselines: The level that a factor's others are measured against, by column.
        item_levels: The categories of each level of `thresholds_by` that has a scale of its own.
    """

    formula: str
    _: KW_ONLY
    scale: str = "1"
    link: str = "probit"
    thresholds: str = "free"
    levels: Sequence[Label] | None = None
    missing: Sequence[Label] = ()
    weights: str | None = None
    sampling_weights: str | None = None
    priors: Mapping[str, str] = field(default_factory=dict, hash=False)
    family: str = "cumulative"
    thresholds_by: str | None = None
    reverse: Sequence[Label] = ()
    shape: Mapping[str, str] = field(default_factory=dict, hash=False)
    baselines: Mapping[str, Label] = field(default_factory=dict, hash=False)
    item_levels: Mapping[str, Sequence[Label]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, _checked(spec, getattr(self, spec.name)))
        for text in self.priors.values():
            parse_prior(text)
        self._check_steps()
        if self.family == "gaussian":
            for name, default in _ORDINAL_ONLY.items():
                are_scores = name == "levels" and self.response.form == "counts"
                if getattr(self, name) != default and not are_scores:
                    raise ModelError(f"The gaussian family has no `{name}`; remove it.")
        if set(self.shape) - set(link_named(self.link).shapes):
            raise ModelError("`shape` takes 'alpha' and 'beta', and needs link='stable'.")
        if self.thresholds_by and self.rule != "free":
            raise ModelError("`thresholds_by` needs thresholds='free'; remove one of them.")
        for name in "reverse", "item_levels":
            if getattr(self, name) and not self.thresholds_by:
                raise ModelError(f"`{name}` names levels of `thresholds_by`; give that column too.")
        if self.levels is not None and not 2 <= len(self.levels) <= limits.CATEGORIES:
            raise ModelError(f"Give `levels` from 2 to {limits.CATEGORIES:,} categories.")

    def _check_steps(self) -> None:
        """Refuse what the sequential and adjacent families, and cs(), cannot be combined with."""
        specific = [
            name for name, effects in self.effects().items() if any(e.specific for e in effects)
        ]
        family = FAMILIES[self.family]
        if set(specific) - {"location"} or (specific and not family.discrete):
            raise ModelError("cs() goes in the main formula of an ordinal model; remove it here.")
        if family.ordered and not specific:
            return
        what = "cs()" if family.ordered else f"The {self.family} family"
        if link_named(self.link).shapes:
            raise ModelError(f"{what} cannot have the {self.link} link; choose another link.")
        if self.rule != "free":
            raise ModelError(f"{what} cannot have {self.rule} thresholds; make them free.")
        if family.ordered and (self.thresholds_by or self.thresholds != "free"):
            raise ModelError(
                "In the cumulative family cs() needs one set of free thresholds, or they could "
                "cross; use family='sequential' or 'adjacent'."
            )

    @property
    def rule(self) -> str:
        """Which thresholds are known. Under a structure none is, as if they were free."""
        return "free" if self.thresholds in STRUCTURES else self.thresholds

    @property
    def response(self) -> Response:
        return parse_formula(self.formula)[0]

    @property
    def distribution(self) -> Family:
        """The family, with its link. A measurement has none, and goes by its family's name."""
        kind = FAMILIES[self.family]
        return kind(self.link if kind.discrete else self.family)

    def effects(self) -> dict[str, tuple[Effect, ...]]:
        """The parsed formula of each parameter of the latent distribution."""
        effects = {"location": parse_formula(self.formula)[1], "scale": parse_effects(self.scale)}
        shapes = link_named(self.link).shapes
        return effects | {name: parse_effects(self.shape.get(name, "1")) for name in shapes}

    def variables(self) -> list[Variable]:
        """Every use of a column as a predictor."""
        effects = [effect for effects in self.effects().values() for effect in effects]
        by = [Variable(self.thresholds_by, "C")] if self.thresholds_by else []
        return [variable for effect in effects for variable in effect.product + effect.by] + by

    def columns(self) -> list[str]:
        """The predictors' columns, each once."""
        return list(dict.fromkeys(name for one in self.variables() for name in one.columns))

    def to_dict(self) -> dict[str, Any]:
        """The keywords that differ from their defaults, as a model file would hold them."""
        plain = Model("y ~ 1")
        changed = {k: v for k, v in vars(self).items() if v != getattr(plain, k)}
        return {"formula": self.formula} | changed

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Model:
        """Read a model file, whose keys are this class's keywords."""
        try:
            keywords = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise ModelError(
                f"Cannot read the model file {str(path)!r} ({error}); it must be TOML in UTF-8."
            ) from None
        known = [spec.name for spec in fields(cls)]
        for key in keywords:
            if key not in known:
                raise ModelError(f"A model file has no key {key!r}; {suggestion(key, known)}")
        if "formula" not in keywords:
            raise ModelError(f'The model file {str(path)!r} needs a line like formula = "y ~ x".')
        return cls(**keywords)

    def __repr__(self) -> str:
        return f"Model({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"


def _checked(spec: Field, value: Any) -> Any:
    """A keyword's value, of the right type and no longer shared with the caller."""
    name = spec.name
    if value is None and name not in ("formula", *_CHOICES):
        return {} if spec.default is MISSING else spec.default
    if name in ("priors", "shape"):
        if isinstance(value, Mapping) and all(isinstance(v, str) for v in chain(*value.items())):
            return dict(value)
        raise ModelError(f"Give `{name}` as a table of names and texts, not {value!r}.")
    if name in ("baselines", "item_levels"):
        if not isinstance(value, Mapping):
            raise ModelError(f"Give `{name}` as a table by name, not {value!r}.")
        if name == "baselines":
            return {str(key): _labels(name, [level])[0] for key, level in value.items()}
        return {str(key): _labels("levels", levels) for key, levels in value.items()}
    if name in ("levels", "missing", "reverse"):
        return _labels(name, value)
    if not isinstance(value, str):
        raise ModelError(f"Give `{name}` as text, not {value!r}.")
    if (name, value) == ("family", "ordinal"):  # Model files and saved fits may call it so.
        return "cumulative"
    if name in _CHOICES and value not in _CHOICES[name]:
        raise ModelError(f"Unknown {name} {value!r}; {suggestion(value, _CHOICES[name])}")
    return value


def _labels(name: str, values: Any) -> tuple[Label, ...]:
    if isinstance(values, Label) and name != "levels":
        values = [values]
    # A set or a table has no order to take.
    if isinstance(values, Iterable) and not isinstance(values, str | set | Mapping):
        labels = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        if all(isinstance(label, Label) for label in labels):
            return labels
    raise ModelError(f"Give `{name}` as a list of texts or numbers, not {values!r}.")
