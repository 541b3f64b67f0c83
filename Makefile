PYTHON ?= python3
BIN := .venv/bin
# A strict editable install links each file, so a new file (which touches its folder) needs a new install.
FOLDERS := $(shell find engine adapters training artifacts -type d -not -name __pycache__)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --config-settings editable_mode=strict $(PIP_FLAGS)

.PHONY: demo board test lint benchmark models constraints

demo: .venv/base
	$(BIN)/wardwatch demo

board: .venv/serve
	$(BIN)/wardwatch demo --serve

test: .venv/dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev build/healthchain
	ORT_DISABLE_TELEMETRY=1 WARDWATCH_HEALTHCHAIN_PYTHON=build/healthchain/bin/python $(BIN)/python benchmarks/run.py $(PARTS)

build/healthchain:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --disable-pip-version-check 'healthchain==0.15.*'

models: .venv/dev
	$(BIN)/python -m wardwatch.training.run.ship

constraints: .venv/dev
	$(BIN)/python -m pip freeze --exclude-editable > .ci/constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml $(FOLDERS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/serve: pyproject.toml $(FOLDERS) | $(BIN)/python
	$(INSTALL) --editable '.[serve]'
	touch $@ .venv/base

.venv/dev: pyproject.toml $(FOLDERS) | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/base .venv/serve
