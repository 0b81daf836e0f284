PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test cluster-test lint bench lock

install: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/histotune demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs root, sshd, rsync and iproute2. The namespaces have no uplink, and end every process when the test does.
cluster-test: $(READY)
	unshare --net --pid --fork --kill-child --mount-proc sh -c '$(BIN)/pytest -m cluster --exitfirst tests/cluster; exit $$?'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# Needs HISTOTUNE_DATA and an idle machine.
bench: $(READY)
	$(BIN)/python benchmarks/trainer.py
	$(BIN)/python benchmarks/mil_precision.py
	$(BIN)/python benchmarks/multiscale.py
	$(BIN)/python benchmarks/orchestration.py
	$(BIN)/python benchmarks/ingest.py
	$(BIN)/python benchmarks/mil_models.py --rounds 2
	$(BIN)/python -m benchmarks.slides speed
	$(BIN)/python benchmarks/feeding.py

# Pins what is installed in .venv. The pins are constraints, so other platforms skip those they do not need.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock
