# Each target sets up what it needs. Only Python 3.11 or later and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint docs tools

demo: $(VENV)/installed
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/northstar.sh

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --dist loadscope -q
	TEST_DATABASE=postgres $(BIN)/pytest -n auto --dist loadscope -q @tests/on_postgres.txt

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python tests/manual.py
	$(BIN)/steelyard schema --built-in > docs/experiment.schema.json
	$(BIN)/python tests/test_rest_manual.py

# What some tests drive, and skip without. It takes npm and micromamba.
tools: $(VENV)/schemathesis/bin/schemathesis $(VENV)/axe $(VENV)/programs

# In an environment of its own, since it pins an older jsonschema-rs than Steelyard needs.
$(VENV)/schemathesis/bin/schemathesis: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/schemathesis
	$(@D)/pip install --quiet --disable-pip-version-check schemathesis==4.32.5

$(VENV)/axe: | $(BIN)/python
	mkdir -p $@.new && cd $@.new && tar xzf "$$(npm pack --silent axe-core@4.14.1)"
	mv $@.new $@

$(VENV)/programs: | $(BIN)/python
	micromamba create --quiet --yes -p $(abspath $@) -c conda-forge actionlint seaweedfs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/installed
