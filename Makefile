PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bare lint bench

demo: .venv/installed
	$(BIN)/gradtable

test: .venv/installed-test
	$(BIN)/pytest -q -n 2

# With neither llvmlite nor pygraphviz. BARE may name some of the tests.
test-bare: .venv-bare/installed
	.venv-bare/bin/pytest -q -n 2 $(BARE)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-test .venv-peers/installed
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@

.venv-bare/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bare
	.venv-bare/bin/pip install -q --no-compile -e ".[test]"
	.venv-bare/bin/pip uninstall -q -y llvmlite pygraphviz
	touch $@

# The peers need their own environment: one has our import name, another needs an older llvmlite.
.venv-peers/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	touch $@
