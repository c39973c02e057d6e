"""Importing ArviZ, whose releases before 1.0 announce their successor and note that on disk."""

from importlib import import_module
from typing import Any

from ogive._runtime.process_state import dropping_new_filters, ignoring_warnings


def import_arviz() -> Any:
    with dropping_new_filters(), ignoring_warnings():
        try:
            return import_module("arviz")
        except FileNotFoundError:  # Two processes wrote the day's note at once, and the other won.
            return import_module("arviz")
