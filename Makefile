# Each target does its own set-up, in .venv. Only Python 3.11 or newer and make are needed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-windows test-versions test-editors lint wheel bench grammar docs pictures

demo: .venv/installed
	$(BIN)/rulesim run pandemic
	@echo
	$(BIN)/rulesim diff pandemic --change p_cure=0.05 --duration 10s --seeds 32

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist loadgroup

# These three fetch other platforms and programs, so `.ci/run` leaves them out.
test-windows: .venv/installed
	tools/windows.sh -n auto --dist loadgroup

test-versions: .venv/installed
	tools/versions.sh -n auto --dist loadgroup

test-editors: .venv/installed-dev
	tools/editors.sh

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy rulesim

wheel: .venv/installed-dev
	$(BIN)/python tests/check_install.py wheel

bench: .venv/installed
	$(BIN)/pip install --quiet -e '.[bench]'
	$(BIN)/python -m benchmarks

grammar: .venv/installed
	$(BIN)/python -c 'from rulesim.language.syntax import parser as p; p.BUILT_GRAMMAR.write_bytes(p.built_parser())'

docs: .venv/installed
	$(BIN)/python docs/make_functions.py

pictures: .venv/installed-dev
	$(BIN)/python docs/make_pictures.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	@touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[all,dev]'
	@touch .venv/installed $@
