"""`Thresholds`: their rule, as known values and a map from the estimated ones, and their prior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import ModelError
from ogive.models import structures
from ogive.models.distributions import draw, log_kernel
from ogive.models.links.base import Link, PlainLink
from ogive.models.parameters import Parameter
from ogive.models.prior import Prior

_FLAT = 1e6  # An SD.


@dataclass(frozen=True, eq=False)
class Thresholds:
    """All sets of thresholds in one flat vector. The Gaussian family has one empty set."""

    rule: str  # "free", "pinned" (one set, outer two known), "fixed" (one set) or "none"
    offsets: Ints  # Set s is offsets[s]:offsets[s + 1].
    known: Floats  # NaN where it is not.
    row_set: Ints  # The set that each row uses.
    # normal or student_t: a sorted sample. uniform: flat and ordered (pinned only).
    # dirichlet: on the category probabilities at mu = 0 and sigma = 1 (free only).
    # logistic_normal: on the gaps' shares of a set's range, whose ends if free are a sorted pair.
    # first_normal: on the first threshold, with flat gaps (free only).
    prior: Prior
    by: str | None  # The factor whose levels are the sets.
    levels: Ints  # [set, category]: the position in `Design.levels`, or -1 past the set's end.
    structure: str = ""  # One of STRUCTURES, by which some free thresholds follow from the others.

    @cached_property
    def estimated(self) -> Bools:
        if not self.structure:
            return np.isnan(self.known)
        chosen = (structures.estimated_steps(self.structure, size - 1) for size in self.categories)
        places = [start + steps for start, steps in zip(self.offsets, chosen, strict=False)]
        return np.isin(np.arange(len(self.known)), np.concatenate(places))

    @cached_property
    def estimated_offsets(self) -> Ints:
        """As `offsets`, among the estimated ones."""
        return np.append(0, np.cumsum(self.estimated))[self.offsets]

    @cached_property
    def steps(self) -> Ints:
        """Each threshold's place in its set."""
        return np.arange(len(self.known)) - np.repeat(self.offsets[:-1], self.categories - 1)

    @cached_property
    def ties(self) -> sparse.csr_array:
        """The derivatives [threshold, estimated threshold]."""
        if not self.structure:
            return sparse.eye_array(len(self.known), format="csr")[:, self.estimated]
        blocks = [structures.ties(self.structure, size - 1) for size in self.categories]
        return sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, blocks))))

    @property
    def words(self) -> str:
        by = f" for each {self.by!r}" if self.by else ""
        return f"thresholds: {self.structure or self.rule}{by}"

    @cached_property
    def categories(self) -> Ints:
        """The number of categories of each set."""
        return np.diff(self.offsets) + 1

    def complete(self, estimated: Floats) -> Floats:
        """All thresholds [..., len(known)] from the estimated ones."""
        if self.structure:
            flat = estimated.reshape(-1, estimated.shape[-1])
            return (flat @ self.ties.T).reshape(*estimated.shape[:-1], -1)
        full = np.tile(self.known, (*estimated.shape[:-1], 1))
        full[..., self.estimated] = estimated
        return full

    @property
    def unknowns(self) -> tuple[Parameter, ...]:
        size = int(self.estimated.sum())
        return (Parameter("thresholds", (size,), "ordered", self.prior),) if size else ()

    @property
    def is_reversed(self) -> Bools:
        """The sets whose categories run from the highest to the lowest."""
        return self.levels[:, 0] > self.levels[:, 1]

    @cached_property
    def keyed_levels(self) -> Ints:
        """`levels`, with each reversed item scored so that a higher mu counts for more."""
        exists = self.levels >= 0
        return np.where(exists, np.sort(np.where(exists, self.levels, 2**31)), -1)

    @property
    def marginal_prior(self) -> Prior:
        """Roughly, the prior of any one threshold."""
        prior = self.prior
        if self.rule == "pinned" and prior.family in ("uniform", "logistic_normal"):
            return Prior("uniform", lower=self.known[0], upper=self.known[-1])
        if prior.family == "logistic_normal":  # Each lies between two ends that have this prior.
            return Prior("normal", prior.loc, prior.scale)
        if prior.family == "first_normal":
            return Prior("normal", prior.loc, prior.scale if len(self.known) == 1 else _FLAT)
        return Prior("normal", scale=2.5) if prior.family == "dirichlet" else prior

    def log_prior(self, estimated: Floats, link: Link) -> Floats:
        """Up to a constant: [...]. This and `draw_prior` are for a Design's `ordered_sets`."""
        if not self.estimated.any():
            return np.zeros(estimated.shape[:-1])
        prior, offsets, cuts = self.prior, self.offsets, self.complete(estimated)
        lower = np.insert(cuts, offsets[:-1], -np.inf, axis=-1)
        upper = np.insert(cuts, offsets[1:], np.inf, axis=-1)
        if prior.family == "dirichlet":
            assert isinstance(link, PlainLink)
            total = link.log_pdf(cuts).sum(axis=-1)
            if prior.shape != 1:
                total += (prior.shape - 1) * link.log_interval(lower, upper).sum(axis=-1)
        elif prior.family == "logistic_normal":
            sets = np.split(cuts, offsets[1:-1], -1)
            total = np.sum([_logistic_normal(prior, one) for one in sets], axis=0)
        elif prior.family == "first_normal":
            total = log_kernel(replace(prior, family="normal"), cuts[..., 0])
        else:
            total = log_kernel(prior, estimated).sum(axis=-1)
        return np.where((lower <= upper).all(axis=-1), total, -np.inf)

    def draw_prior(self, draws: int, link: Link, rng: np.random.Generator) -> Floats:
        if self.rule == "pinned":
            return self._draw_pinned(draws, rng)
        sizes = self.categories if self.rule == "free" else ()
        sets = [self._draw_free(size - 1, draws, link, rng) for size in sizes]
        return np.hstack([np.empty((draws, 0)), *sets])

    def _draw_pinned(self, draws: int, rng: np.random.Generator) -> Floats:
        count, ends = len(self.known), self.known[[0, -1]]
        if self.prior.family == "logistic_normal":
            return _share_out(self.prior, np.tile(ends, (draws, 1)), count, rng)[:, 1:-1]
        within = replace(self.prior, lower=ends[0], upper=ends[1])
        return np.sort(draw(within, (draws, count - 2), rng))

    def _draw_free(self, count: int, draws: int, link: Link, rng: np.random.Generator) -> Floats:
        prior = self.prior
        if prior.family == "dirichlet":
            assert isinstance(link, PlainLink)
            shares = rng.dirichlet(np.full(count + 1, prior.shape), draws)
            return link.quantile(shares.cumsum(axis=1)[:, :-1])
        if prior.family == "first_normal" and count > 1:
            raise ModelError(
                "Nothing can be drawn from the flat gaps of first_normal; give the thresholds "
                "another prior, such as normal(0, 5)."
            )
        if prior.family in ("logistic_normal", "first_normal"):
            ends = np.sort(rng.normal(prior.loc, prior.scale, (draws, min(count, 2))))
            return _share_out(prior, ends, count, rng) if count > 2 else ends
        return np.sort(draw(prior, (draws, count), rng))


def _share_out(prior: Prior, ends: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` thresholds from one end to the other, whose gaps have logistic-normal shares."""
    logs = prior.shape * rng.standard_normal((len(ends), count - 1))
    ladder = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
    shares = np.insert(ladder / ladder[:, -1:], 0, 0.0, axis=1)
    return ends[:, :1] + np.diff(ends) * shares


def _logistic_normal(prior: Prior, cuts: Floats) -> Floats:
    """One set: a normal density for each end, and a logistic-normal one for the gaps' shares."""
    ends = log_kernel(replace(prior, family="normal"), cuts[..., [0, -1]])
    if cuts.shape[-1] == 1:
        return ends[..., 0]
    # Thresholds that were rounded to one number had a gap too small to show, not one of zero.
    gaps = np.maximum(np.diff(cuts), np.spacing(np.abs(cuts[..., 1:])))
    logs = np.log(gaps)
    squares = logs.var(axis=-1) * logs.shape[-1]
    jacobian = np.log(gaps.sum(axis=-1)) - logs.sum(axis=-1)
    return ends.sum(axis=-1) - squares / (2 * prior.shape**2) + jacobian
