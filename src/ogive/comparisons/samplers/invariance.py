"""`Invariance`: the verdict on each of a sampler's steps, from the walks of `check_steps`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ogive.arrays import Floats
from ogive.comparisons.samplers.agreement import FALSE_ALARMS
from ogive.diagnostics.ranks import normal_scores
from ogive.errors import listing
from ogive.files.draws.named import stem
from ogive.text import notebook_html, records, table_text

LOG_LIKELIHOOD = "log likelihood"
LEAST_MOVES = 200  # Runs in which a step moved. Fewer would pass a gross fault.
_MOST_FAILED = 0.01
_DEPENDENCE = "the dependence of {!r} on {!r}"
_COLUMNS = ["result", "moved", "worst", "z", "p_value"]


class Tests(NamedTuple):
    """Some tests of one kind, and the worst of them."""

    number: int
    worst: str
    z: float


@dataclass(frozen=True, eq=False)
class Walks:
    """What one step did."""

    names: list[str]
    states: Floats  # [run, before and after each of two moves, element]. The data's come last.
    problem: str  # The first error that it raised.

    @cached_property
    def finished(self) -> Floats:
        return self.states[~np.isnan(self.states).any(axis=(1, 2))]

    @cached_property
    def moves(self) -> int:
        return int((self.finished != self.finished[:, :1]).any(axis=(1, 2)).sum())

    @cached_property
    def tests(self) -> list[Tests]:
        """Differences between the two moves, or their ends, to which a correct step gives 0."""
        states, names = self.finished, np.array(self.names, object)
        moved = (states != states[:, :1]).any(axis=(0, 1))
        if not moved.any():
            return []
        others, states = _scores(states[:, :1, ~moved])[:, 0], states[..., moved]
        own, fixed = names[moved].tolist(), names[~moved].tolist()
        with np.errstate(invalid="ignore"):
            jumps = np.nan_to_num(np.diff(states, axis=1))
        scores, sizes, signs = _scores(states), _scores(np.abs(jumps)), np.sign(jumps)
        shift, turn = scores[:, 2] - scores[:, 0], signs[:, 0] - signs[:, 1]
        changes = {
            "the centre of {!r}": shift,
            "the spread of {!r}": np.abs(scores[:, 2]) - np.abs(scores[:, 0]),
            # These two are on the scale of the conditional, however wide the prior is.
            "the direction of the moves in {!r}": turn,
            "the size of the moves in {!r}": sizes[:, 1] - sizes[:, 0],
        }
        variables = list(dict.fromkeys(map(stem, own)))
        members = np.array([[stem(name) == one for one in variables] for name in own], float)
        tests = []
        for what, change in changes.items():
            both = np.hstack([change @ members, change])
            tests.append(_tests(what, both.sum(axis=0), (both**2).sum(axis=0), variables + own))
        for change in shift, turn:
            sums = change.T @ others, (change**2).T @ others**2
            tests.append(_tests(_DEPENDENCE, *sums, own, fixed))
        first, second = signs[:, 0], signs[:, 1]
        squares = (first**2).T @ first**2 + (second**2).T @ second**2
        squares -= 2 * (first * second).T @ (first * second)
        together = second.T @ second - first.T @ first
        return [*tests, _tests(_DEPENDENCE, np.triu(together, 1), np.triu(squares, 1), own, own)]


def _tests(what: str, sums: Floats, squares: Floats, *names: list[str]) -> Tests:
    """z is self-normalised, so that a few large changes among zeros raise no false alarm."""
    if not squares.any():
        return Tests(0, "", 0.0)
    z = sums / np.sqrt(np.where(squares > 0, squares, np.inf))
    worst = np.unravel_index(np.abs(z).argmax(), z.shape)
    labels = (axis[at] for axis, at in zip(names, worst, strict=True))
    return Tests(int(np.count_nonzero(squares)), what.format(*labels), float(z[worst]))


def _scores(values: Floats) -> Floats:
    """Normal scores of [run, state, element], each element's over all its runs and states."""
    flat = values.reshape(len(values) * values.shape[1], -1).T
    return normal_scores(flat)[1].T.reshape(values.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Invariance:
    """What `check_steps` found. Printing it gives the verdict, the reasons and the steps."""

    walks: dict[str, Walks]
    seed: int
    seconds: float

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each step: its `result`, and in how many runs it `moved`.

        `worst` is what changed most, by `z` standard errors. `p_value` allows for all the tests.
        """
        index = pd.Index(list(self.walks), name="step")
        return pd.DataFrame(map(self._row, self.walks.values()), index, _COLUMNS)

    def _row(self, walks: Walks) -> dict[str, Any]:
        row: dict[str, Any] = {"result": "inconclusive", "moved": walks.moves}
        if not walks.tests:
            return row
        worst = max(walks.tests, key=lambda tests: abs(tests.z))
        number = sum(tests.number for tests in walks.tests) * len(self.walks)
        p = min(2 * ndtr(-abs(worst.z)) * number, 1.0)
        # Runs that failed are missing for a reason, which could pass for a fault or hide one.
        if len(walks.finished) >= (1 - _MOST_FAILED) * len(walks.states):
            passed = "invariant" if walks.moves >= LEAST_MOVES else "inconclusive"
            row["result"] = "not invariant" if p <= FALSE_ALARMS else passed
        return row | {"worst": worst.worst, "z": worst.z, "p_value": p}

    @property
    def wrong(self) -> list[str]:
        """The steps that do not leave the posterior invariant."""
        return self.table.index[self.table["result"] == "not invariant"].tolist()

    @property
    def verdict(self) -> str:
        """One of "invariant", "not invariant" and "inconclusive"."""
        if self.wrong:
            return "not invariant"
        return "invariant" if (self.table["result"] == "invariant").all() else "inconclusive"

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """The grounds for the verdict, as sentences."""
        return tuple(self._reasons())

    def _reasons(self) -> Iterator[str]:
        for name, walks in self.walks.items():
            row, runs = self.table.loc[name], len(walks.states)
            if row["result"] == "not invariant":
                yield (
                    f"{name!r} changes {row['worst']}, by {abs(row['z']):.1f} standard errors. "
                    "Check its conditional, Jacobian and proposal ratio against `simulate`."
                )
            if failed := runs - len(walks.finished):
                why = walks.problem or "it gave a value that is not a number"
                yield f"{name!r} failed in {failed:,} of {runs:,} runs: {why}."
            elif row["result"] == "inconclusive":
                yield (
                    f"{name!r} moved in only {walks.moves:,} runs, and a test takes {LEAST_MOVES}; "
                    "check that it returns its update, or raise `runs` or `repeats`."
                )
        if passed := self.table.index[self.table["result"] == "invariant"].tolist():
            yield f"No change shows in {runs:,} runs of {listing(passed)}."
            if LOG_LIKELIHOOD not in walks.names:
                yield "A step that leaves some of the data out may need `log_likelihood` to show."

    @property
    def _headline(self) -> str:
        if self.wrong:
            which = "The steps {} do" if len(self.wrong) > 1 else "The step {} does"
            return f"{which.format(listing(self.wrong))} not leave the posterior invariant."
        if self.verdict == "invariant":
            return "Every step leaves the posterior invariant."
        return "The check of the steps is inconclusive."

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. What is not finite becomes None."""
        facts = {name: getattr(self, name) for name in ("verdict", "wrong", "seed", "seconds")}
        return facts | {"reasons": list(self.reasons), "steps": records(self.table)}

    def __str__(self) -> str:
        reasons = "\n".join(f"- {reason}" for reason in self.reasons)
        return f"{self._headline}\n{reasons}\n\n{table_text(self.table.drop(columns='worst'))}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook_html([self._headline, *self.reasons], self.table)
