"""What a report does with each factor: rank its levels, contrast them, or leave them be."""

import re
from dataclasses import dataclass

from ogive.models.design import Design
from ogive.models.items import person_factor
from ogive.results.grid import chosen_factor

FEW_LEVELS = 6  # Up to this many fixed levels are contrasted.
# Columns that name those who answer, or the kinds of people that they are.
_PEOPLE = re.compile(
    r"(rater|subj|subject|person|participant|respondent|resp|patient|user|judge|student|pupil"
    r"|annotator|worker|reviewer|customer|observer|panell?ist|assessor|voter|household|pid|uid"
    r"|sex|gender|race|ethnicity|religion)s?(id)?"
)


@dataclass(frozen=True)
class Roles:
    rated: list[str]  # Every factor whose levels differ in their answers; the user's own first.
    ranked: list[str]  # What the model is about. The conclusion names the best and the worst.
    listed: list[str]  # The page has each level with its rank.
    contrasted: list[str]
    numbers: list[str]

    @property
    def groups(self) -> list[str]:
        """The factors that the model only allows for."""
        return [name for name in self.rated if name not in self.ranked + self.contrasted]


def roles(design: Design, asked: str | None = None) -> Roles:
    terms = [term for term in design.terms if term.moves_mu]
    fixed = [name for term in terms if not term.coding.grouped for name in term.coding.factors]
    if design.thresholds.by:
        fixed.append(design.thresholds.by)
    pooled = [t.coding.factors for t in terms if t.coding.grouped and t.x is None]
    names = dict.fromkeys(fixed + [name for factors in pooled for name in factors])
    rated = [name for name in names if len(design.factors[name]) > 1]
    # What only an offset holds was assumed, and is no finding.
    found = {name for term in design.terms for name in term.coding.numbers}
    numbers = [name for name in design.columns if name in found]
    contrasted = [n for n in rated if n in fixed and len(design.factors[n]) <= FEW_LEVELS]
    things = [n for n in rated if len(design.factors[n]) > 2 and not _names_people(design, n)]
    listed = [name for name in things if name not in contrasted]

    predictors = {*fixed, *numbers}
    if predictors:
        # Beside other predictors, a catalogue is still the subject, and a few levels are not.
        ranked = [n for n in things if n in fixed and (n in listed or predictors == {n})]
    else:
        # Of crossed groups, nothing but their names tells who rates and what is rated.
        nested = any(set(things) <= set(factors) for factors in pooled)
        ranked = things if nested else []
        if len(rated) == 1 and not _names_people(design, rated[0]):
            ranked = rated
    if asked:
        asked = chosen_factor(design, asked)
        rated = list(dict.fromkeys([asked, *rated]))
        pair = asked in contrasted and len(design.factors[asked]) == 2
        ranked = [asked] if asked in names and not pair else []
    return Roles(rated, ranked, list(dict.fromkeys(ranked + listed)), contrasted, numbers)


def _names_people(design: Design, factor: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", factor)
    named = any(_PEOPLE.fullmatch(word.lower()) for word in words) or factor.lower() == "id"
    return named or factor == person_factor(design)
