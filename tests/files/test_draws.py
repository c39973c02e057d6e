"""Each form of draws is read to the numbers that its maker gives."""

import shutil

import arviz
import numpy as np
import pandas as pd
import pytest
from eight_schools_fit import DATA, program
from tables import shared

import ogive
from ogive.cli import main
from ogive.files.draws import read_draws


@pytest.fixture(scope="module")
def stan(tmp_path_factory):
    """With its warm-up saved, and steps so long that some diverge."""
    options = {"save_warmup": True, "thin": 3, "adapt_delta": 0.4, "show_progress": False}
    return program().sample(DATA, seed=1, output_dir=tmp_path_factory.mktemp("stan"), **options)


def values(source, name):
    return read_draws(source).variables[name].values


def test_cmdstan_in_memory_in_files_and_through_arviz(stan, tmp_path):
    copies = [shutil.copy(path, tmp_path) for path in stan.csv_files]  # Without cmdstanpy's JSON.
    tree = arviz.from_cmdstanpy(stan)
    tree.to_netcdf(str(tmp_path / "draws.nc"))
    expected = stan.stan_variable("theta").reshape(4, -1, 8)
    divergences = stan.draws_pd()["divergent__"].sum()  # Without the warm-up.
    assert divergences > 0
    for source in stan, copies, tmp_path, tmp_path / "*.csv", tree, tmp_path / "draws.nc":
        draws = read_draws(source)
        np.testing.assert_allclose(draws.variables["theta"].values, expected)
        assert draws.divergences == divergences
        assert draws.stats["energy"].shape == expected.shape[:2]
        assert set(draws.variables) == {"mu", "variance", "z", "tau", "theta"}
    stats = tree["sample_stats"].isel(draw=slice(-expected.shape[1], None))
    thinned = {"posterior": tree["posterior"].isel(draw=slice(0, None, 2)), "sample_stats": stats}
    assert read_draws(thinned).divergences == divergences


def test_a_shell_may_spell_out_the_chains_and_a_cut_file_is_refused(stan, tmp_path, capsys):
    other = program().sample(DATA, seed=2, output_dir=tmp_path, show_progress=False)
    assert main(["agree", *stan.csv_files, *other.csv_files]) == 3
    printed = capsys.readouterr().out
    assert "draws diverged" in printed and "1,336" in printed and "4,000" in printed
    with open(other.csv_files[0]) as file:
        (cut := tmp_path / "cut.csv").write_text("".join(file.readlines()[:500]))
    with pytest.raises(ogive.DataError, match="of its 1,000 draws"):
        read_draws(cut)
    with pytest.raises(ogive.DataError, match="several runs"):
        read_draws(tmp_path)


@pytest.mark.slow
def test_numpyros_mcmc():
    import jax
    import numpyro
    import numpyro.distributions as dist

    def funnel():
        scale = numpyro.sample("scale", dist.LogNormal(0, 3))
        numpyro.sample("x", dist.Normal(0, scale).expand([2, 3]))

    options = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
    kernel = numpyro.infer.NUTS(funnel, target_accept_prob=0.3, max_tree_depth=5)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=100, num_samples=200, **options)
    with pytest.raises(ogive.DataError, match="no draws yet"):
        read_draws(mcmc)
    mcmc.run(jax.random.key(0))
    assert np.array_equal(values(mcmc, "x"), mcmc.get_samples(group_by_chain=True)["x"])
    assert read_draws(mcmc).divergences == mcmc.get_extra_fields()["diverging"].sum() > 0
    assert values(mcmc.get_samples(), "x").shape == (1, 400, 2, 3)


