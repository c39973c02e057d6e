"""What code imports, and where those modules lie, found without running it."""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from types import CodeType

_BY_NAME = {"import_module", "__import__"}


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function and class within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def imports(code: CodeType, package: str | None) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The full name of each module that the code imports, and the names taken from it."""
    for part in nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):  # It is relative, and there is no such package.
                    module = resolve_name("." * level.argval + step.argval, package)
                    yield module, names.argval or ()
        if _BY_NAME.intersection(part.co_names):
            texts = (text for text in part.co_consts if isinstance(text, str))
            yield from ((text, ()) for text in texts if text.replace(".", "_").isidentifier())


def lineage(module: str) -> list[str]:
    """All that importing a module runs: "a.b" gives "a" and "a.b"."""
    return list(accumulate(module.split("."), "{}.{}".format))


def locate(module: str) -> ModuleSpec | None:
    """As `find_spec`, which would import the module's parents."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    parent = module.rpartition(".")[0]
    if not parent:
        return find_spec(module) if module else None
    spec = locate(parent)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    try:
        return PathFinder.find_spec(module, folders)
    except KeyError:  # A folder without `__init__.py` asks for its parent, which is not imported.
        return PathFinder.find_spec(module.rpartition(".")[2], folders)
