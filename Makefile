PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= pip install --no-compile
PIP := $(BIN)/python -m $(INSTALLER) --quiet --constraint constraints.txt

.PHONY: quick test test-full lint

quick: .venv/installed
	$(BIN)/leadline reproduce scaling-law --quick

# A short run compiles the kernel first, so that the test processes do not each compile it.
test: SELECTION := -m "not slow"
test test-full: .venv/installed-dev
	rm -rf .venv/warm-up
	$(BIN)/leadline run prior-dqn deep-sea --preset scaling-study --episodes 100 --out .venv/warm-up
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(SELECTION)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch $@ .venv/installed
