"""The families: how a row's latent distribution gives its answers."""

from ogive.models.families.base import Family
from ogive.models.families.cumulative import Cumulative
from ogive.models.families.gaussian import Gaussian
from ogive.models.families.stepwise import Adjacent, Sequential

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind for kind in (Cumulative, Sequential, Adjacent, Gaussian)
}
