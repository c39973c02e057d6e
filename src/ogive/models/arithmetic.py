"""Arithmetic on named arrays. Like a formula, it is parsed here and never evaluated as Python."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from ogive import limits
from ogive.errors import ModelError, suggestion

FUNCTIONS = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
_SLOPES: dict[str, Callable[[Any], Any]] = {
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "exp": np.exp,
    "abs": np.sign,
}
# An operator's derivatives in its left and in its right operand.
_PARTIALS: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "+": lambda a, b: (1.0, 1.0),
    "-": lambda a, b: (1.0, -1.0),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "^": lambda a, b: (b * a ** (b - 1), np.where(a == 0, 0.0, a**b * np.log(a))),
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
NAME = r"[^\W\d][\w.]*"
QUOTED = r"`(?:[^`]|``)+`"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ELEMENT = rf"{NAME}(?:\[[^\]]*\])?"
_TOKEN = re.compile(rf"{QUOTED}|{_ELEMENT}|{NUMBER}|\*\*|\S")
_MOST_TOKENS = 400  # Evaluation is recursive.


@dataclass(frozen=True)
class Call:
    function: str  # Or an operator.
    arguments: tuple[Expression, ...]


Expression = float | str | Call  # A text is a name.


def evaluate(expression: Expression, lookup: Callable[[str], Any]) -> Any:
    if isinstance(expression, Call):
        arguments = (evaluate(argument, lookup) for argument in expression.arguments)
        with np.errstate(all="ignore"):
            return (FUNCTIONS | _OPERATORS)[expression.function](*arguments)
    return lookup(expression) if isinstance(expression, str) else expression


def derivative(expression: Expression, lookup: Callable[[str], Any], name: str) -> Any:
    """In one name, by the chain rule."""
    if not isinstance(expression, Call):
        return float(expression == name)
    function, arguments = expression.function, expression.arguments
    values = [np.asarray(evaluate(argument, lookup), float) for argument in arguments]
    with np.errstate(all="ignore"):
        rates = _PARTIALS[function](*values) if values[1:] else [_SLOPES[function](*values)]
        pairs = zip(rates, arguments, strict=True)
        return sum(rate * derivative(x, lookup, name) for rate, x in pairs if name in names(x))


def compact(text: str) -> str:
    """Without spaces, so that it is one name however it was typed."""
    return "".join("^" if token == "**" else token for token in _TOKEN.findall(text))


def names(expression: Expression) -> list[str]:
    """Each once, from left to right."""
    if isinstance(expression, Call):
        return list(dict.fromkeys(name for part in expression.arguments for name in names(part)))
    return [expression] if isinstance(expression, str) else []


@lru_cache(maxsize=256)
def parse(text: str) -> Expression:
    parser = _Parser(text)
    expression = parser.sum()
    if parser.tokens[-1]:
        parser.fail("an operator or the end")
    return expression


class _Parser:
    """Recursive descent, with the usual precedence."""

    def __init__(self, text: str) -> None:
        self.text, self.depth = text, 0
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        if len(self.tokens) > _MOST_TOKENS:
            raise ModelError(f"Arithmetic may have {_MOST_TOKENS} names and signs; shorten it.")

    def fail(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens[-1] else "the end"
        raise ModelError(
            f"In {self.text[:200]!r}, expected {wanted} but found {found}; use numbers, names, "
            f"+ - * / ^ and {', '.join(FUNCTIONS)}, with unusual names in `backticks`."
        )

    def take(self, *choices: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in choices else ""

    def sum(self) -> Expression:
        left = self.product()
        while operator := self.take("+", "-"):
            left = Call(operator, (left, self.product()))
        return left

    def product(self) -> Expression:
        left = self.signed()
        while operator := self.take("*", "/"):
            left = Call(operator, (left, self.signed()))
        return left

    def signed(self) -> Expression:
        if sign := self.take("+", "-"):
            return Call(sign, (0.0, self.signed()))
        base = self.operand()
        return Call("^", (base, self.signed())) if self.take("^", "**") else base

    def operand(self) -> Expression:
        token = self.tokens[-1]
        if self.take("("):
            return self.bracketed()
        if re.fullmatch(NUMBER, token):
            return float(self.tokens.pop())
        if re.fullmatch(QUOTED, token):
            return self.tokens.pop()[1:-1].replace("``", "`")
        if not re.fullmatch(_ELEMENT, token):
            self.fail("a name or a number")
        self.tokens.pop()
        if not self.take("("):
            return token
        if token not in FUNCTIONS:
            raise ModelError(f"There is no function {token!r}; {suggestion(token, FUNCTIONS)}")
        return Call(token, (self.bracketed(),))

    def bracketed(self) -> Expression:
        self.depth += 1
        if self.depth > limits.FORMULA_DEPTH:
            raise ModelError(f"Brackets may nest {limits.FORMULA_DEPTH} deep; remove some.")
        inside = self.sum()
        if not self.take(")"):
            self.fail("')'")
        self.depth -= 1
        return inside
