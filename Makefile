BIN := .venv/bin

.PHONY: setup demo test check test-live bench lint venv
.NOTPARALLEL:

setup: venv
	@$(BIN)/python -m sealrun.sandbox.install

demo: setup
	$(BIN)/runtime demo

test: setup lint
	$(BIN)/runtime images build
	$(BIN)/pytest

check: lint
	$(BIN)/pytest -m "not docker and not live"

test-live: setup
	@scripts/venv.sh .venv-live -r scripts/live-requirements.txt
	scripts/with-live-model.sh $(BIN)/pytest -m live

bench: setup
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/grading.py $(if $(DATASETS),--data "$(DATASETS)")
	$(BIN)/python benchmarks/browser.py
	$(BIN)/python benchmarks/report.py

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

venv:
	@scripts/venv.sh .venv -c constraints.txt -e '.[dev]'
