"""A likely order for English answer labels. It is only ever shown for the user to confirm."""

import re

_NO_ANSWER = (
    r"\bn/?a\b|not applicable|n.t know|not know|not sure|unsure|no opinion|no answer|unfamiliar"
    r"|refused|prefer not"
)
_MIDDLE = r"neither|neutral|undecided|sometimes|\bfair\b|average|medium|^ok(ay)?$"
_LOW = (
    r"\b(dis|un|in|not\b)|poor|\bbad|\blow|never|rarely|seldom|oppose|negative|wors|terrible"
    r"|difficult|^no(ne)?$"
)
_STRENGTHS = {
    3: r"extremely|completely|at all|never|always|excellent|terrible",
    2: r"very|strongly|highly",
    0.5: r"somewhat|slightly|a little|fairly",
}


def suggested_order(labels: list[str]) -> tuple[list[str], list[str]]:
    """The likely levels, lowest first, and the labels that likely mean no answer."""
    missing = [text for text in labels if re.search(_NO_ANSWER, text.casefold())]
    return sorted((text for text in labels if text not in missing), key=_score), missing


def _score(label: str) -> tuple[float, float]:
    text = label.casefold()
    if number := re.match(r"-?\d+", text):
        return 0, int(number[0])
    if re.search(_MIDDLE, text):
        return 0, 0
    strength = next((size for size, words in _STRENGTHS.items() if re.search(words, text)), 1)
    return -strength if re.search(_LOW, text) else strength, 0
