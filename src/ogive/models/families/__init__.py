"""The families: how a row's latent distribution gives its answers."""

from ogive.models.families.base import Family
from ogive.models.families.cumulative import Cumulative
from ogive.models.families.gaussian import Gaussian

FAMILIES: dict[str, type[Family]] = {"ordinal": Cumulative, "gaussian": Gaussian}
