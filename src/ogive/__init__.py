"""Bayesian models of ratings and other ordered answers: one spec, four samplers, one verdict."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `import ogive` and `ogive --help` import no numeric library.
_EXPORTS = {
    "OgiveError": "errors",
    "ModelError": "errors",
    "DataError": "errors",
    "BackendError": "errors",
    "ConvergenceWarning": "errors",
    "Model": "models.spec",
    "heteroscedastic_probit": "models.named",
    "proportional_odds": "models.named",
    "item_response": "models.named",
    "stable_opinions": "models.named",
    "impute": "research.pooling",
    "pool": "research.pooling",
    "study_histograms": "research.histograms",
    "lower": "models.lowering",
    "movies": "data",
    "read": "files.reading",
    "simulate": "simulation",
    "mle": "likelihood",
    "fit": "fitting",
    "Fit": "results.fit",
    "prior_check": "results.checks",
    "validate": "comparisons.samplers.validation",
    "agree": "comparisons.samplers.agreeing",
    "assert_agree": "comparisons.samplers.agreeing",
    "check_steps": "comparisons.steps",
    "check_program": "comparisons.programs.checking",
    "stack": "comparisons.models.stacking",
    "compare": "comparisons.models.ranking",
    "assumptions": "comparisons.models.assumptions",
    "likelihood_ratio": "comparisons.models.nested",
    "compare_grid": "comparisons.models.grid",
    "kfold": "comparisons.models.folds",
    "calibrate": "comparisons.calibration",
    "benchmark": "comparisons.samplers.timing",
    "load": "results.fit",
    "write_report": "report",
    "source": "files.export",
    "export": "files.export",
    "compile_stan": "stan.build",
    "export_stan": "files.export",
    "pymc_model": "files.export",
    "numpyro_model": "files.export",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("ogive.plots")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    return getattr(import_module(f"ogive.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
