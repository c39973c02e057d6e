"""The package's errors. Each message says what happened and what to change."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

from ogive.quoting import quoted


class OgiveError(Exception):
    """Base of every error that ogive raises on purpose."""


class ModelError(OgiveError):
    """The model, or a setting, is malformed or unidentified."""


class DataError(OgiveError):
    """The table cannot be read, or does not suit the model."""


class BackendError(OgiveError):
    """A backend could not run."""


class ConvergenceWarning(UserWarning):
    """Numbers were taken from a fit that has not converged."""


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"Give `{name}` as a whole number of at least {least}, not {value!r}.")


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote values for a message."""
    shown = [quoted(value) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: object, choices: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest choice, or all of them."""
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    near = get_close_matches(str(name).casefold()[:200], folded, n=1)
    return (
        f"did you mean {folded[near[0]]!r}?" if near else f"choose from {listing(folded.values())}."
    )


def check_seconds(name: str, value: object) -> None:
    if not (isinstance(value, Real) and float(value) >= 0):
        raise ModelError(f"Give `{name}` as a number of seconds, 0 or more, not {value!r}.")
