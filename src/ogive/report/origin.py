"""Where a report came from, told so that the page can be sent on."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import PurePath

_ADDRESS = re.compile(r"\w+://\S*")  # It may hold a password, and names a private machine.


def command(words: Iterable[str], address: str | None = None) -> str:
    """The command as a shell takes it, less a cluster's `address` and the folders above files."""
    shown = []
    for word in words:
        option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        if value == address or _ADDRESS.fullmatch(value):
            value = "ADDRESS"
        elif os.path.isabs(value) or value.startswith(("~/", "../")):
            value = PurePath(value).name or value
        shown.append(option + equals + value)
    return " ".join(["ogive", *map(shlex.quote, shown)])