def test_rs_draws_df_and_jagss_coda_hold_the_same_numbers():
    path, index = shared("data/draws/r_draws_df.csv"), shared("data/draws/CODAindex.txt")
    table = pd.read_csv(path)
    expected = table[["theta[1]", "theta[2]"]].to_numpy().reshape(4, 200, 2)
    shuffled = table.sample(frac=1, random_state=0)
    for source in path, shuffled, index, index.with_name("CODAchain2.txt"), index.parent:
        assert set(read_draws(source).variables) == {"mu", "theta"}
        np.testing.assert_allclose(values(source, "theta"), expected)
    assert read_draws(table.assign(divergent__=table[".draw"] < 8)).divergences == 7
    assert "theta[2]" in set(ogive.agree([path, index]).differences["parameter"])


def test_a_matrix_is_laid_out_by_its_indices_whatever_the_columns_order():
    columns = {f"m[{i},{j}]": np.full(8, 10 * i + j) for j in (1, 2, 3) for i in (1, 2)}
    table = pd.DataFrame(columns | {".chain": np.repeat([1, 2], 4)})
    assert values(table, "m")[0, 0].tolist() == [[11, 12, 13], [21, 22, 23]]


def test_posteriordbs_own_files():
    assert values(shared("data/draws/garch-garch11.json.zip"), "mu").shape == (10, 1000)


def test_stans_indices_are_positions_even_where_the_levels_are_numbers():
    table = ogive.movies().head(3).assign(Descrip=pd.Categorical([3, 1, 2], [3, 1, 2]))
    model = ogive.proportional_odds("counts(n1:n5)", group="Descrip")
    fit, other = (ogive.fit(model, table, seed=seed) for seed in (1, 2))
    assert fit.names[0] == "mu[3]"
    names = ["mu[1]", "mu[2]", "mu[3]", "sigma", "thresholds[1]", "thresholds[2]"]
    draws = pd.DataFrame(other.values.reshape(4000, -1), columns=names)
    draws[".chain"] = np.repeat(range(4), 1000)
    ogive.assert_agree(ogive.validate(model, table, [], external={"r": draws, "fit": fit}))


def normals(seed, *shape):
    return np.random.default_rng(seed).standard_normal((4, 1000, *shape))


def draws_df(**columns):
    index = {".chain": np.repeat(range(1, 5), 1000), ".iteration": np.tile(range(1, 1001), 4)}
    return pd.DataFrame({name: np.ravel(x) for name, x in columns.items()} | index)


def test_pymcs_running_total_and_a_parameter_are_no_divergences():
    flags = np.arange(4000).reshape(4, 1000) == 300
    stats = {"diverging": flags, "divergences": flags.cumsum(axis=1)}
    draws = read_draws({"posterior": {"divergence": normals(0) ** 2}, "sample_stats": stats})
    assert draws.divergences == 1 and list(draws.variables) == ["divergence"]


def test_a_parameter_may_have_the_name_of_another_conventions_index():
    runs = [draws_df(chain=normals(at), draw=normals(at + 2) + 5 * at) for at in (0, 1)]
    assert np.array_equal(values(runs[0], "chain"), normals(0))
    assert ogive.agree(runs).verdict == "disagree"


def test_a_long_table_is_refused():
    long = pd.concat([draws_df(theta=normals(at)).assign(school=at) for at in (1, 2)])
    with pytest.raises(ogive.DataError, match="one row a draw"):
        read_draws(long)


def test_an_element_is_renamed_as_the_result_would_name_it():
    mine, theirs = (normals(seed, 2) + np.array([0, 5]) for seed in (0, 1))
    table = draws_df(**{"b[1]": theirs[..., 0], "b[2]": theirs[..., 1]})
    ogive.assert_agree([{"b": mine}, table], rename={"b[1]": "price", "b[2]": "size"})


def test_cmdstanrs_files_are_one_run(stan, tmp_path):
    for chain, path in enumerate(stan.csv_files, 1):
        shutil.copy(path, tmp_path / f"m-202501011200-{chain}-4a3b29.csv")
    assert len(values(tmp_path, "mu")) == 4
    assert main(["agree", f"m={stan.csv_files[0]}", f"m={tmp_path}", str(tmp_path)]) == 2
