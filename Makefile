BIN := .venv/bin
READY := .venv/.ready
override WORK := .bench
BENCHMARKS := headline headline-paper trainer mil_precision mil_models sizes multiscale commands responses \
	orchestration feeding ingest update slides

.PHONY: install demo test cluster-test lint bench lock

install: $(READY)

$(READY): requirements.lock pyproject.toml .python-version
	./make-venv.sh .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/histotune demo

# The tests start many processes, and without cached bytecode each would compile the source again.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs root, sshd, rsync and iproute2. The namespaces have no uplink, and end every process when the test does.
cluster-test: $(READY)
	unshare --net --pid --fork --kill-child --mount-proc sh -c '$(BIN)/pytest -m cluster --exitfirst tests/cluster; exit $$?'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# Needs HISTOTUNE_DATA and an idle machine. It takes over an hour on two cores, and goes on after a missed target.
bench: $(READY)
	rm -rf $(WORK)
	$(MAKE) --keep-going --jobs 1 $(addprefix bench-,$(BENCHMARKS))

bench-headline: $(READY)
	$(BIN)/python benchmarks/headline.py $(WORK)

bench-headline-paper: $(READY)
	$(BIN)/python benchmarks/headline.py $(WORK) --size paper

bench-commands bench-responses: bench-%: $(READY)
	rm -rf $(WORK)/$*
	$(BIN)/python benchmarks/$*.py $(WORK)/$*

# They count CPU time, which idle threads would add to.
bench-trainer bench-mil_models bench-sizes: export OMP_NUM_THREADS := 1

bench-slides: $(READY)
	$(BIN)/python -m benchmarks.slides speed

bench-%: $(READY)
	$(BIN)/python benchmarks/$*.py

# Pins what is installed in .venv. The pins are constraints, so other platforms skip those they do not need.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock
