"""The formula language. A formula is data: it is parsed here and never evaluated as Python."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NoReturn

from ogive import limits
from ogive.errors import ModelError, suggestion
from ogive.models import arithmetic
from ogive.models.arithmetic import FUNCTIONS, NAME, QUOTED, Call
from ogive.models.variables import Variable, quote

_TOKEN = re.compile(rf"{QUOTED}|{NAME}|\d+|\|\||\*\*|\S")
_FUNCTIONS = (*FUNCTIONS, "C", "factor", "I", "offset", "mo", "ns", "s", "cs")
_STAND_ALONE = ("offset", "mo", "s")  # These go in no interaction, group term or cs().
_SMOOTH_KNOTS, _FEWEST_KNOTS = 10, 4

Product = tuple[Variable, ...]  # An interaction. The empty product is the intercept.


@dataclass(frozen=True)
class Effect:
    """One term of a formula: a product, with pooled effects for each group if there is `by`."""

    product: Product
    by: Product = ()
    specific: bool = False  # Within cs(): it has a coefficient for each threshold.
    bar: int = 0  # Group effects that share a number other than 0 are correlated.

    @property
    def key(self) -> tuple[frozenset[Variable], frozenset[Variable], bool]:
        return frozenset(self.product), frozenset(self.by), self.specific


INTERCEPT = Effect(())


@dataclass(frozen=True)
class Response:
    """One column of answers, or `counts(...)` or `items(...)` over inclusive column spans."""

    form: str
    spans: tuple[tuple[str, str], ...]


def with_double_bars(text: str) -> str:
    """The same formula, with all its group effects independent."""
    return _TOKEN.sub(lambda token: "||" if token[0] == "|" else token[0], text)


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
        self.starts = [len(text), *reversed([token.start() for token in _TOKEN.finditer(text)])]
        self.depth = 0
        self.bars: list[set[object]] = []  # The keys of effects that are correlated.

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
        bar = {key: number for number, keys in enumerate(self.bars, 1) for key in keys}
        effects = [replace(effect, bar=bar.get(effect.key, 0)) for effect in effects]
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
        name = self.name()
        effects = self.call(name) if self.take("(") else [Effect((Variable(name),))]
        if self.tokens[-1] in ("^", "**"):
            column = quote(effects[0].product[0].column)
            raise ModelError(f"Write a power of a column as I({column}^2).")
        return effects

    def bracket(self) -> list[Effect]:
        self.depth += 1
        if self.depth > limits.FORMULA_DEPTH:
            raise ModelError(f"Brackets may nest {limits.FORMULA_DEPTH} deep; remove some.")
        effects = self.sum([INTERCEPT])
        if bar := self.take("|", "||"):
            effects = self.grouped(effects, self.sum([]), correlated=bar == "|")
        else:
            effects = [effect for effect in effects if effect != INTERCEPT]
        self.expect(")")
        self.depth -= 1
        if self.take("^", "**"):
            base = effects
            for _ in range(self.exponent() - 1):
                effects = _distinct(effects + _interact(effects, base))
        return effects

    def grouped(
        self, effects: list[Effect], groups: list[Effect], correlated: bool
    ) -> list[Effect]:
        plain = all(
            v == Variable(v.column, "C") or v == Variable(v.column)
            for g in groups
            for v in g.product
        )
        if not (effects and groups and plain) or INTERCEPT in groups:
            self.fail("a group term such as (1 + x | group)")
        _interact(effects, groups)
        result = []
        for group in groups:
            by = tuple(replace(variable, transform="C") for variable in group.product)
            result += [Effect(effect.product, by) for effect in effects]
            if correlated:  # Two bars that have an effect in common make one.
                keys: set[object] = {effect.key for effect in result[-len(effects) :]}
                joined = keys.union(*(bar for bar in self.bars if bar & keys))
                self.bars = [*(bar for bar in self.bars if not bar & keys), joined]
        return result

    def call(self, name: str) -> list[Effect]:
        """From after the opening bracket."""
        if name not in _FUNCTIONS:
            raise ModelError(f"A formula has no function {name!r}; {suggestion(name, _FUNCTIONS)}")
        if name == "cs":
            effects = self.bracket()
            if not effects:
                self.fail("a predictor within cs()")
            _interact(effects, [INTERCEPT])
            return [replace(effect, specific=True) for effect in effects]
        if name in ("ns", "s"):
            variables = self.spline(name)
        elif name in ("C", "factor", "mo"):
            variables = [Variable(self.name(), "C" if name == "factor" else name)]
        else:
            variables = [self.number(name)]
        self.expect(")")
        return [Effect((variable,)) for variable in variables]

    def spline(self, name: str) -> list[Variable]:
        """Each function of ns(x, df). For s(x, k), the line and then the rest as one."""
        column, size = self.name(), _SMOOTH_KNOTS
        if self.take(","):
            if self.take("df" if name == "ns" else "k"):
                self.expect("=")
            least = 1 if name == "ns" else _FEWEST_KNOTS
            sizes = map(str, range(least, limits.SPLINE_SIZE + 1))
            size = int(
                self.take(*sizes) or self.fail(f"a size from {least} to {limits.SPLINE_SIZE}")
            )
        elif name == "ns":
            self.fail("one column and its degrees of freedom, as in ns(x, 3),")
        if name == "s":
            return [Variable(column), Variable(column, name, size=size)]
        return [Variable(column, name, size=size, number=at) for at in range(1, size + 1)]

    def number(self, function: str) -> Variable:
        """Arithmetic, up to the bracket that closes the function."""
        start, depth = self.starts[len(self.tokens) - 1], 0
        while self.tokens[-1] and (depth or self.tokens[-1] != ")"):
            depth += {"(": 1, ")": -1}.get(self.tokens.pop(), 0)
        text = self.text[start : self.starts[len(self.tokens) - 1]]
        match tree := arithmetic.parse(text):
            case str():
                return Variable(tree, function)
            case Call("^", (str() as column, power)) if function == "I" and power in range(1, 10):
                return Variable(column, power=int(power))  # type: ignore[arg-type]
        if not (columns := arithmetic.names(tree)):
            self.fail(f"a column within {function}()")
        transform = "" if function == "I" else function
        return Variable(columns[0], transform, expression=arithmetic.compact(text))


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
    alone = [v.transform for e in left + right for v in e.product if v.transform in _STAND_ALONE]
    if alone or any(effect.specific for effect in left + right):
        remedy = {"s": "ns(x, 3)", "mo": "C(x)", "offset": "I(x)"}[alone[0]] if alone else "cs(x:z)"
        raise ModelError(
            f"{alone[0] if alone else 'cs'}() can only be added, and goes in no interaction, group "
            f"term or cs(); use the like of {remedy} there."
        )
    _check_size(len(left) * len(right) // 2)
    return _distinct(
        [Effect(tuple(dict.fromkeys(a.product + b.product))) for a in left for b in right]
    )
