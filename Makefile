PYTHON ?= python3
BIN := .venv/bin
RUNS := reports/runs
# A commit is judged by the same scenarios each time. `make soak` draws new ones.
SEED ?= 1
THREE_NODES := --profile full --only REPL,LSO-05,DEL-06
ALLURE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tiercheck-allure
export PATH := $(ALLURE)/node_modules/.bin:$(PATH)

# The tests start hundreds of short processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: check test lint unit quick three-nodes certify confirm-mutants variants containers mutants bench soak
.PHONY: stress matrix repeats install test-tools record corpus coverage

check: .venv/installed
	$(BIN)/tiercheck run

install: .venv/installed

# With CI set, a test that lacks its browser fails, where it would otherwise be skipped.
test: export CI := 1
test: lint unit quick three-nodes stress certify confirm-mutants variants containers

test-tools:
	bash tools/install_test_tools.sh "$(ALLURE)"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: .venv/installed test-tools
	$(BIN)/pytest -m 'not soak and not certify and not containers' --numprocesses 3 --dist loadgroup

certify: .venv/installed
	$(BIN)/pytest -m 'certify and not soak' --numprocesses 3

quick: .venv/installed
	$(BIN)/tiercheck run --target sim --seed $(SEED) --out $(RUNS)/sim
	$(BIN)/tiercheck run --target reference --seed $(SEED) --out $(RUNS)/reference
	$(BIN)/tiercheck run --target kafka --seed $(SEED) --out $(RUNS)/kafka
	$(BIN)/tiercheck run --target kfake --allow-not-run --seed $(SEED) --out $(RUNS)/kfake

three-nodes: .venv/installed
	$(BIN)/tiercheck run --target reference $(THREE_NODES) --seed $(SEED) --out $(RUNS)/three-nodes

stress: .venv/installed
	$(BIN)/tiercheck run --target reference --profile stress --duration 1m --seed $(SEED) --out $(RUNS)/stress

confirm-mutants: .venv/installed
	$(BIN)/python tools/mutants.py confirm --sample 30

variants: .venv/installed
	$(BIN)/python tools/variants.py short

# One engine, so no workers. It comes last, so that its word on tests that did not run is seen.
containers: .venv/installed test-tools
	$(BIN)/pytest tests/containers -m 'containers and not soak'

# Run this after adding or changing a requirement, a check, a mutant, a step or the API.
record: .venv/installed
	$(BIN)/python tools/api_page.py
	$(BIN)/python tools/catalogue_page.py
	$(BIN)/python tools/mutants.py new
	$(BIN)/python tools/variants.py page
	$(BIN)/python tools/corpus.py new

corpus: .venv/installed
	$(BIN)/python tools/corpus.py grow

mutants: .venv/installed
	$(BIN)/python tools/mutants.py fixed
	$(BIN)/python tools/mutants.py sim
	$(BIN)/python tools/mutations.py measure

coverage: .venv/installed
	rm -rf $(RUNS)/coverage
	$(BIN)/python tools/kafka_coverage.py run --profile full --seed $(SEED) --out $(RUNS)/coverage-full
	$(BIN)/python tools/kafka_coverage.py run --profile stress --duration 1m --seed $(SEED) --out $(RUNS)/coverage-stress
	$(BIN)/python tools/kafka_coverage.py report --missed --publish

matrix: .venv/installed test-tools
	$(BIN)/python tools/matrix.py run
	$(BIN)/python tools/matrix.py publish

repeats: .venv/installed
	$(BIN)/python tools/repeats.py

bench: .venv/installed
	$(BIN)/python tools/bench.py

soak: .venv/installed
	$(BIN)/pytest -m soak
	$(BIN)/python tools/mutants.py confirm
	$(BIN)/python tools/mutants.py confirm-rest
	$(BIN)/python tools/variants.py all
	$(BIN)/python tools/finding_scripts.py
	$(BIN)/tiercheck run --target kafka $(THREE_NODES) --out $(RUNS)/three-nodes-kafka
	$(BIN)/tiercheck run --target nisshi --allow-not-run --out $(RUNS)/nisshi
	$(BIN)/tiercheck run --target reference --profile stress --duration 30m --out $(RUNS)/stress-reference
	$(BIN)/tiercheck run --target kafka --profile stress --duration 60m --out $(RUNS)/stress-kafka

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
