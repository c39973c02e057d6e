"""The models that each change one assumption of a given model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ogive.models.families import FAMILIES
from ogive.models.formula import Effect
from ogive.models.links import LINKS
from ogive.models.links.base import link_named
from ogive.models.spec import Model
from ogive.models.variables import Variable


def variants(model: Model) -> Iterator[tuple[str, Callable[[], Model]]]:
    """Each one's name, and a function that gives it or raises the reason why it cannot be."""
    effects = model.effects()
    in_scale = {_plain(effect): effect for effect in effects["scale"] if not effect.by}
    seen = set()
    for effect in effects["location"]:
        transforms = {variable.transform for variable in effect.product}
        if effect.by or not effect.product or transforms & {"offset", "s"}:
            continue
        own, plain, name = _written(effect), _plain(effect), ":".join(map(str, effect.product))
        if effect.specific:
            yield f"proportional {own}", partial(_edited, model, f"- cs({own}) + {own}", "cs")
        elif "ns" not in transforms:  # A spline's functions are several terms.
            free = own.replace("mo(", "C(", 1) if "mo" in transforms else own
            yield f"cs({free})", partial(_edited, model, f"- {own} + cs({free})", name)
        if plain in in_scale:
            scale = f"{model.scale} - {_written(in_scale[plain])} + 1"
            yield (
                f"equal scale by {_written(in_scale[plain])}",
                partial(replace, model, scale=scale),
            )
        elif plain not in seen:
            term = ":".join(map(_in_scale, effect.product))
            yield f"scale by {term}", partial(replace, model, scale=f"{model.scale} + {term}")
        seen.add(plain)
    for link in LINKS:
        if link != model.link and not link_named(link).shapes:
            yield f"{link} link", partial(replace, model, link=link, shape={})
    for name, family in FAMILIES.items():
        if family.discrete and name != model.family:
            yield f"{name} family", partial(replace, model, family=name)


def _edited(model: Model, change: str, gone: str) -> Model:
    """The priors of the term that is `gone` go with it."""
    priors = {key: x for key, x in model.priors.items() if gone not in (key, key.partition("(")[0])}
    return replace(model, formula=f"{model.formula} {change}", priors=priors)


def _written(effect: Effect) -> str:
    return ":".join(variable.written for variable in effect.product)


def _plain(effect: Effect) -> frozenset[str]:
    """The same for C(f) as for f, and for each function of a spline as for its column."""
    return frozenset(v.column if v.is_factor or v.size else str(v) for v in effect.product)


def _in_scale(variable: Variable) -> str:
    return Variable(variable.column).written if variable.size else variable.written
