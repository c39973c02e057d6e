"""The links. Each module here but `base` is one, under its own name, and defines `LINK`."""

from pkgutil import iter_modules

# From the files' names alone, so that `ogive --help` lists them without importing NumPy.
LINKS = tuple(module.name for module in iter_modules(__path__) if module.name != "base")
