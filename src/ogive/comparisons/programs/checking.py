"""`check_program`: hold a hand-written program's density against the reference.

Its log density, less the log Jacobian of its map to the canonical parameters, less the reference
log density, is the *residual*. For the same model that is one constant. So each variable is moved
on its own, and those that change the residual are the ones that the difference involves.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from ogive._runtime.isolation import cause
from ogive.arrays import Floats, Ints
from ogive.backends.base import Settings
from ogive.comparisons.programs.base import Foreign, OutOfRange
from ogive.comparisons.programs.result import ProgramCheck
from ogive.comparisons.sampling import checked_design
from ogive.errors import BackendError, DataError, ModelError, OgiveError
from ogive.files.draws.canonical import canonical_values
from ogive.files.draws.named import NamedDraws, Variable
from ogive.files.draws.naming import Derived, Rename, renamed, with_derived
from ogive.fitting import sample
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.outputs import outputs, parameter_names
from ogive.models.spec import Model

MOST_PARAMETERS = 500  # Each point takes a whole Jacobian.
_PILOT = Settings(chains=2, draws=100, seed=0)
_MOVE = 0.5  # In latent units: wide enough for a weak prior to show.
_MOST_HALVINGS = 20
_MOST_ELEMENTS = 12  # Of a variable, for each to be moved on its own too.
_POSTERIOR_POINTS = 8
_LEAST_PROBABILITY = 1e-9  # A plain difference of two CDFs keeps its digits down to here.
_STEP, _SMALLEST = 1e-5, 1e-2  # Of a difference, relative to the coordinate or to this.
_NEWTON_STEPS, _CLOSE = 100, 1e-7
# What rounding may change the residual by: in all, and for each unit of the density and its change.
_TOLERANCE, _OF_DENSITY, _OF_CHANGE = 1e-4, 1e-10, 1e-6


def check_program(
    model: Model,
    data: Any,
    program: Any,
    program_data: Any = None,
    *,
    rename: Rename = None,
    derived: Derived = None,
) -> ProgramCheck:
    """Say whether a hand-written program is the model: "same", "different" or "inconclusive".

    Args:
        model: What the program should be.
        data: A DataFrame.
        program: A .stan file or `CmdStanModel`, a `pymc.Model`, or a NumPyro model function. Its
            variables must include the model's parameters, in the units that a fit reports.
        program_data: The same answers as the program takes them: for Stan a dict or a JSON file,
            and for NumPyro the function's keywords or arguments.
        rename: As in `agree`, to give its variables the names that a fit reports.
        derived: Likewise, to work out a parameter that it lacks.
    """
    design = checked_design(model, data, _PILOT)
    if design.size > MOST_PARAMETERS:
        raise ModelError(
            f"The model has {design.size:,} parameters, and the limit is {MOST_PARAMETERS}; check "
            "it and the program on a part of the table, with fewer groups."
        )
    try:
        with np.errstate(all="ignore"), _opened(program, program_data) as foreign:
            return _checked(design, foreign, partial(_canonical, design, foreign, rename, derived))
    except OgiveError, MemoryError:
        raise
    except Exception as error:  # A user's program can raise anything.
        raise BackendError(
            f"The program could not be run ({cause(error)}); check it, and its `program_data`."
        ) from error


def _opened(program: Any, data: Any) -> AbstractContextManager[Foreign]:
    if isinstance(program, str | PathLike) or hasattr(program, "exe_file"):
        language = "stan"
    elif hasattr(program, "free_RVs"):
        language = "pymc"
    elif callable(program):
        language = "numpyro"
    else:
        raise ModelError("Give `program` as a .stan file, a pymc.Model or a NumPyro function.")
    return import_module(f"ogive.comparisons.programs.with_{language}").opened(program, data)


def _canonical(
    design: Design, foreign: Foreign, rename: Rename, derived: Derived, points: Floats
) -> Floats:
    variables = {k: Variable.unlabelled(x[None]) for k, x in foreign.variables(points).items()}
    [draws] = with_derived(renamed({"program": NamedDraws(variables)}, rename), derived).values()
    try:
        return canonical_values(design, draws)[0][0]
    except DataError as error:
        raise DataError(f"Cannot use the program's variables: {error}") from error


def _checked(design: Design, foreign: Foreign, canonical: Callable[..., Floats]) -> ProgramCheck:
    names, probe = np.array(parameter_names(design), object), _Probe(design, foreign, canonical)
    sizes = len(foreign.start), design.size
    if sizes[0] != sizes[1]:
        fixed = ~probe.jacobian(foreign.start).any(axis=1)
        return ProgramCheck(sizes, dict.fromkeys(names[fixed], np.nan))
    pilot = sample("gibbs", design, _PILOT).values.reshape(-1, design.size)
    draws = pilot[:: len(pilot) // _POSTERIOR_POINTS]
    if not probe.settle(draws[0]):
        missed = ~(np.abs(canonical(probe.point[None])[0] - draws[0]) < _MOVE / 100)
        return ProgramCheck(sizes, {}, unchecked=tuple(names[missed] if missed.any() else names))
    changes: dict[str, float] = {}
    unchecked = []
    for output in outputs(design):
        at = output.positions[output.positions >= 0]
        change = probe.change(at) if len(at) else 0.0
        if np.isnan(change):
            unchecked.append(output.name)
        elif change:
            few = 1 < len(at) <= _MOST_ELEMENTS
            each = {names[one]: probe.change(one[None]) for one in at} if few else {}
            some = {name: own for name, own in each.items() if own > 0}
            changes |= some if 0 < len(some) < len(at) else {output.name: change}
    spread = np.nanstd([probe.residual_at(draw) for draw in draws], ddof=1) if changes else 0.0
    estimated = tuple(output.name for output in outputs(design) if output.positions.max() >= 0)
    return ProgramCheck(sizes, changes, float(spread), tuple(unchecked), estimated)


class _Probe:
    """Takes the program to given canonical points, and measures the residual there."""

    def __init__(self, design: Design, foreign: Foreign, canonical: Callable[..., Floats]) -> None:
        self.design, self.foreign, self.canonical = design, foreign, canonical
        self.point, self.rng = foreign.start, np.random.default_rng(0)

    def jacobian(self, point: Floats) -> Floats:
        """[canonical parameter, coordinate]"""
        steps = _STEP * np.maximum(np.abs(point), _SMALLEST)
        above, below = np.split(self.canonical(point + np.kron([[1], [-1]], np.diag(steps))), 2)
        return (above - below).T / (2 * steps)

    def settle(self, centre: Floats) -> bool:
        """Go to the point that all moves start from."""
        self.point, arrived = self._towards(centre)
        if arrived:
            self.centre, self.slope = centre, self.jacobian(self.point)
            self.density = float(reference.log_density(self.design, centre))
            self.residual = self.residual_at(centre)
            self.least = min(_LEAST_PROBABILITY, self._least_probability(centre) / 10)
        return arrived and bool(np.isfinite(self.residual))

    def change(self, at: Ints) -> float:
        """The residual's change when these move: 0 if it is rounding, and NaN if they cannot."""
        direction, changes = np.zeros(self.design.size), []
        direction[at] = self.rng.choice([-1, 1], len(at)) * self.rng.uniform(0.5, 1, len(at))
        unit = min(self.design.unit, 1.0) if self.design.family.discrete else self.design.unit
        for move in direction * _MOVE * unit, -direction * _MOVE * unit:
            for halvings in range(_MOST_HALVINGS):
                target = self.centre + move / 2**halvings
                density = float(reference.log_density(self.design, target))
                if not (np.isfinite(density) and self._least_probability(target) > self.least):
                    continue
                if np.isfinite(change := abs(self.residual_at(target) - self.residual)):
                    rounding = _OF_DENSITY * abs(density) + _OF_CHANGE * abs(density - self.density)
                    changes.append(change if change > _TOLERANCE + rounding else 0.0)
                    break
        return max(changes, default=np.nan)

    def residual_at(self, target: Floats) -> float:
        """NaN if the program cannot go there."""
        point, arrived = self._towards(target, self.slope)
        try:
            own = self.foreign.log_density(point[None])[0] if arrived else np.nan
            volume = np.linalg.slogdet(self.jacobian(point))[1] if np.isfinite(own) else np.nan
        except OutOfRange:
            return np.nan
        reached = self.canonical(point[None])[0]
        return float(own - volume - reference.log_density(self.design, reached))

    def _least_probability(self, values: Floats) -> float:
        if not self.design.family.discrete:
            return 1.0
        cells = self.design.cells
        return float(
            np.exp(reference.log_probability(self.design, values, cells.row, cells.y).min())
        )

    def _towards(self, target: Floats, slope: Floats | None = None) -> tuple[Floats, bool]:
        """Newton's method, which keeps a Jacobian for as long as it gains well."""
        point = self.point
        gap = target - self.canonical(point[None])[0]
        for _ in range(_NEWTON_STEPS):
            if (distance := np.linalg.norm(gap)) <= _CLOSE * (1 + np.linalg.norm(target)):
                return point, True
            try:
                fresh, slope = slope is None, self.jacobian(point) if slope is None else slope
                step = np.linalg.solve(slope, gap)
            except OutOfRange, np.linalg.LinAlgError:
                break
            better = self._along(point, step, target, distance, _MOST_HALVINGS if fresh else 1)
            if better is None and fresh:
                break
            point, gap = better or (point, gap)
            slope = slope if np.linalg.norm(gap) < distance / 4 else None
        return point, False

    def _along(
        self, point: Floats, step: Floats, target: Floats, distance: Any, tries: int
    ) -> tuple[Floats, Floats] | None:
        """The first of ever shorter steps that comes nearer, and the gap that it leaves."""
        for halvings in range(tries):
            moved = point + step / 2**halvings
            try:
                gap = target - self.canonical(moved[None])[0]
            except OutOfRange:
                continue
            if np.linalg.norm(gap) < distance:
                return moved, gap
        return None
