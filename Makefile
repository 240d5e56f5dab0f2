PYTHON ?= python3
BIN := .venv/bin

# Python compiles only what is imported, and keeps it. Otherwise each of the tests' processes would do so anew.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: fuzz test lint install

fuzz: install
	$(BIN)/graphrift fuzz --time 2m --exit-zero

test: install
	$(MAKE) --no-print-directory --jobs 2 lint .venv/installed-optional
	$(BIN)/pytest -n auto --dist worksteal tests suites --graphrift-seed 0 --graphrift-cases 2 --graphrift-exit-zero

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[dev]"
	touch $@

.venv/installed-optional: .venv/installed
	$(INSTALL) ".[optional]"
	touch $@
