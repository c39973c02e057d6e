"""The kinds of term that add up to mu, log sigma and a link's shapes."""

from ogive.models.terms.base import Term
from ogive.models.terms.group import GroupTerm
from ogive.models.terms.linear import LinearTerm

TERMS: tuple[type[Term], ...] = (LinearTerm, GroupTerm)
