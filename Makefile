# ONNX Runtime has no build for Python 3.15, so the version in .python-version is preferred where it is installed.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# Compiling every installed module takes minutes, so each is compiled and kept when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest

demo: .venv/train.installed
	$(BIN)/edgekit demo --out runs/demo

# The linters use only one core, so the tests run beside them.
test: .venv/dev.installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/dev.installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/%.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
.PRECIOUS: .venv/%.installed
