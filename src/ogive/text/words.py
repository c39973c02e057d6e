"""Fitting labels to figures and tables. Widths are in columns: 東 and 🎬 take two."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

import wcwidth

from ogive.quoting import printable

_LONGEST_WORD = 32  # A longer run of letters is a code and not a word, and may be cut.
_COMPOUND = 12  # A longer word may be broken at the marks that join the names of parameters.
_AFTER_MARK = re.compile(r"(?<=[_:/\[|-])")


def short(label: object, most: int = 24) -> str:
    """A label less some middle words, because long labels often differ only at their ends."""
    text = printable(label)
    if wcwidth.width(text) <= most:
        return text
    words = words_of(text)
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
        shared = [same[0] for same in takewhile(lambda column: len(set(column)) == 1, words)]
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
        words = words_of(paragraph)
        while words:
            line = _fitting(words, most) or words[:1]
            lines.append("".join(line).rstrip(" "))
            words = words[len(line) :]
    return "\n".join(lines)


def widest(texts: Iterable[str]) -> int:
    return max((wcwidth.width(line) for text in texts for line in text.split("\n")), default=0)


def words_of(text: str) -> list[str]:
    """The pieces between which the text may be broken. An emoji's parts stay together."""
    words = [""]
    for letter in wcwidth.iter_graphemes(text):
        if words[-1] and _may_break(words[-1], letter):
            words.append("")
        words[-1] += letter
    pieces: list[str] = []
    for word in words:
        for part in _AFTER_MARK.split(word) if len(word) > _COMPOUND else [word]:
            is_code = wcwidth.width(part.rstrip()) > _LONGEST_WORD
            pieces += wcwidth.iter_graphemes(part) if is_code else [part]
    return [piece for piece in pieces if piece]


def _may_break(word: str, letter: str) -> bool:
    """After a space, or beside a wide character: such scripts have no spaces."""
    wide = wcwidth.width(letter) > 1 or wcwidth.width(word[-1]) > 1
    return not letter.isspace() and (word[-1].isspace() or wide)


def _fitting(words: Iterable[str], room: int) -> list[str]:
    """As many of the first words as fit."""
    taken: list[str] = []
    for word in words:
        if wcwidth.width("".join([*taken, word]).rstrip(" ")) > room:
            break
        taken.append(word)
    return taken
