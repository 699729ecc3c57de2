# Any recent python3 installs uv. uv then finds the version in .python-version, or downloads it.
PYTHON ?= python3
UV_VERSION := 0.14.1
UV := .tools/uv-$(UV_VERSION)/bin/uv
SYNC := $(UV) sync --locked --inexact --quiet
BIN := .venv/bin

.PHONY: fit ui test test-slow test-cluster test-deploy check benchmark install install-dev

fit: install
	$(BIN)/catfit fit $(ARGS)

ui: install
	$(BIN)/catfit ui $(ARGS)

# Two processes keep two cores busy; each of them may start a Ray of its own.
test: install-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

# The manual's examples, both reproductions, and runs that are killed.
test-slow: install-dev
	$(BIN)/pytest -n 2 --dist loadfile -m slow $(ARGS)

# Needs PostgreSQL's programs and Chromium; .ci/run shows how to install them.
test-cluster: $(UV)
	$(SYNC) --group cluster-tests
	$(BIN)/pytest tests/cluster $(ARGS)

# Needs root and more system packages; see .ci/run.
test-deploy: $(UV)
	$(SYNC) --group cluster-tests
	$(BIN)/pytest tests/deploy $(ARGS)

check: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p catfit
	$(BIN)/lint-imports --no-cache

benchmark: $(UV)
	$(SYNC) --group benchmark
	$(BIN)/python -m benchmarks $(ARGS)

install: $(UV)
	$(SYNC) --no-dev

install-dev: $(UV)
	$(SYNC)

# Run from /, because pyenv's python3 fails beside a .python-version that pyenv has not installed.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools/uv-$(UV_VERSION)"
	$(@D)/pip install --quiet uv==$(UV_VERSION)
