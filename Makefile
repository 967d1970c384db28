PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= pip install --no-compile
PIP := $(BIN)/python -m $(INSTALLER) --quiet --constraint constraints.txt
LOWEST := .venv-lowest
UV := $(BIN)/python -m uv --quiet

.PHONY: quick test test-full test-lowest lint site

quick: .venv/installed
	$(BIN)/leadline reproduce scaling-law --quick

# A short run compiles the kernel first, so that the test processes do not each compile it.
test: SELECTION := -m "not slow"
test test-full: .venv/installed-dev
	rm -rf .venv/warm-up
	$(BIN)/leadline run prior-dqn deep-sea --preset scaling-study --episodes 100 --out .venv/warm-up
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(SELECTION)

# A little of everything, with each dependency at the lower bound that pyproject.toml declares.
test-full: test-lowest
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python tests/lowest/check_versions.py
	$(LOWEST)/bin/python -m pytest @tests/lowest/selection.txt

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site. A broken link or an unknown name is an error.
test-full: site
site: .venv/installed
	$(PIP) --editable ".[site]"
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch $@ .venv/installed

$(LOWEST)/installed: pyproject.toml | $(BIN)/python
	$(PIP) uv==0.13.15
	$(UV) venv --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip install --python $(LOWEST) --resolution lowest-direct --editable ".[all]"
	$(UV) pip install --python $(LOWEST) hypothesis pytest pytest-timeout scikit-learn
	touch $@
