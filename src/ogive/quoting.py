"""Users' labels within our sentences: as typed, but for what could steer a terminal."""

import re

# Controls, line breaks, overrides of direction, and what is not a character. `str.isprintable`
# would also refuse wide spaces, the joiners within emoji, and emoji that are newer than Python.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def printable(text: object) -> str:
    """The text with its control characters written out."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], str(text))


def quoted(label: object) -> str:
    text = printable(label)
    return f'"{text}"' if "'" in text else f"'{text}'"
