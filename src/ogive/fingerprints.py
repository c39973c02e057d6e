"""A hash of data and code that is the same in every process, to name results kept on disk.

A pickle will not do: it names an importable function without its code, and holds random ids.
"""

import hashlib
import pickle
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parent
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, type(...))


def fingerprint(*things: object) -> str:
    """A stable hash of Models, Designs, arrays, numbers, text and functions.

    A function counts with its code, defaults, closure and the globals that it names; an
    installed library counts by its version. Files that a function reads do not count.
    """
    return _digest(things, {})


@cache
def own_code() -> str:
    """A hash of ogive's source, which unlike its version number changes with every edit."""
    files = sorted(p for p in _PACKAGE.rglob("*") if p.suffix in (".py", ".stan", ".jinja"))
    return fingerprint([path.read_bytes() for path in files], np.__version__)


def _digest(thing: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if isinstance(thing, _PLAIN):
        return hashlib.sha256(ascii(thing).encode()).hexdigest()[:32]
    if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        head = f"{thing.dtype}{thing.shape}".encode()
        return hashlib.sha256(head + thing.tobytes()).hexdigest()[:32]
    if id(thing) not in seen:
        seen[id(thing)] = thing, "cycle"  # Holding the object keeps its id from being reused.
        parts = [type(thing).__name__, *(_digest(part, seen) for part in _parts(thing))]
        seen[id(thing)] = thing, _digest(" ".join(parts), seen)
    return seen[id(thing)][1]


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(map(fingerprint, thing))
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames]
    if isinstance(thing, ModuleType):
        return _library(thing.__name__) or _members(thing)
    if isinstance(thing, type):
        library = _library(thing.__module__)
        return [thing.__qualname__, library or [_members(thing), thing.__bases__]]
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if isinstance(thing, property):
        return [thing.fget]
    if hasattr(thing, "__wrapped__"):  # Compiled by Numba or JAX, cached, or a static method.
        return [thing.__wrapped__]
    if is_dataclass(thing):
        return [type(thing), *(getattr(thing, field.name, None) for field in fields(thing))]
    try:
        state = thing.__reduce_ex__(4)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
        return [secrets.token_hex()]  # Its state is unknown, so nothing kept may stand for it.
    return [list(part) if isinstance(part, Iterator) else part for part in state]


def _function_parts(function: FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    named = _library(scope.get("__name__", "")) or {
        name: scope[name] for name in _names(code) if name in scope
    }
    return [code, function.__defaults__, function.__kwdefaults__, closure, named]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _members(owner: Any) -> list[Any]:
    """What the user wrote in a module or a class, without Python's own entries."""
    return [
        (name, value)
        for name, value in vars(owner).items()
        if not name.startswith(("__", "_abc_")) or name in ("__call__", "__init__")
    ]


def _library(module: str) -> list[str]:
    """The name and version of an installed module; empty for the user's own code."""
    top = module.partition(".")[0]
    if top == "ogive" or top in sys.stdlib_module_names:
        return [module]
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if top == "__main__" or not path.is_relative_to(sysconfig.get_path("purelib")):
        return []
    return [module, str(getattr(sys.modules[top], "__version__", "")), str(path.stat().st_size)]
