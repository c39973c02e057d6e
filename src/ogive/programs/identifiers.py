"""Users' names as identifiers that are safe in Stan, in the C++ that it becomes, and in Python."""

import keyword
import re
import unicodedata
from collections.abc import Collection

from ogive.models.design import Design
from ogive.models.outputs import outputs

_LONGEST = 40
_MACRO = re.compile(r"[A-Z][A-Z0-9]{2}|[A-Z][A-Z0-9]?_")  # As C's headers name theirs.
_STAN = """
    array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex
    complex_matrix complex_row_vector complex_vector continue corr_matrix cov_matrix data else
    export extern false fatal_error for functions generated if in int jacobian lower matrix model
    multiplier offset ordered parameters positive_ordered print profile quantities real reject
    repeat return row_stochastic_matrix row_vector simplex static struct sum_to_zero_matrix
    sum_to_zero_vector target then transformed true tuple typedef unit_vector until upper var
    vector void while
"""
_C = """
    booleantype chkder_factor chkder_log10e errno linux math_errhandling sched_priority stderr
    stdin stdout sunbooleantype unix w_coredump w_retcode w_stopsig w_stopval w_termsig
"""
# The variables and functions that the templates use beside the user's, and ArviZ's dimensions.
_TEMPLATES = """
    Counts Ordinal Shares Steps alpha_row beta_row cell_count chain concatenate coords counts
    counts_data cumsum dist draw edge_above edge_below edges exp full hstack i implied jax jnp k
    ladder location log log_interval log_intervals log_lik log_p log_probability logistic_normal
    logp n_category n_obs node node_weight np numpyro own_edges pm predict pt row_edges row_total s
    scale set_start softmax sqrt square stable_below stable_integral stack y y_above y_below y_data
    y_rep is_step log_shares shares_of_rows
"""
RESERVED = frozenset([*keyword.kwlist, *f"{_STAN} {_C} {_TEMPLATES}".split()])


def safe(text: str) -> str:
    """ASCII letters, digits and single underscores, beginning with a letter."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[A-Za-z0-9]+", letters))[:_LONGEST].rstrip("_")
    name = name.lower() if _MACRO.match(name) else name
    return name if name[:1].isalpha() else f"term_{name}".rstrip("_")


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with a number if it is taken or reserved."""
    candidate, number = name, 1
    while candidate in taken or candidate in RESERVED:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def identifiers(design: Design) -> dict[str, str]:
    """What the programs call each result: `x:f` is `x_f`, `1|g` is `u_g`, `sd(1|g)` is `sd_g`."""
    wanted = {output.name: safe(output.name) for output in outputs(design)}
    for term in design.terms:
        if term.coding.grouped:
            stem = re.sub(r"(^|\.)1\|", r"\1", term.name)
            wanted[term.name] = safe(f"u {stem}")
            if term.pooled:
                wanted[f"sd({term.name})"] = safe(f"sd {stem}")
    # Names that need no change come first, so that none of them goes to another result.
    chosen = {name: name for name in wanted if wanted[name] == name and name not in RESERVED}
    taken = set(chosen)
    for name in wanted:
        if name not in chosen:
            chosen[name] = unused(wanted[name], taken)
            taken.add(chosen[name])
    return chosen
