PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint soak bench man

demo: .venv/.installed
	bash docs/demo.sh

test: lint
	$(BIN)/pytest -n auto --dist worksteal -ra

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.installed-test
	LASTDB_SOAK=1 $(BIN)/pytest -n auto --dist worksteal --timeout 0 tests/proof

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

man: .venv/.installed
	$(BIN)/python -m lastdb_cli.manual man

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[cloud,$*]'
	touch $@
