# Each target sets up what it needs: a virtual environment in .venv, and CmdStan in the user's cache.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow lint benchmark studies

demo: $(VENV)/installed
	$(BIN)/ogive demo

test: $(VENV)/installed
	$(BIN)/ogive install-stan
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: $(VENV)/installed
	$(BIN)/ogive install-stan
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[benchmark]"
	$(BIN)/ogive install-stan
	$(BIN)/python benchmarks/samplers.py $(ARGS)

studies: $(VENV)/installed
	$(BIN)/ogive install-stan
	$(BIN)/python studies/verdict.py
	$(BIN)/python studies/calibration.py
	$(BIN)/python studies/default_priors.py
	$(BIN)/python studies/checks.py
	$(BIN)/python studies/modes.py
	$(BIN)/python studies/lengthening.py
	$(BIN)/python studies/stress.py
	$(BIN)/python studies/loo_memory.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
