"""The parts of a Design: its parameters, terms, links and families."""

import pickle
import re
import subprocess
import sys
import zlib
from pathlib import Path

import metropolis
import numpy as np
import pytest
from tables import survey

import ogive
from ogive.backends.base import Settings
from ogive.models import reference, table
from ogive.models.links import LINKS
from ogive.models.links.base import Link, PlainLink, link_named
from ogive.models.outputs import from_user, parameter_names, to_user
from ogive.models.reference import draw_prior
from ogive.results.latent import Posterior, fitted_outcomes

SOURCE = Path(ogive.__file__).parent
SHAPES = {"alpha": 1.4, "beta": 0.3}


def test_the_layout_follows_from_the_parameters():
    model = ogive.Model("y ~ x + (1 + z || rater) + (1 | item)", priors={"sd(item)": "constant(2)"})
    design = ogive.lower(model, survey())
    assert [(u.name, u.shape, u.support, u.times) for u in design.unknowns] == [
        ("x", (1,), "real", None),
        ("1|rater", (20,), "real", "sd(1|rater)"),
        ("1|item", (12,), "real", None),
        ("z|rater", (20,), "real", "sd(z|rater)"),
        ("scale.Intercept", (1,), "real", None),
        ("sd(1|rater)", (), "positive", None),
        ("sd(z|rater)", (), "positive", None),
        ("thresholds", (3,), "ordered", None),
    ]
    assert design.sd_positions == {"1|rater": 54, "z|rater": 55}
    assert design.threshold_slice == slice(56, 59) and design.size == 59
    values = draw_prior(design, 3, np.random.default_rng(0))
    for layout in values, np.asfortranarray(values), values[0]:
        assert all(np.shares_memory(view, layout) for view in design.split(layout).values())
    assert np.array_equal(design.join(design.split(values), 3), values)
    np.testing.assert_allclose(from_user(design, to_user(design, values)), values)


@pytest.mark.parametrize("name", LINKS)
def test_a_links_functions_describe_one_distribution(name):
    link, z = link_named(name), np.linspace(-1.9, 2.1, 9)  # A link may have a kink at 0.
    shapes = [SHAPES[shape] for shape in link.shapes]
    narrow = np.exp(link.log_interval(z - 0.01, z + 0.01, shapes, 10))
    np.testing.assert_allclose(link.density(z, shapes), narrow / 0.02, rtol=2e-3)
    shares = link.shares(z[None, :, None], shapes)
    np.testing.assert_allclose(shares, Link.shares(link, z[None, :, None], shapes))
    assert shares.sum() == pytest.approx(1)
    if isinstance(link, PlainLink):
        np.testing.assert_allclose(np.exp(link.log_cdf(z)) + np.exp(link.log_survival(z)), 1)
        np.testing.assert_allclose(link.quantile(np.exp(link.log_cdf(z))), z, atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_predictions_are_the_familys_own_probabilities(link):
    model = ogive.Model("y ~ x + (1 | rater)", scale="h", link=link, thresholds_by="f")
    design = ogive.lower(model, survey(60))
    values, rows = draw_prior(design, 4, np.random.default_rng(0)), np.arange(design.rows)
    expected = design.family.probabilities(reference.conditions(design, values, rows))
    predicted = fitted_outcomes(Posterior(design, values), rows)[:, :-1]
    np.testing.assert_allclose(predicted, expected.transpose(1, 2, 0), atol=1e-10)


def test_a_new_link_is_one_module(tmp_path):
    text = (SOURCE / "models/links/logit.py").read_text()
    (tmp_path / "mine.py").write_text(text.replace("the logistic CDF", "my own CDF"))
    script = f"""
import sys
from ogive.models import links
links.__path__.append({str(tmp_path)!r})
exec(open(links.__file__).read(), vars(links))
import ogive.cli.parser
assert "mine" in ogive.cli.parser.LINKS and "numpy" not in sys.modules
data = dict(y=[1, 2, 3, 1, 3, 2, 3], x=[0, 1, 2, 3, 4, 5, 6])
mine, logit = (ogive.mle(ogive.Model("y ~ x", link=link), data) for link in ("mine", "logit"))
assert "my own CDF" in repr(mine)
assert abs(mine.predict(data) - logit.predict(data)).max().max() < 1e-4
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_backend_asks_a_part_for_its_density():
    borrowed = re.compile(
        r"family\.(link\.)?(log_|prob|dens|shares|cdf_)|(term|thresholds)\.log_prior"
    )
    files = [*(SOURCE / "backends").rglob("*.py"), *(SOURCE / "stan").rglob("*.py")]
    assert files and not [file.name for file in files if borrowed.search(file.read_text())]
    assert borrowed.search((SOURCE / "models/reference.py").read_text())


def test_columns_are_hashed_only_when_needed_and_never_pickled(monkeypatch):
    hashed, digest = [], table._digest
    monkeypatch.setattr(table, "_digest", lambda values: hashed.append(1) or digest(values))
    design = ogive.lower(ogive.Model("y ~ x"), survey().assign(name="A Private Name"))
    assert not hashed
    pickled = pickle.dumps(design)
    assert hashed and b"Private" not in pickled
    assert pickle.loads(pickled).source.digests == dict(design.source.digests)


def test_a_sampler_written_for_the_first_release_still_runs():
    text = Path(metropolis.__file__).read_text(encoding="utf-8")
    assert zlib.crc32(text.encode()) == 0x50178E6, "Test a copy of the example of 0.1.0."
    model, data = metropolis.model(), metropolis.table()
    design = ogive.lower(model, data)
    mine = to_user(design, metropolis.Metropolis()(design, Settings(seed=1))).reshape(
        -1, design.size
    )
    summary = ogive.fit(model, data, seed=1).summary().loc[parameter_names(design)]
    assert (abs(mine.mean(axis=0) - summary["mean"]) < 0.15 * summary["sd"]).all()
