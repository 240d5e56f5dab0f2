PYTHON ?= python3
BIN := .venv/bin

# pip would write bytecode on one core, and for the packages' own tests too. Some files are for a later Python.
define install
$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$(1)]"
$(BIN)/python -m compileall -qq -j 0 -x 'site-packages/(coremltools|.*/tests)/' .venv/lib || true
endef

.PHONY: fuzz test lint install

fuzz: install
	$(BIN)/graphrift fuzz --time 2m --exit-zero

test: .venv/installed-optional lint
	$(BIN)/pytest -n auto tests suites --graphrift-seed 0 --graphrift-cases 2 --graphrift-exit-zero

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(call install,dev)
	touch $@

.venv/installed-optional: .venv/installed
	$(call install,optional)
	touch $@
