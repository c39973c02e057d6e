"""What English labels say of their order. An order is offered only where the labels state it."""

import re
import shlex

_NO_ANSWER = re.compile(
    r"\bn/a\b|not applicable|inapplicable|n.t know|not know|no opinion|no answer|no idea|\bdk\b"
    r"|not asked|unfamiliar|refus|prefer not|^missing$|^na$"
)
_CODE = re.compile(r"[(\[]?([-+]?\d{1,3})(?=[)\]]|[.:]? |$)")
_LADDERS = (
    "no, yes",
    "never, rarely, seldom, sometimes, often, usually, very often, always",
    "very poor, poor, fair, good, very good, excellent",
    "very low, low, medium, moderate, high, very high",
    "none, mild, moderate, severe, very severe",
)
_STRENGTHS = {"slightly": 1, "somewhat": 2, "": 3, "very": 4, "strongly": 4, "extremely": 5}
_POLE = re.compile(rf"(?:({'|'.join(filter(None, _STRENGTHS))}) )?(dis|un)?(\w+)")
_MIDDLE = re.compile(r"neither .+ nor .+|neutral")
_MOST_LISTED = 25


def means_no_answer(text: str) -> bool:
    return _NO_ANSWER.search(text.casefold()) is not None


def ask_for_order(name: str, labels: list[str]) -> str:
    """The error for a response in words."""
    if len(labels) > _MOST_LISTED:
        return (
            f"Column {name!r} has {len(labels):,} different texts or more, such as "
            f"{_quoted(labels[:5])}, in no known order; name another response, or give `levels`."
        )
    start = (
        f"The order of the categories in column {name!r} is unknown; list them lowest first, with "
        "any that mean no answer as missing"
    )
    missing = [text for text in labels if means_no_answer(text)]
    levels = stated_order([text for text in labels if text not in missing])
    if levels is None:
        return f"{start}, in `levels` (--levels) and `missing`. It holds {_quoted(labels)}."
    python, shell = f"levels={levels!r}", f"--levels {_typed(levels)}"
    if missing:
        python, shell = f"{python}, missing={missing!r}", f"{shell} --missing {_typed(missing)}"
    return f"{start}. Their wording gives {python} or, on the command line, {shell}"


def stated_order(labels: list[str]) -> list[str] | None:
    """The labels lowest first, if every one has a place of its own by one reading of them all."""
    texts = [" ".join(text.casefold().split()) for text in labels]
    readings = [_numbered(texts), *(_on_ladder(texts, own) for own in _LADDERS), _two_sided(texts)]
    for places in readings:
        if places and len(set(places)) == len(labels) > 1:
            return [text for _, text in sorted(zip(places, labels, strict=True))]
    return None


def _numbered(texts: list[str]) -> list[int] | None:
    """As "(1) not at all", "(2)". With a gap, the numbers may be amounts in different units."""
    places = [int(found[1]) for text in texts if (found := _CODE.match(text))]
    whole = len(places) == len(texts) > 0 and max(places) - min(places) == len(texts) - 1
    return places if whole else None


def _on_ladder(texts: list[str], ladder: str) -> list[int] | None:
    rungs = ladder.split(", ")
    return [rungs.index(text) for text in texts] if set(texts) <= set(rungs) else None


def _two_sided(texts: list[str]) -> list[int] | None:
    """As "strongly disagree" to "strongly agree": degrees of one word and of its opposite."""
    places, words = [], set()
    for text in texts:
        if _MIDDLE.fullmatch(text):
            places.append(0)
        elif found := _POLE.fullmatch(text):
            places.append(_STRENGTHS[found[1] or ""] * (-1 if found[2] else 1))
            words.add(found[3])
        else:
            return None
    return places if len(words) == 1 else None


def _quoted(labels: list[str]) -> str:
    """With "and" between them, so that they cannot be pasted as if they were in order."""
    return " and ".join(map(repr, labels))


def _typed(labels: list[str]) -> str:
    return " ".join(shlex.quote(text) if text.isprintable() else repr(text) for text in labels)
