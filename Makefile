# Each target sets up what it needs. Only Python 3.11 or later and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# With UV naming that program, it installs in place of pip, in a tenth of the time.
PIP = $(BIN)/python -m pip --quiet --disable-pip-version-check --python $(1) install
INSTALL = $(if $(UV),$(UV) pip install --quiet --python $(1),$(PIP))
WORKERS ?= auto
PYTEST := $(BIN)/pytest -q -n $(WORKERS) --dist loadscope --no-loadscope-reorder
# Or each of the tests' hundreds of processes would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo dev test test-all test-postgres lint docs tools

demo: $(VENV)/installed
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/northstar.sh

dev: $(VENV)/installed-dev

test: test-postgres test-all

test-all: $(VENV)/installed-dev
	$(PYTEST) --durations=30

# Some of the same tests again, with the workspace in PostgreSQL.
test-postgres: $(VENV)/installed-dev
	TEST_DATABASE=postgres $(PYTEST) @tests/on_postgres.txt

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python tests/support/manual.py
	$(BIN)/python tests/support/python_reference.py
	$(BIN)/steelyard schema --built-in > docs/experiment.schema.json
	PYTHONPATH=.:tests/support $(BIN)/python tests/server/test_rest_manual.py
	PYTHONPATH=tests/support $(BIN)/python tests/server/test_openapi_snapshot.py

# What some tests drive, and skip without. It takes npm and micromamba.
tools: $(VENV)/schemathesis/bin/schemathesis $(VENV)/axe $(VENV)/rotel $(VENV)/programs/bin/prometheus

# In an environment of its own, since it pins an older jsonschema-rs than Steelyard needs.
$(VENV)/schemathesis/bin/schemathesis: | $(BIN)/python
	$(PYTHON) -m venv --without-pip $(VENV)/schemathesis
	$(call INSTALL,$(@D)/python) schemathesis==4.32.5

$(VENV)/axe: | $(BIN)/python
	mkdir -p $@.new && cd $@.new && tar xzf "$$(npm pack --silent axe-core@4.14.1)"
	mv $@.new $@

# An OpenTelemetry collector. Only its program is used.
$(VENV)/rotel: | $(BIN)/python
	$(call INSTALL,$(BIN)/python) --no-deps --target $@ rotel==0.0.1a15

$(VENV)/programs/bin/prometheus: | $(BIN)/python
	rm -rf $(VENV)/programs
	micromamba create --quiet --yes -p $(abspath $(VENV)/programs) -c conda-forge \
		actionlint docker-compose geckodriver prometheus seaweedfs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(call INSTALL,$(BIN)/python) -c constraints.txt -e .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call INSTALL,$(BIN)/python) -c constraints.txt -e '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/installed
