BIN := .venv/bin
HARBOR_ENV := .venv-harbor
SCOUT_ENV := .venv-scout
TRAIN_ENV := .venv-train

.PHONY: setup demo check docs test test-full test-live test-harbor test-scout test-train bench bench-harbor bench-peers lint venv harbor-env scout-env images engine
.NOTPARALLEL:

setup: venv
	@$(BIN)/python -m sealrun.sandbox.setup

# No development tools, and bytecode only for what is imported.
unexport PYTHONDONTWRITEBYTECODE
demo:
	@scripts/venv.sh .venv --no-compile -c constraints.txt -e .
	@$(BIN)/python -m sealrun.sandbox.setup
	$(BIN)/runtime demo --quick

check: lint
	$(BIN)/pytest -n logical -m "not docker and not slow and not real and not full and not live"

docs: venv
	$(BIN)/mkdocs build

test: lint docs images
	$(BIN)/pytest -n auto

test-full: lint docs images
	$(BIN)/pytest -n auto -m "not live" --cold

engine: venv
	@$(BIN)/python -m sealrun.sandbox.setup --engine
	@scripts/test-machine.sh

images: engine
	$(BIN)/runtime images build --sandbox docker

test-live: engine
	@scripts/venv.sh .venv-live -r scripts/live-requirements.txt
	scripts/with-live-model.sh $(BIN)/pytest -m live

test-harbor: setup harbor-env
	HARBOR_PYTHON=$(HARBOR_ENV)/bin/python $(BIN)/pytest tests/benchmarks/harbor/check_hub.py tests/report/check_harbor.py

test-scout: setup scout-env
	SCOUT_PYTHON=$(SCOUT_ENV)/bin/python $(BIN)/pytest tests/report/check_scout.py

test-train: setup
	@scripts/venv.sh $(TRAIN_ENV) -r scripts/train-requirements.txt -e .
	$(TRAIN_ENV)/bin/pytest tests/train/check_trainers.py

# Harbor, and Inspect with Scout.
scout-env:
	@scripts/harbor-env.sh $(SCOUT_ENV)
	@scripts/venv.sh $(SCOUT_ENV) inspect-scout==0.7.1

harbor-env:
	@scripts/harbor-env.sh $(HARBOR_ENV)

bench: engine
	$(BIN)/python speed/speed.py
	$(BIN)/python speed/sandboxes.py
	$(BIN)/python speed/long_histories.py
	$(BIN)/python speed/waiting.py
	$(BIN)/python speed/resuming.py
	$(BIN)/python speed/tables.py
	$(BIN)/python speed/grading.py $(if $(DATASETS),--data "$(DATASETS)")
	$(BIN)/python speed/browser.py
	$(BIN)/python speed/report.py
	$(BIN)/python speed/long_trials.py
	$(BIN)/python speed/rollouts.py
	$(BIN)/python speed/deciding.py $(LEADERBOARDS)

bench-harbor: engine harbor-env
	$(BIN)/python speed/harbor.py $(HARBOR_ENV)

bench-peers: engine scout-env
	$(BIN)/python speed/peers.py $(SCOUT_ENV)

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

venv:
	@scripts/venv.sh .venv -c constraints.txt -e '.[dev]'
