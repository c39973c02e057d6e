"""From the command line's words to a table, models and settings."""

import json
import os
import re
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ogive.backends import DEFAULT_BACKENDS, check_backend
from ogive.errors import ModelError, listing
from ogive.files.draws.formats import expanded, runs_among
from ogive.files.reading import read
from ogive.models import named
from ogive.models.spec import Model
from ogive.models.table import folded
from ogive.models.variables import quote

_KEYWORDS = (
    *("scale", "link", "thresholds", "thresholds_by", "family"),
    *("levels", "missing", "reverse", "weights", "sampling_weights"),
)


@dataclass(frozen=True, eq=False)
class Inputs:
    table: pd.DataFrame
    models: dict[str, Model]
    paths: list[str]  # Every file that was read, which no output may replace.

    @property
    def model(self) -> Model:
        if len(self.models) > 1:
            raise ModelError(
                f"Give one model, not {listing(self.models)}; `compare` takes several."
            )
        return next(iter(self.models.values()))


def read_inputs(options: Namespace, both_named: bool = False) -> Inputs:
    """`both_named`: --response alone stands for both named models."""
    tables: list[str] = []
    files, formulas = list(options.model), list(options.formula)
    for word in options.inputs:
        if word.lower().endswith(".toml"):
            files.append(word)
        elif "~" in word[1:] and not os.path.exists(word):
            formulas.append(word)
        else:
            tables.append(word)
    if len(tables) != 1:
        given = f", not {listing(tables)}" if tables else ""
        raise ModelError(f"Give one table{given}; a model file must end in .toml.")
    stems = [Path(path).stem for path in files]
    names = stems if len(set(stems)) == len(stems) else files
    models = {name: Model.from_toml(path) for name, path in zip(names, files, strict=True)}
    models |= {formula: Model(formula) for formula in formulas}
    table = read(tables[0], **reading(options))
    if options.items:
        if options.response:
            raise ModelError("--items and --response both name the response; give one of them.")
        options.response = f"items({', '.join(_span(word, table) for word in options.items)})"
    if research := _research_model(options):
        models |= research
    elif options.response:
        if options.response.lstrip().startswith("items("):
            options.group = options.group or "item"
        probit, odds = named.heteroscedastic_probit, named.proportional_odds
        chosen = [odds if options.proportional_odds else probit]
        if both_named and not models:
            chosen = [probit, odds]
        for build in chosen:
            models[build.__name__] = build(options.response, options.group, pooled=options.pooled)
    elif options.group or options.pooled or options.proportional_odds:
        raise ModelError("--group, --pooled and --proportional-odds need --response; add it.")
    if not models:
        raise ModelError(
            "Give a model: a formula such as 'rating ~ price', a .toml file, or --response."
        )
    used = {name for model in models.values() for name in model.columns()}
    models = {name: _with_options(model, options, table, used) for name, model in models.items()}
    return Inputs(table, models, files + tables)


def sampling(options: Namespace) -> dict[str, Any]:
    keywords = {name: getattr(options, name) for name in ("chains", "draws", "seed")}
    return keywords | {"progress": not options.quiet}


def validating(options: Namespace) -> dict[str, Any]:
    limits = {"budget": options.budget, "timeout": options.timeout}
    return sampling(options) | limits | {"options": nuts_options(options)}


