"""`ProgramCheck`: whether a program is the model, and what any difference involves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ogive.errors import listing
from ogive.text import notebook_html

_NEGLIGIBLE = 0.05  # Posterior SDs.
_HEADLINES = {
    "same": "The program is the model.",
    "different": "The program is not the model.",
    "inconclusive": "The check of the program is inconclusive.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ProgramCheck:
    """What `check_program` found. Printing it gives the verdict and the reasons."""

    sizes: tuple[int, int]  # The free parameters of the program, and of the model.
    changes: dict[str, float]  # By parameter: how far moving it parted the two log densities.
    spread: float = math.nan  # The SD of their difference over some posterior draws.
    unchecked: tuple[str, ...] = ()  # The program could not be taken along these.
    variables: tuple[str, ...] = ()  # All of the model's.

    @property
    def involves(self) -> list[str]:
        """The parameters that the difference depends on."""
        return list(self.changes)

    @property
    def verdict(self) -> str:
        """One of "same", "different" and "inconclusive"."""
        if self.changes or self.sizes[0] < self.sizes[1]:
            return "different"
        return "inconclusive" if self.unchecked or self.sizes[0] > self.sizes[1] else "same"

    @property
    def reasons(self) -> tuple[str, ...]:
        """The grounds for the verdict, as sentences."""
        return tuple(self._reasons())

    def _reasons(self) -> Iterator[str]:
        own, wanted = self.sizes
        if own != wanted:
            yield f"It has {own:,} free parameters, and the model {wanted:,}."
            if self.changes:
                yield f"It holds {listing(self.changes)} fixed."
            elif own > wanted:
                yield (
                    "The others may integrate out to the same model, which a density cannot show; "
                    "give the program's draws to `validate`."
                )
        elif self.changes:
            yield from self._difference()
        elif not self.unchecked:
            yield f"Along all {own:,} parameters, the two log densities differ only by a constant."
        if self.unchecked:
            yield (
                f"It has no density where the model's posterior puts {listing(self.unchecked)}; "
                "check its bounds and its data, and that those are the parameters of that name."
            )

    def _difference(self) -> Iterator[str]:
        others = [x for x in self.variables if not any(y.startswith(x) for y in self.changes)]
        if others or len(self.variables) == 1:
            rest = f", and not {listing(others)}" if others else ""
            yield (
                f"The difference involves {listing(self.changes)}{rest}. Check the prior and the "
                "Jacobian there, and any predictor that goes with it."
            )
        else:
            yield (
                f"The difference involves every parameter ({listing(self.changes)}). Check the "
                "link, the sign of mu, the coding of the answers and the rows of data."
            )
        if self.spread < _NEGLIGIBLE:
            yield (
                "On this table it hardly matters: it moves no posterior mean by more than about "
                f"{self.spread:.1g} SD."
            )
        elif self.spread < 1:
            yield f"On this table it may move a posterior mean by about {self.spread:.1g} SD."

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        spread = self.spread if math.isfinite(self.spread) else None
        facts = {"verdict": self.verdict, "involves": self.involves, "spread": spread}
        return facts | {"reasons": list(self.reasons)}

    def __str__(self) -> str:
        return "\n- ".join([_HEADLINES[self.verdict], *self.reasons])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook_html([_HEADLINES[self.verdict], *self.reasons])
