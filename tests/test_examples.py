"""The examples run as a user would run them, and show what they say they show."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread
from tables import shared

import ogive

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, figure, *arguments):
    """What an example prints. It must draw a figure, from fits that converged."""
    ran = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments, figure], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert "ConvergenceWarning" not in ran.stderr
    assert imread(figure).std() > 0.05
    return ran.stdout


def numbers(text, label):
    """The decimals on the line that starts with `label`."""
    line = next(line for line in text.splitlines() if line.strip().startswith(label))
    return [float(number) for number in re.findall(r"-?\d+\.\d+", line)]


@pytest.mark.slow
def test_the_rater_model_cuts_the_romance_bias(tmp_path):
    printed = run("raters.py", tmp_path / "raters.png")
    assert 3 < numbers(printed, "2 ratings")[1] < 3.8 < numbers(printed, "100 ratings")[1]
    raw, raw_error = numbers(printed, "raw averages")
    model, model_error = numbers(printed, "model")
    # Each genre draws raters (0.7 - 0.2) / 0.9 * 0.5 * sqrt(2 / pi) = 0.22 stars from the average.
    assert abs(raw - 0.44) < 3 * raw_error
    assert 3 * model_error < model < raw - 3 * (raw_error + model_error)


def test_alcohol_counts_more_in_red_wine_and_density_in_white(tmp_path):
    tables = (shared(f"data/tables/winequality-{colour}.csv") for colour in ("red", "white"))
    printed = run("wines.py", tmp_path / "wines.png", *tables)
    red, white = numbers(printed, "alcohol")
    assert red > white > 0
    red, white = numbers(printed, "density")
    assert white < red < 0


@pytest.mark.slow
def test_eight_schools_agrees_with_stan_and_the_planted_bug_is_named():
    path = EXAMPLES / "eight_schools.py"
    ran = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert re.findall(r"^(?:The|Every) .*", ran.stdout, re.MULTILINE) == [
        "The samplers agree.",
        "Every step leaves the posterior invariant.",
        "The samplers disagree.",
        "The step 'variance' does not leave the posterior invariant.",
    ]
    assert set(re.findall(r"\bogive\.(\w+)", path.read_text())) <= set(ogive.__all__)


def test_the_stem_cell_models_are_ranked(tmp_path):
    """A saturated model's elpd is about its log-likelihood, less its 9 parameters."""
    printed = run("stem_cells.py", tmp_path / "stem_cells.png")
    assert printed.splitlines()[-3].startswith("unequal variances")
    assert abs(numbers(printed, "adjacent with cs")[0] - (-1012.23 - 9)) < 0.5