def nuts_options(options: Namespace) -> dict[str, Any]:
    given = {"target_accept": options.target_accept, "max_depth": options.max_depth}
    if options.starts:
        try:
            given["starts"] = json.loads(Path(options.starts).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise ModelError(
                f'Cannot read {options.starts!r} ({error}); give JSON such as {{"price": 0.1}}.'
            ) from None
    return {name: value for name, value in given.items() if value is not None}


def naming(options: Namespace) -> dict[str, Any]:
    return {
        "rename": _pairs(options.rename, "mu_hat=mu"),
        "derived": _pairs(options.derived, "gap=c[2] - c[1]", first=True),
    }


def runs_of_files(words: list[str]) -> dict[str, list[Path]]:
    """Each run's files by its name. A shell may have spelt out a file for every chain.

    A report is sent on, so a name has the folders above a file only to tell two apart.
    """
    named, loose = {}, []
    for word in words:
        name, _, path = word.partition("=")
        if path and not os.path.exists(word):
            if name in named:
                raise ModelError(f"Two runs are called {name!r}; name each, or join files with *.")
            named[name] = expanded(path)
        else:
            loose += [(word, path) for path in expanded(word)]
    word_of = {path: word for word, path in loose}
    runs = runs_among(list(word_of))
    given = [os.path.commonprefix([word_of[path] for path in files]) for files in runs]  # noqa: RUF071
    given = [x if x in words else f"{x}*" for x in given]
    short = [Path(x).name if Path(x).is_absolute() else x for x in given]
    names = next(
        (x for x in (short, given) if len({*x, *named}) == len(runs) + len(named)),
        [str(files[0]) for files in runs],
    )
    return dict(zip(names, runs, strict=True)) | named


def backends(options: Namespace) -> list[str]:
    names = [name for word in options.backends or DEFAULT_BACKENDS for name in word.split(",")]
    for name in names:
        check_backend(name)
    return names


def _research_model(options: Namespace) -> dict[str, Model]:
    items = options.item_response or options.person or options.item
    if not (items or options.stable):
        return {}
    if not options.response:
        raise ModelError("--item-response, --person, --item and --stable need --response; add it.")
    if options.pooled or options.proportional_odds or (items and (options.stable or options.group)):
        raise ModelError(
            "Choose one named model: --stable goes with --group, and --item-response with "
            "--person and --item."
        )
    if options.stable:
        return {"stable_opinions": named.stable_opinions(options.response, options.group)}
    columns = {name: getattr(options, name) for name in ("person", "item", "weights")}
    return {"item_response": named.item_response(options.response, **columns)}


def _span(word: str, table: pd.DataFrame) -> str:
    """A column or FIRST:LAST, as a formula spells it. A name may itself hold a colon."""
    names = set(map(folded, table.columns))
    splits = [(word[: colon.start()], word[colon.end() :]) for colon in re.finditer(":", word)]
    if folded(word) in names or not splits:
        return quote(word)
    ends = max(splits, key=lambda pair: sum(folded(end) in names for end in pair))
    return ":".join(quote(end.strip()) for end in ends)


def _with_options(model: Model, options: Namespace, table: pd.DataFrame, used: set[str]) -> Model:
    """`used` are the columns of all the command's models."""
    given = {name: value for name in _KEYWORDS if (value := getattr(options, name)) is not None}
    # One word such as "poor,fair,good" cannot be a whole scale, so it is a list.
    if len(given.get("levels", ())) == 1:
        given["levels"] = given["levels"][0].split(",")
    if "missing" in given:
        given["missing"] = [part for word in given["missing"] for part in _listed(word, table)]
    model = replace(model, **given)
    of_others = used - set(model.columns())
    baselines = _pairs(options.baseline, "arm=placebo", first=True)
    items = _pairs(options.item_levels, "q1=0,1")
    return replace(
        model,
        priors={**model.priors, **_pairs(options.prior, "location=normal(0, 2)")},
        shape={**model.shape, **_pairs(options.shape, "alpha=1")},
        baselines={**model.baselines, **{k: v for k, v in baselines.items() if k not in of_others}},
        item_levels={**model.item_levels, **{k: v.split(",") for k, v in items.items()}},
    )


def _listed(word: str, table: pd.DataFrame) -> list[str]:
    """A word such as "-9,-8" is a list, and "Sorry, no idea" is one label."""
    parts = re.split(r",(?! )", word)
    return [word] if len(parts) > 1 and table.isin([word]).any(axis=None) else parts


def _pairs(words: list[str], example: str, first: bool = False) -> dict[str, str]:
    """Each word is cut at its last "=", or at its `first` if the value may hold one."""
    if wrong := [word for word in words if "=" not in word]:
        raise ModelError(f"Write {wrong[0]!r} as NAME=VALUE, as in {example!r}.")
    parts = (word.partition("=") if first else word.rpartition("=") for word in words)
    return {name.strip(): value for name, _, value in parts}


def reading(options: Namespace) -> dict[str, Any]:
    names = "sheet", "header", "separator", "decimal", "encoding", "totals"
    return {name: getattr(options, name) for name in names}
