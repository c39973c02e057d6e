"""The few expressions that the three languages spell differently, as format strings."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Syntax:
    template: str  # The program's, within the package. Its `run.py.jinja` lies beside it.
    file: str  # What an export calls the program.
    first_index: int = 0
    times: str = "{} * {}"  # Element by element.
    divide: str = "{} / {}"
    matrix_product: str = "{} @ {}"
    dot_product: str = "{} @ {}"
    vector: str = "stack([{}])"  # Of scalars.
    # Each row of `matrix`, times the elements at that row's `index` of the vectors in `columns`.
    row_products: str = "({matrix} * stack([{columns}], 1)[{index}]).sum(1)"
    column: str = "{}"  # A vector among those `columns`.
    # Matrices [observation, step]: of vectors side by side, of one vector, or of its elements.
    columns: str = "stack([{}], 1)"
    each_row: str = "{values}"
    each_column: str = "{values}[:, None]"
    elements: str = "{values}[{index}]"
    scaled_rows: str = "{}[:, None] * {}"  # A vector, and a matrix.
    join: str = "concatenate([{}, {}])"
    after_zero: str = "concatenate([[0], {}])"
    between: str = "concatenate([[{}], {}, [{}]])"  # A vector, with a number at each end.
    repeat: str = "full({size}, {value})"
    cumulative_sum: str = "cumsum({})"
    softmax: str = "pm.math.softmax({})"
    flatten: str = "{}.ravel()"
    constant_log: str = "np.log({})"  # PyTensor would take a number's log in single precision.


_PYTHON = Syntax("", "model.py")
SYNTAX = {
    "pymc": replace(_PYTHON, template="backends/pymc/model.py.jinja"),
    "numpyro": replace(
        _PYTHON,
        template="backends/numpyro/model.py.jinja",
        softmax="jax.nn.softmax({})",
        after_zero="hstack([0, {}])",
        between="hstack([{}, {}, {}])",
    ),
    "stan": Syntax(
        template="stan/model.stan.jinja",
        file="model.stan",
        first_index=1,
        times="{} .* {}",
        divide="{} ./ {}",
        matrix_product="{} * {}",
        dot_product="dot_product({}, {})",
        vector="[{}]'",
        row_products="rows_dot_product({matrix}, ([{columns}]')[{index}])",
        column="{}'",
        columns="[{}]'",
        each_row="rep_matrix({values}', n_obs)",
        each_column="rep_matrix({values}, n_category - 1)",
        elements="to_matrix({values}[to_array_1d({index})], n_obs, n_category - 1, 0)",
        scaled_rows="diag_pre_multiply({}, {})",
        join="append_row({}, {})",
        after_zero="append_row(0, {})",
        between="append_row({}, append_row({}, {}))",
        repeat="rep_vector({value}, {size})",
        cumulative_sum="cumulative_sum({})",
        softmax="softmax({})",
        flatten="{}",
        constant_log="log({})",
    ),
}
