"""The kinds of term that add up to mu, log sigma, a link's shapes and the shift at each step."""

from ogive.models.terms.base import Term
from ogive.models.terms.group import GroupTerm
from ogive.models.terms.linear import LinearTerm
from ogive.models.terms.monotonic import MonotonicTerm
from ogive.models.terms.nominal import NominalTerm
from ogive.models.terms.smooth import SmoothTerm

TERMS: tuple[type[Term], ...] = (LinearTerm, GroupTerm, MonotonicTerm, NominalTerm, SmoothTerm)
