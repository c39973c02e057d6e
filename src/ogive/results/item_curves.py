"""The figure of each item's answers against the trait."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ogive.arrays import Floats
from ogive.drawing.panels import MOST_PANELS, chosen_panels, titled_panels
from ogive.drawing.style import finish, short
from ogive.models.families.base import Conditions
from ogive.results.grid import Question
from ogive.results.groups import level_draws
from ogive.results.items import roles
from ogive.results.latent import Posterior


def item_curves(
    posterior: Posterior, cuts: Floats, items: Iterable[Any] | None, converged: bool
) -> Figure:
    """`cuts` are the thresholds [draw, threshold] in the user's units."""
    design, family, trait = posterior.design, posterior.design.family, np.linspace(-4, 4, 81)
    item, sets = roles(design)[1], design.thresholds
    names = design.factors[item].labels
    chosen = chosen_panels(items, names, np.arange(min(len(names), MOST_PANELS)))
    step = max(1, len(cuts) // 400)
    [grid] = Question(posterior.thinned(step), None, "typical").grids(item)
    figure, panels = titled_panels([names[at] for at in chosen], sharey=True)
    colours, drawn = colormaps["viridis"](np.linspace(0.9, 0, len(design.levels))), {}
    for axes, at in zip(panels, chosen.tolist(), strict=True):
        scale, *shape = (
            level_draws(grid, name, np.array([at])).T for name in design.parameters[1:]
        )
        row = np.flatnonzero(sets.row_set == at)[:1]
        given = Conditions([trait, np.log(scale), *shape], cuts[::step], sets, row)
        # With two categories, one curve says it all.
        for k in range(int(sets.categories[at] == 2), sets.categories[at] if len(row) else 0):
            y = np.array([k])
            chance = np.exp(
                family.log_probability(family.ingredients(given, y), y, sets.categories[at])
            )
            level = sets.levels[at, k]
            band = np.quantile(chance, [0.025, 0.975], axis=0)
            axes.fill_between(trait, *band, color=colours[level], alpha=0.18, linewidth=0)
            [drawn[level]] = axes.plot(trait, chance.mean(axis=0), color=colours[level])
        axes.set(xlim=(-4, 4), ylim=(0, 1))
    shown = sorted(drawn)[:: 1 + len(drawn) // 16]
    answers = [short(design.levels.labels[level]) for level in shown]
    figure.legend([drawn[k] for k in shown], answers, loc="outside right center", title="Answer")
    figure.supxlabel("Trait")
    figure.supylabel("Probability")
    cut = f", first {len(chosen)} of {len(names):,} items" * (
        items is None and len(chosen) < len(names)
    )
    return finish(figure, f"Item curves with 95% bands{cut}", (), converged)
