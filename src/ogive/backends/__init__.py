"""Backends: a Design in, draws out. Each implements the density and the sampling on its own."""

from importlib import import_module
from typing import TYPE_CHECKING

from ogive.errors import BackendError, ModelError, suggestion

if TYPE_CHECKING:  # `ogive --help` reads the names, and must not import NumPy.
    from ogive.backends.base import Backend

MODULES = {
    "gibbs": "gibbs",
    "pymc": "pymc",
    "numpyro": "numpyro",
    "stan": "stan",
    "albert-chib": "albert_chib",
}
DEFAULT_BACKENDS = ("gibbs", "pymc", "numpyro", "stan")
NUTS_BACKENDS = ("pymc", "numpyro", "stan")  # They run libraries, which can crash or hang.


def check_backend(name: str) -> None:
    if not isinstance(name, str) or name not in MODULES:
        raise ModelError(f"Unknown backend {name!r}; {suggestion(name, MODULES)}")


def load_backend(name: str) -> "Backend":
    """Import a backend only when it is asked for: each takes seconds."""
    check_backend(name)
    try:
        return import_module(f"ogive.backends.{MODULES[name]}")
    except ImportError as error:
        raise BackendError(f"The {name} backend cannot load ({error}); reinstall ogive.") from error
