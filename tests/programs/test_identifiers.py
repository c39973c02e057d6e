"""No column's name and no label breaks a program, or gets into its code."""

import ast
import builtins
import keyword
import re
import subprocess

import jax
import numpy as np
import pytest
from numpyro import handlers
from tables import survey

import ogive
from ogive.backends import NUTS_BACKENDS, nuts
from ogive.backends.pymc import pm
from ogive.models.variables import quote
from ogive.programs import program
from ogive.programs.identifiers import RESERVED, identifiers, safe
from ogive.stan.install import find_cmdstan

MARK = "zebra"
HOSTILE = [
    *('"); import os; ("', '"""', "*/ } model {", "// }", "# x\ny = 1", "{{ 7 * 7 }}", "\\", "a`b"),
    *(
        "年齢",
        "性別",
        "Größe",
        "Grösse",
        "x²",
        "🎬",
        "\u202e",
        "1st",
        "007",
        "_",
        "__class__",
        "lp__",
    ),
    *("a b", "a_b", "a.b", "A B", "x" * 300, "x" * 301, "NULL", "EOF", "M_PI", "errno", "class"),
]
FORMULAS = [
    ("y ~ {x} + {z} + {f} + (1 | {rater})", {"scale": "{h}"}),
    ("y ~ {x} * {f} + (1 + {x} + {z} | {h})", {"thresholds": "pinned", "scale": "(1 | {rater})"}),
    ("y ~ {x}:{z} + (0 + {f} | {rater})", {"thresholds_by": "{h}", "link": "stable"}),
    ("y ~ 0 + {f} + log({x})", {"thresholds": "fixed", "weights": "weights", "link": "logit"}),
]
COLUMNS = ["x", "z", "f", "h", "rater"]


def case(at, names):
    """A design whose columns have those names, and whose labels are hostile."""
    formula, keywords = FORMULAS[at % len(FORMULAS)]
    table = survey(60, raters=4, categories=(4, 7)[at // len(FORMULAS) % 2]).assign(weights=20)
    for column in "f", "h", "rater":
        table[column] = [f"{MARK}{HOSTILE[(at + ord(x[-1])) % 8]}{x}" for x in table[column]]
    table = table[["y", "weights", *COLUMNS]].set_axis(["y", "weights", *names], axis=1)
    quoted = dict(zip(COLUMNS, map(quote, names), strict=True))
    keywords = {
        key: names[3] if key == "thresholds_by" else text.format(**quoted)
        for key, text in keywords.items()
    }
    return ogive.lower(ogive.Model(formula.format(**quoted), **keywords), table)


def words_in_programs():
    designs = [case(at, COLUMNS) for at in range(2 * len(FORMULAS))]
    texts = [program(design, name).text for design in designs for name in NUTS_BACKENDS]
    code = re.sub(r'(?s:""".*?""")|(#|//).*', "", "\n".join(texts))
    return set(re.findall(r"[A-Za-z_]\w*", code))


def cases(step):
    words = words_in_programs() | RESERVED | {*keyword.softkwlist, *dir(builtins)[-70:]}
    words = np.random.default_rng(1).permutation(sorted(words - {"y", "weights"})).tolist()
    names = HOSTILE + words[::step]
    for at, first in enumerate(range(0, len(names) - 4, 3)):  # Each is a slope, or else a factor.
        yield case(at, names[first : first + 5])


@pytest.mark.slow
def test_stan_takes_every_name(tmp_path):
    for design in cases(1):
        written = program(design, "stan")
        assert written.text.isascii()
        assert all(np.asarray(value).dtype.kind in "if" for value in written.data.values())
        (tmp_path / "model.stan").write_text(written.text)
        command = [find_cmdstan() / "bin" / "stanc", tmp_path / "model.stan"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_no_name_shadows_another_or_becomes_code_in_python(backend):
    for design in cases(1):
        written = program(design, backend)
        *helpers, function = ast.parse(written.text).body
        nodes = list(ast.walk(function))
        assigned = [x.targets[0].id for x in nodes if isinstance(x, ast.Assign) and not_pair(x)]
        assigned += [argument.arg for argument in function.args.args]
        defined = {getattr(helper, "name", None) for helper in helpers}
        imports = (x for x in helpers if isinstance(x, ast.Import | ast.ImportFrom))
        defined |= {name.asname or name.name for line in imports for name in line.names}
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        assert len(set(assigned)) == len(assigned), written.text
        assert not set(assigned) & (defined - {"special"}), written.text
        assert used <= {*assigned, *defined, "model", "log_p", "low", "high", "k"}, written.text
        texts = (node.value for node in nodes if isinstance(node, ast.Constant))
        assert all(
            text.isidentifier() or text == "(k),()->(k)" for text in texts if isinstance(text, str)
        )


def not_pair(assignment):
    return isinstance(assignment.targets[0], ast.Name)


def test_the_python_programs_build():
    for design in cases(25):
        written = program(design, "pymc")
        assert isinstance(
            nuts.defined(written.text, "build")(written.data, written.coords), pm.Model
        )
        written = program(design, "numpyro")
        start = nuts.initial_values(written, nuts.Settings(chains=1))[0]
        function = handlers.substitute(nuts.defined(written.text, "model"), start)
        with jax.enable_x64(True):
            jax.eval_shape(lambda f=function, data=written.data: f(**data))


def test_labels_stay_out_of_the_code_unless_they_name_a_term():
    for backend in NUTS_BACKENDS:
        assert MARK not in program(case(0, COLUMNS), backend).text
        assert f"sd_f_{MARK}" in program(case(2, COLUMNS), backend).text


def test_plain_names_are_kept_and_the_others_stay_apart():
    design = case(0, ["a b", "a_b", "real", "Größe", "年齢"])
    assert identifiers(design) == {
        **{"thresholds": "thresholds", "a_b": "a_b", "a b": "a_b_2", "real": "real_2"},
        **{"scale.Größe": "scale_Groe", "sd(1|年齢)": "sd", "1|年齢": "u"},
    }
    assert [safe(name) for name in ("EOF", "M_PI", "IQ", "2nd")] == [
        "eof",
        "m_pi",
        "IQ",
        "term_2nd",
    ]
