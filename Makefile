PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo test quick lint bench

install: .venv/core

demo: .venv/core
	$(BIN)/doxasim demo -o out/demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

quick: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not slow"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench .tools/graph-tool
	$(BIN)/python benchmarks/whole_jobs.py .tools/graph-tool/bin/python
	$(BIN)/python benchmarks/bands.py
	$(BIN)/python benchmarks/speed.py

.tools/graph-tool:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge graph-tool-base

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/dev .venv/bench: .venv/%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[$*,api,cluster,llm]"
	@touch $@
