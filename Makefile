PYTHON ?= python3
BIN := .venv/bin
MARKERS ?= not slow

.PHONY: run test lint bench requirements

# Options for Streamlit go in ARGS, for example ARGS="--server.port 8600".
run: .venv/.run
	$(BIN)/finml $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "$(MARKERS)" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# ARGS=--help lists the commands.
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(or $(ARGS),speed)

requirements: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --universal --upgrade --quiet \
		--no-annotate --custom-compile-command "make requirements" -o requirements.txt

# Checked first, because an environment of an older Python would outlive the failed installation.
$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 14))" || \
		{ echo "Python 3.14 or later is required. Name one, as in: make run PYTHON=python3.14"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.run: requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing the dependencies. The first time takes a few minutes."
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/.dev: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -r requirements.txt -e ".[dev,models,dask]"
	touch $@ .venv/.run
