"""The formula language. A formula is data: it is parsed here and never evaluated as Python."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NoReturn

import numpy as np

from ogive import limits
from ogive.arrays import Floats
from ogive.errors import ModelError, suggestion
from ogive.models.arithmetic import FUNCTIONS, NAME, QUOTED

SLOPES: dict[str, Callable[[Floats], Floats]] = {
    "": np.ones_like,
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "exp": np.exp,
    "abs": np.sign,
}
_TOKEN = re.compile(rf"{QUOTED}|{NAME}|\d+|\|\||\*\*|\S")


@dataclass(frozen=True)
class Variable:
    """A column, perhaps transformed. The transform "C" makes it a factor, and "I" a number."""

    column: str
    transform: str = ""
    power: int = 1

    def __str__(self) -> str:
        if self.power > 1:
            return f"{self.column}^{self.power}"
        return (
            self.column if self.transform in ("", "C", "I") else f"{self.transform}({self.column})"
        )


Product = tuple[Variable, ...]  # An interaction. The empty product is the intercept.


@dataclass(frozen=True)
class Effect:
    """One term of a formula: a product, with pooled effects for each group if there is `by`."""

    product: Product
    by: Product = ()

    @property
    def key(self) -> tuple[frozenset[Variable], frozenset[Variable]]:
        return frozenset(self.product), frozenset(self.by)


INTERCEPT = Effect(())


@dataclass(frozen=True)
class Response:
    """One column of answers, or `counts(...)` or `items(...)` over inclusive column spans."""

    form: str
    spans: tuple[tuple[str, str], ...]


def quote(column: str) -> str:
    """A column's name as a formula must spell it."""
    return column if re.fullmatch(NAME, column) else "`" + column.replace("`", "``") + "`"


@lru_cache(maxsize=128)
def parse_formula(text: str) -> tuple[Response, tuple[Effect, ...]]:
    """Read "response ~ effects"."""
    parser = _Parser(text)
    response = parser.response()
    parser.expect("~")
    return response, parser.to_end()


@lru_cache(maxsize=128)
def parse_effects(text: str) -> tuple[Effect, ...]:
    """Read a right-hand side, with or without its "~"."""
    parser = _Parser(text)
    parser.take("~")
    return parser.to_end()


class _Parser:
    """Recursive descent, with R's precedence: + -, then * /, then :, then ^."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise ModelError(
                f"A formula may have {limits.FORMULA_CHARACTERS:,} characters; shorten this one."
            )
        self.text = text
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.depth = 0

    def fail(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens[-1] else "the end"
        raise ModelError(
            f"In the formula {self.text[:200]!r}, expected {wanted} but found {found}; "
            "write it like 'rating ~ price + (1 | rater)', with unusual names in `backticks`."
        )

    def take(self, *choices: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in choices else ""

    def expect(self, token: str) -> None:
        if not self.take(token):
            self.fail(repr(token))

    def name(self) -> str:
        token = self.tokens[-1]
        if len(token) > 2 and token[0] == "`":
            return self.tokens.pop()[1:-1].replace("``", "`")
        if not re.fullmatch(NAME, token):
            self.fail("a column's name")
        return self.tokens.pop()

    def exponent(self) -> int:
        return int(self.take(*"123456789") or self.fail("a power from 1 to 9"))

    def response(self) -> Response:
        name = self.name()
        if name not in ("counts", "items") or not self.take("("):
            return Response("column", ((name, name),))
        spans: list[tuple[str, str]] = []
        while not spans or self.take(","):
            first = self.name()
            spans.append((first, self.name() if self.take(":") else first))
        self.expect(")")
        return Response(name, tuple(spans))

    def to_end(self) -> tuple[Effect, ...]:
        effects = self.sum([INTERCEPT])
        if self.tokens[-1]:
            self.fail("'+' or the end")
        return tuple(sorted(effects, key=lambda effect: (bool(effect.by), len(effect.product))))

    def sum(self, effects: list[Effect]) -> list[Effect]:
        sign = self.take("-") or "+"
        while sign:
            if self.take("0"):
                sign, operand = "-" if sign == "+" else "+", [INTERCEPT]
            else:
                operand = self.crossing()
            if sign == "+":
                effects = _distinct(effects + operand)
            else:
                removed = {effect.key for effect in operand}
                effects = [effect for effect in effects if effect.key not in removed]
            sign = self.take("+", "-")
        return effects

    def crossing(self) -> list[Effect]:
        effects = self.interaction()
        while operator := self.take("*", "/"):
            right = self.interaction()
            if operator == "*":
                effects = _distinct(effects + right + _interact(effects, right))
            else:
                outer = Effect(tuple(v for effect in effects for v in effect.product))
                effects = _distinct(effects + _interact([outer], right))
        return effects

    def interaction(self) -> list[Effect]:
        effects = self.operand()
        while self.take(":"):
            effects = _interact(effects, self.operand())
        return effects

    def operand(self) -> list[Effect]:
        if self.take("1"):
            return [INTERCEPT]
        if self.take("("):
            return self.bracket()
        variable = self.variable()
        if self.tokens[-1] in ("^", "**"):
            raise ModelError(f"Write a power of a column as I({quote(variable.column)}^2).")
        return [Effect((variable,))]

    def bracket(self) -> list[Effect]:
        self.depth += 1
        if self.depth > limits.FORMULA_DEPTH:
            raise ModelError(f"Brackets may nest {limits.FORMULA_DEPTH} deep; remove some.")
        effects = self.sum([INTERCEPT])
        if self.take("|", "||"):
            effects = self.grouped(effects, self.sum([]))
        else:
            effects = [effect for effect in effects if effect != INTERCEPT]
        self.expect(")")
        self.depth -= 1
        if self.take("^", "**"):
            base = effects
            for _ in range(self.exponent() - 1):
                effects = _distinct(effects + _interact(effects, base))
        return effects

    def grouped(self, effects: list[Effect], groups: list[Effect]) -> list[Effect]:
        plain = all(v.transform in ("", "C") and v.power == 1 for g in groups for v in g.product)
        if not (effects and groups and plain) or INTERCEPT in groups:
            self.fail("a group term such as (1 + x | group)")
        _interact(effects, groups)
        return [
            Effect(effect.product, tuple(replace(v, transform="C") for v in group.product))
            for group in groups
            for effect in effects
        ]

    def variable(self) -> Variable:
        name = self.name()
        if not self.take("("):
            return Variable(name)
        functions = [*FUNCTIONS, "C", "factor", "I"]
        if name not in functions:
            raise ModelError(f"A formula has no function {name!r}; {suggestion(name, functions)}")
        variable = Variable(self.name(), "C" if name == "factor" else name)
        if name == "I" and self.take("^", "**"):
            variable = Variable(variable.column, power=self.exponent())
        self.expect(")")
        return variable


def _check_size(size: int) -> None:
    if size > limits.TERMS:
        raise ModelError(f"A formula may expand to {limits.TERMS:,} terms; use fewer interactions.")


def _distinct(effects: list[Effect]) -> list[Effect]:
    first: dict[object, Effect] = {}
    for effect in effects:
        first.setdefault(effect.key, effect)
    _check_size(len(first))
    return list(first.values())


def _interact(left: list[Effect], right: list[Effect]) -> list[Effect]:
    if any(effect.by for effect in left + right):
        raise ModelError("A group term such as (1 | g) can only be added; write (1 + x | g).")
    _check_size(len(left) * len(right) // 2)
    return _distinct(
        [Effect(tuple(dict.fromkeys(a.product + b.product))) for a in left for b in right]
    )
