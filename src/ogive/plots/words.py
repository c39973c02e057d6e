"""Fitting labels to the room that a figure has. Widths are in columns: 東 and 🎬 take two."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

import wcwidth

from ogive.text import printable

_LONGEST_WORD = 32  # A longer run of letters is a code and not a word, and may be cut.
_SEPARATORS = frozenset("_:/[]()|,-")  # Parameters and columns join their words with these.


def short(label: object, most: int = 24) -> str:
    """A label less some middle words, because long labels often differ only at their ends."""
    text = printable(label)
    if wcwidth.width(text) <= most:
        return text
    words = _words(text)
    tail = _fitting(reversed(words[1:]), min(most // 2, most - 1 - wcwidth.width(words[0])))
    room = most - 1 - wcwidth.width("".join(tail))
    head = _fitting(words, room) or words[:1]
    if len(head) + len(tail) == len(words):
        return text
    return f"{''.join(head).rstrip()}…{''.join(reversed(tail))}"


def shortened(labels: Sequence[object], most: int) -> list[str]:
    """Short labels that still tell their owners apart."""
    texts = [printable(label) for label in labels]
    if len(texts) > 1 and widest(texts) > most:
        # Survey questions often share a long stem.
        words = zip(*(text.split(" ")[:-1] for text in texts), strict=False)
        shared = [same[0] for same in takewhile(lambda own: len(set(own)) == 1, words)]
        stem = " ".join(shared[:-1])  # Its last word stays, as in "volume 2".
        texts = [f"…{text[len(stem) :]}" for text in texts] if len(stem) > most / 2 else texts
    cut = [short(text, most) for text in texts]
    uses = Counter(cut)
    return [
        one if uses[one] == 1 else f"{short(text, most - 5)} ({at})"
        for at, (one, text) in enumerate(zip(cut, texts, strict=True), 1)
    ]


def wrapped(text: str, most: int) -> str:
    """The text in lines of at most `most` columns, broken between words."""
    lines = []
    for paragraph in text.split("\n"):
        words = _words(paragraph)
        while words:
            line = _fitting(words, most) or words[:1]
            lines.append("".join(line).rstrip(" "))
            words = words[len(line) :]
    return "\n".join(lines)


def widest(texts: Iterable[str]) -> int:
    return max((wcwidth.width(line) for text in texts for line in text.split("\n")), default=0)


def _words(text: str) -> list[str]:
    """The pieces between which the text may be broken. An emoji's parts stay together."""
    words = [""]
    for letter in wcwidth.iter_graphemes(text):
        wide = wcwidth.width(letter) > 1  # Such scripts have no spaces, and break anywhere.
        if wide:
            words.append("")
        words[-1] += letter
        if wide or letter.isspace() or letter in _SEPARATORS:
            words.append("")
    pieces: list[str] = []
    for word in filter(None, words):
        if wcwidth.width(word.rstrip()) > _LONGEST_WORD:
            pieces += wcwidth.iter_graphemes(word)
        elif pieces and re.fullmatch(r"[\s,)\]]+", word):  # No line starts with these.
            pieces[-1] += word
        else:
            pieces.append(word)
    return pieces


def _fitting(words: Iterable[str], room: int) -> list[str]:
    """As many of the first words as fit."""
    taken: list[str] = []
    for word in words:
        if wcwidth.width("".join([*taken, word]).rstrip(" ")) > room:
            break
        taken.append(word)
    return taken
