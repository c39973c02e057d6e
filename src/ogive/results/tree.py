"""A fit's draws as an ArviZ tree."""

from typing import TYPE_CHECKING

from ogive.arrays import Floats
from ogive.models.design import Design
from ogive.models.outputs import named, outputs

if TYPE_CHECKING:
    from xarray import DataTree


def posterior_tree(design: Design, user: Floats, attrs: dict[str, str | int | float]) -> "DataTree":
    """`user` is [chain, draw, parameter] in the user's units."""
    import xarray

    values, labelled = named(design, user), [o for o in outputs(design) if o.dimension]
    dimensions = {output.name: (output.dimension,) for output in labelled}
    posterior = xarray.Dataset(
        {name: (("chain", "draw", *dimensions.get(name, ())), v) for name, v in values.items()},
        {"chain": range(user.shape[0]), "draw": range(user.shape[1])}
        | {output.dimension: output.labels for output in labelled},
        attrs,
    )
    return xarray.DataTree.from_dict({"posterior": posterior})
