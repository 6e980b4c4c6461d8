PYTHON ?= python3
BIN := .venv/bin

# The budget that the shipped weights had on two CPU cores. On a GPU, try:
#   make weights PROCESSES=1 DETECTOR="--minutes 3 --batch-size 256" ESTIMATOR="--minutes 7 --batch-size 512"
PROCESSES ?= 2
DETECTOR ?= --minutes 25
ESTIMATOR ?= --minutes 95 --echoes 2
TRAIN := $(BIN)/torchrun --nproc-per-node $(PROCESSES) --master-addr 127.0.0.1 -m topohand train

.PHONY: demo test lint benchmark weights scores

demo: .venv/.runtime
	$(BIN)/topohand demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is a folder with color/, depth/ and camera.json.
benchmark: .venv-benchmark/.ready
	.venv-benchmark/bin/python benchmarks/speed.py "$(DATA)"

# Run it again after an interruption and it carries on.
weights: runs/depth-detector/.finished runs/depth-compact/.finished
	$(BIN)/topohand export $(^D) --out src/topohand/runtime/weights

scores: .venv/.dev
	$(BIN)/python -c "from topohand.train.scoring import store_scores; print(store_scores())"

runs/depth-detector/.finished: | .venv/.dev
	$(TRAIN) depth-detector $(DETECTOR) && touch $@

runs/depth-compact/.finished: | .venv/.dev
	$(TRAIN) depth-compact $(ESTIMATOR) && touch $@

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install --quiet --editable ".[train,dev]"
	touch $@

# Apart from .venv: MediaPipe pins old libraries, and the benchmark must run without torch.
.venv-benchmark/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-benchmark
	.venv-benchmark/bin/pip install --quiet --editable . mediapipe==0.10.14
	touch $@
