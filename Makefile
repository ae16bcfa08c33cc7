PYTHON ?= python3
export PIP_DISABLE_PIP_VERSION_CHECK := 1
BIN := .venv/bin

.PHONY: demo test lint bench docs bytecode

demo: .venv/has-lanewise bytecode
	$(BIN)/lanewise demo

test: .venv/has-dev bytecode
	@echo 'The slow tests are left out. They run with: $(BIN)/pytest -n auto -m slow'
	$(BIN)/pytest -q -n auto -m 'not slow'

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A peer that cannot be installed is left out, and so are the kernels of ../shared if it is absent.
bench: .venv/has-bench bytecode
	-$(BIN)/pip install --quiet torch==2.13.0
	-.ci/install-references --peers
	status=0; for script in $(filter-out %/harness.py,$(wildcard benchmarks/*.py)); do \
		echo "== $$script"; ROCM_PATH=$(CURDIR)/build/rocm $(BIN)/python $$script || status=1; done; exit $$status

docs: .venv/has-dev
	$(BIN)/python docs/generate/pages.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-lanewise: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# An editable install has no bytecode where Python may not write it, and every command would start slowly.
bytecode: | $(BIN)/pip
	$(BIN)/python -m compileall -q src
