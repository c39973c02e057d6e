"""One run of a calibration: true values, their data, and a sampler's draws for those data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Draws, Settings
from ogive.comparisons.simulators import Simulate, simulated_by
from ogive.diagnostics import LEAST_DRAWS, Diagnostics, allowing_ties, diagnose
from ogive.errors import DataError, listing
from ogive.files.draws import check_chains, read_draws
from ogive.files.draws.named import Variable
from ogive.fitting import Sampler, check_room, run_backend
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.outputs import parameter_names, to_user
from ogive.own_samplers import arguments, seeded_call


class Trial(ABC):
    truth: Floats  # Laid out like one draw. It and `names` are known once `draw` has been called.
    names: list[str]  # Of the quantities.
    can_grow: bool

    @abstractmethod
    def draw(self, settings: Settings) -> Draws: ...

    @abstractmethod
    def quantities(self, values: Floats) -> Floats:
        """What is ranked [draw, quantity], from values [draw, parameter]."""

    @abstractmethod
    def diagnose(self, values: Floats) -> Diagnostics: ...


def simulated(design: Design, seed: int, run: int) -> tuple[Floats, Design]:
    """The true canonical parameters and the data of one run, to look into it by hand."""
    rng = np.random.default_rng([seed, run, 0])
    truth = reference.draw_prior(design, 1, rng)[0]
    return truth, design.with_cells(reference.draw_cells(design, truth, rng))


class ModelTrial(Trial):
    """Its quantities are the parameters in the user's units, the log likelihood and log prior."""

    def __init__(self, design: Design, sampler: Sampler, seed: int, run: int) -> None:
        self.truth, self.design = simulated(design, seed, run)
        self.sampler, self.can_grow = sampler, getattr(sampler, "takes_draws", True)
        self.names = [*parameter_names(design), "log likelihood", "log prior"]

    def draw(self, settings: Settings) -> Draws:
        check_room(self.design, settings)
        return run_backend(self.sampler, self.design, settings)

    def quantities(self, values: Floats) -> Floats:
        parts = reference.log_likelihood, reference.log_prior
        logs = np.stack([part(self.design, values) for part in parts], axis=-1)
        logs[np.isnan(logs)] = -np.inf
        return np.concatenate([to_user(self.design, values), logs], axis=-1)

    def diagnose(self, values: Floats) -> Diagnostics:
        found = diagnose(self.quantities(values))
        found.stuck[self.design.size :] = False  # The likelihood or a flat prior may be constant.
        return found


@dataclass(frozen=True)
class OwnModel:
    simulate: Simulate
    sample: Callable[..., Any]
    log_likelihood: Callable[..., float] | None


class OwnTrial(Trial):
    """Its quantities are the true values that the sampler also returns, and the log likelihood."""

    def __init__(self, model: OwnModel, seed: int, run: int) -> None:
        self.model, self.can_grow = model, "draws" in arguments(model.sample)
        self.true, self.data = simulated_by(model.simulate, np.random.default_rng([seed, run, 0]))

    def draw(self, settings: Settings) -> Draws:
        sizes: dict[str, Any] = {"chains": settings.chains, "draws": settings.draws}
        returned = seeded_call(self.model.sample, (self.data,), settings.seed, **sizes)
        draws = read_draws(self._with_chains(returned), self.true)
        self.shapes = {k: np.shape(x) for k, x in self.true.items() if k in draws.variables}
        if not self.shapes:
            raise DataError(
                f"`sample` returned {listing(draws.variables, 5)}, and `simulate` "
                f"{listing(self.true, 5)}; use the same names"
            )
        own = {name: self._like_truth(name, draws.variables[name]) for name in self.shapes}
        self.names = [element for name, x in own.items() for element in x.element_names(name)]
        self.names += ["log likelihood"] * (self.model.log_likelihood is not None)
        self.truth = np.concatenate([np.ravel(self.true[name]) for name in own], dtype=float)
        flat = [x.numbers(name).reshape(*x.values.shape[:2], -1) for name, x in own.items()]
        check_chains(flat[0].shape, LEAST_DRAWS)
        return Draws(np.concatenate(flat, axis=2), np.nan, divergences=draws.divergences)

    def _with_chains(self, returned: Any) -> Any:
        """Only the truth's shapes can tell that arrays are [draw, ...], of a single chain."""
        shared = [k for k in self.true if k in returned] if isinstance(returned, dict) else []
        if shared and all(np.ndim(returned[k]) == 1 + np.ndim(self.true[k]) for k in shared):
            return {name: np.asarray(values)[None] for name, values in returned.items()}
        return returned

    def _like_truth(self, name: str, variable: Variable) -> Variable:
        shape, given = self.shapes[name], variable.values.shape
        if given[2:] == shape:
            return variable
        raise DataError(
            f"the true {name!r} has the shape {shape}, and its draws {given}; return them as "
            "[chain, draw, ...]"
        )

    def quantities(self, values: Floats) -> Floats:
        if self.model.log_likelihood is None:
            return values
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])[:-1]
        logs = []
        for draw in values:
            parts = zip(self.shapes.items(), np.split(draw, ends), strict=True)
            point = {name: self._typed(name, part.reshape(shape)) for (name, shape), part in parts}
            logs.append(np.sum(self.model.log_likelihood(point, self.data)))
        return np.column_stack([values, np.where(np.isnan(logs), -np.inf, logs)])

    def _typed(self, name: str, values: Floats) -> Any:
        """A discrete parameter may serve as an index."""
        kind = np.asarray(self.true[name]).dtype
        return (values.astype(kind) if kind.kind in "biu" else values)[()]

    def diagnose(self, values: Floats) -> Diagnostics:
        return allowing_ties(diagnose(values), values)
