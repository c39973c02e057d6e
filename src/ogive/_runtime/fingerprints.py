"""A hash of data and code that is the same in every process, to name results kept on disk.

A pickle will not do: it names an importable function without its code, and holds random ids.
"""

import hashlib
import pickle
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ogive._runtime.imports import imports, lineage, locate, nested
from ogive._runtime.process_state import ignoring_warnings

_PACKAGE = Path(__file__).parents[1]
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, type(...))
_INSTALLED = {"site-packages", "dist-packages"}


class _Source(str):
    """The name of a module, standing for its file and all that the file imports."""


def fingerprint(*things: object) -> str:
    """A stable hash of Models, Designs, arrays, numbers, text and functions.

    A function counts with its code, defaults, closure, the globals that it names and the modules
    that it imports. The user's own modules count both as this process has them and as they are on
    disk, where another process reads them. An installed library counts by its version. Files that
    a function reads do not count.
    """
    while True:
        loaded, digest = len(sys.modules), _digest(things, {})
        # Importing a module adds it to its package, which may have been hashed before that.
        if len(sys.modules) == loaded:
            return digest


@cache
def own_code() -> str:
    """A hash of ogive's source, which unlike its version number changes with every edit."""
    files = sorted(p for p in _PACKAGE.rglob("*") if p.suffix in (".py", ".stan", ".jinja"))
    return fingerprint([path.read_bytes() for path in files], np.__version__)


def _digest(thing: Any, seen: dict[int | str, tuple[Any, str]]) -> str:
    if isinstance(thing, _Source):
        if thing not in seen:
            seen[thing] = thing, _digest(_on_disk(str(thing)), seen)
        return seen[thing][1]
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
        return _library(thing.__name__) or [_members(thing), _Source(thing.__name__)]
    if isinstance(thing, type):
        if library := _library(thing.__module__):
            return [thing.__qualname__, library]
        return [thing.__qualname__, _members(thing), thing.__bases__, _Source(thing.__module__)]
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
    except TypeError, ValueError, RuntimeError, pickle.PicklingError:
        return _unknown()
    return [list(part) if isinstance(part, Iterator) else part for part in state]


def _unknown() -> list[Any]:
    """For a thing whose state cannot be seen, so that nothing kept may stand for it."""
    return [secrets.token_hex()]


def _function_parts(function: FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [code, function.__defaults__, function.__kwdefaults__, closure]
    module = scope.get("__name__", "")
    if library := _library(module):
        return [*parts, library]
    names = [name for part in nested(code) for name in part.co_names]
    wanted = list(imports(code, scope.get("__package__")))
    if {"sys", "path"} <= set(names) and not all(locate(name) for name, _ in wanted):
        return _unknown()  # It decides where its modules lie only as it runs.
    named = {name: scope[name] for name in names if name in scope}
    return [*parts, named, _Source(module), [_imported(*each) for each in wanted]]


def _imported(module: str, names: tuple[str, ...]) -> list[Any]:
    """What an import in a function's body would give it."""
    if library := _library(module):
        return library
    parts: list[Any] = [_Source(module)]
    with suppress(Exception):  # It may be optional. If not, the function will say what is wrong.
        given = __import__(module, fromlist=names)
        parts += [getattr(given, name) for name in names] or [given]
    return parts


def _on_disk(module: str) -> list[Any]:
    """The code of the user's module as it is now, and of all the modules that it leads to."""
    sources: dict[str, Any] = {}
    waiting = lineage(module)
    while waiting:
        name = waiting.pop()
        # A script's or a notebook's functions are sent to other processes as they are here.
        if name in sources or name == "__main__":
            continue
        sources[name] = _library(name)
        if sources[name] or not (spec := locate(name)) or not spec.has_location:
            continue
        # A compiled or broken module counts by its bytes.
        with suppress(OSError, SyntaxError, ValueError), ignoring_warnings():
            sources[name] = Path(str(spec.origin)).read_bytes()
            sources[name] = compile(sources[name], name, "exec", dont_inherit=True, optimize=0)
            for other, taken in imports(sources[name], spec.parent):
                waiting += lineage(other) + [f"{other}.{each}" for each in taken]
    return sorted((name, code) for name, code in sources.items() if code)


def _members(owner: Any) -> list[Any]:
    """What the user wrote in a module or a class, without Python's own entries."""
    return [
        (name, value)
        for name, value in sorted(vars(owner).items())
        if not name.startswith(("__", "_abc_")) or name in ("__call__", "__init__")
    ]


def _library(module: str) -> list[str]:
    """The name and version of an installed module, imported or not; empty for the user's own."""
    top = module.partition(".")[0]
    if top == "ogive" or top in sys.stdlib_module_names:
        return [module]
    spec = None if top == "__main__" else locate(top)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    path = Path(next(filter(None, places), ""))
    if not _INSTALLED.intersection(path.parts):
        return []
    return [module, _version(top), str(path.stat().st_size if path.is_file() else 0)]


@cache
def _version(top: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(top)
    return " ".join(map(metadata.version, sorted(_distributions().get(top, ()))))


_distributions = cache(metadata.packages_distributions)  # Slow, so only where the names differ.
