# The first Python on PATH that litepick supports. `make run PYTHON=...` names another.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null \
	&& echo $$name && break; done)
BIN := .venv/bin
IN_ENV := PATH="$$PWD/$(BIN):$$PATH"

.PHONY: run test test-slow lint benchmarks environment constraints

# dvc.lock has the hashes of this machine's timings, so it must not be committed. But DVC refuses a lock file that git
# ignores, so between runs the file is kept in .litepick/.
run: environment
	@if [ ! -e dvc.lock ]; then \
		trap 'mv dvc.lock .litepick/ 2>/dev/null || true' EXIT; mv .litepick/dvc.lock . 2>/dev/null; \
	fi; $(IN_ENV) dvc repro

test: environment
	$(IN_ENV) pytest -n 2

test-slow: environment
	$(IN_ENV) pytest -n 2 -m 'slow and not rig'

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: environment
	$(IN_ENV) python -m benchmarks

environment: .venv/installed

# Bytecode is compiled while installing. Where PYTHONDONTWRITEBYTECODE is set, as in many containers, every stage would
# otherwise compile its imports again.
.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q pipeline
	touch $@

$(BIN)/uv:
	$(if $(PYTHON),,$(error litepick needs Python 3.11, 3.12 or 3.13))
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --extra s3 --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt
