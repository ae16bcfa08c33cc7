PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs bytecode

demo: .venv/has-ocml bytecode
	$(BIN)/lanewise demo

test: .venv/has-dev bytecode
	$(BIN)/pytest -q -n auto -m 'not slow'

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers come from the reference tools and ../shared: see docs/performance.md.
bench: .venv/has-bench bytecode
	.ci/install-references
	for script in $(filter-out %/harness.py,$(wildcard benchmarks/*.py)); do \
		echo "== $$script"; ROCM_PATH=$(CURDIR)/build/rocm $(BIN)/python $$script || exit 1; done

docs: .venv/has-dev
	$(BIN)/python docs/generate/pages.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# An editable install has no bytecode where Python may not write it, and every command would start slowly.
bytecode: | $(BIN)/pip
	$(BIN)/python -m compileall -q src
