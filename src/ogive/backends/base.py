"""What every backend takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from ogive.arrays import Floats
from ogive.models.design import Design


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int = 1000  # Kept in each chain.
    seed: int = 0  # From 0 to 2**31 - 1. It alone decides the draws, on any number of cores.
    warmup: int | None = None  # None: the backend's own choice.
    progress: bool = False  # Show progress on stderr. Nothing ever goes to stdout.
    starts: tuple[Floats, ...] = ()  # For NUTS: canonical points near which the chains begin.


@dataclass(frozen=True, eq=False)
class Draws:
    values: Floats  # [chain, draw, canonical parameter]
    seconds: float  # From the Design to the draws, with warm-up and without compilation.
    compile_seconds: float = 0.0
    divergences: int = 0
    problem: str = ""  # Why the sampler itself does not trust them, with the remedy.
    thinning: int = 1  # Transitions for each draw kept.
    stats: dict[str, Floats] = field(default_factory=dict)  # [chain, draw], by ArviZ's names.


@dataclass(frozen=True)
class Density:
    """The density that a backend really samples, over its own `design.size` free parameters u.

    Each function takes a batch [point, design.size], and every real u is in the support.
    """

    logp: Callable[[Floats], Floats]  # [point], Jacobian included, up to a constant.
    gradient: Callable[[Floats], Floats]  # [point, design.size]
    to_canonical: Callable[[Floats], Floats]  # [point, design.size]


class Backend(Protocol):
    def sample(self, design: Design, settings: Settings) -> Draws: ...

    def density(self, design: Design) -> Density | None:
        """None for a sampler that never evaluates the density."""
