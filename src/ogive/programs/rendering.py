"""Templates to text, in lines that fit a page."""

import re
from functools import cache
from itertools import accumulate
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_WIDTH = 100
_COMMENT = re.compile(r"( *)(\S.*?)  ((?:#|//) .*)")
_BREAK = re.compile(r"(?<=,) | (?=[-+*/@] |\.[*/] )")
_STATEMENT = re.compile(r"( *(?:[\w, ]+ =|return) )(.*[^;])")  # Stan's end in a semicolon.


def render(template: str, **context: Any) -> str:
    """`template` is a path within the package."""
    text = _environment().get_template(template).render(**context)
    return "".join(f"{part}\n" for line in text.splitlines() for part in _wrapped(line))


def _wrapped(line: str) -> list[str]:
    """Broken after a comma or before an operator, within as few brackets as may be."""
    if len(line) <= _WIDTH:
        return [line]
    if commented := _COMMENT.fullmatch(line):
        return [commented[1] + commented[3], *_wrapped(commented[1] + commented[2])]
    python = _STATEMENT.fullmatch(line)
    if python and 0 in _breaks(python[2]).values():
        line = f"{python[1]}({python[2]})"
    indent = " " * (len(line) - len(line.lstrip()) + 4 + 4 * line.startswith("def "))
    lines: list[str] = []
    start, depths = 0, _breaks(line)
    while len(line) - start > (room := _WIDTH - len(indent) * bool(lines)):
        if not (later := [at for at in depths if at > start]):
            break
        fitting = [at for at in later if at <= start + room] or later[:1]
        end = min(fitting, key=lambda at: (at - start < room // 3, depths[at], -at))
        lines.append(line[start:end])
        start = end + 1
    first, *rest = *lines, line[start:]
    return [first, *(indent + part for part in rest)]


def _breaks(line: str) -> dict[int, int]:
    """The depth in brackets of each space at which the line may break."""
    depths = list(accumulate((mark in "([{") - (mark in ")]}") for mark in line))
    return {space.start(): depths[space.start()] for space in _BREAK.finditer(line)}


def _calls(code: str, functions: str) -> str:
    """Those of the functions that the code calls by their bare names, for an import."""
    return ", ".join(name for name in functions.split() if re.search(rf"(?<![\w.]){name}\(", code))


def _mentions(code: str, name: str) -> bool:
    return re.search(rf'(?<![\w"]){name}\b', code) is not None


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ogive", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"calls": _calls, "mentions": _mentions}
    return environment
