PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo test quick lint bench gpu

install: .venv/core

demo: .venv/core
	$(BIN)/doxasim demo -o out/demo

# The tests spend longer compiling their small models than running them, so they compile lightly, and only once.
test quick: export XLA_FLAGS = --xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1
test quick: export JAX_COMPILATION_CACHE_DIR = $(CURDIR)/.jax_cache
test quick: export JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS = 0
test quick: export OPENBLAS_NUM_THREADS = 1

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

gpu: .venv/cuda
	$(BIN)/python benchmarks/engines.py

.tools/graph-tool:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge graph-tool-base

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/cuda: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[cuda]"
	@touch $@

.venv/dev .venv/bench: .venv/%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[$*,api,cluster,llm]"
	@touch $@
