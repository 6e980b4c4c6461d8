PYTHON ?= python3
BIN := .venv/bin
PEER_BIN := .venv-benchmark/bin

# Training processes: one for each GPU, or two on a CPU. OPTIONS go to every preset; on a GPU, try
# "--minutes 5 --batch-size 512 --echoes 0".
PROCESSES ?= $(if $(shell command -v nvidia-smi),gpu,2)

TRAIN := $(BIN)/torchrun --nproc-per-node $(PROCESSES) --master-addr 127.0.0.1 -m topohand train
WEIGHTS := src/topohand/runtime/weights

.PHONY: demo test lint benchmark weights trunk scores open-hand
.NOTPARALLEL:

demo: .venv/.runtime
	$(BIN)/topohand demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is a clip of one hand: a folder with color/, depth/ and camera.json. PHOTOS are any further
# folders of stills, and RIG a folder of views. The package is installed as users have it.
benchmark: .venv-benchmark/.ready .venv/.dev
	$(PEER_BIN)/pip install --quiet --no-deps --force-reinstall .
	for cores in 0,1 0; do \
		taskset -c $$cores $(PEER_BIN)/python benchmarks/speed.py "$(DATA)" $(PHOTOS) && \
		taskset -c $$cores $(PEER_BIN)/python benchmarks/commands.py "$(DATA)" || exit; \
	done
	taskset -c 0 $(PEER_BIN)/python benchmarks/parts.py "$(DATA)"
	$(if $(RIG),taskset -c 0 $(PEER_BIN)/python benchmarks/rigs.py "$(RIG)")
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/evaluation.py
	$(BIN)/python benchmarks/gpu.py "$(DATA)"

# SOURCES is a folder with hands/*/, backgrounds/*/, poses/ and objects/; the model card lists what
# they hold. Run it again after an interruption and it carries on. Each network is exported before
# the next one trains, since the colour estimator learns from the detector's mistakes, and HOT-Net
# starts from the detector's backbone.
weights: $(patsubst %,runs/%/.exported,depth-detector depth-compact color-detector mesh-compact object-compact)

COLOR_INPUTS = --photos photos --poses "$(SOURCES)/poses" --props "$(SOURCES)/objects"
runs/color-detector/.exported runs/mesh-compact/.exported: INPUTS = $(COLOR_INPUTS)
runs/object-compact/.exported: INPUTS = $(COLOR_INPUTS) --start-from runs/color-detector

runs/%/.exported: | .venv/.dev photos/labels.json
	$(TRAIN) $* $(INPUTS) $(OPTIONS)
	$(BIN)/topohand export $(@D) --out $(WEIGHTS) --photos photos
	touch $@

# gb82 and coco-cc-by stay out: they are the test for false hands.
photos/labels.json: | .venv-benchmark/.ready
	$(PEER_BIN)/pip install --quiet ai-edge-litert
	$(PEER_BIN)/python scripts/label_photos.py --out photos --hands "$(SOURCES)"/hands/* \
		--backgrounds $(foreach name,openimages-tabletops polyhaven polyhaven-rooms tum-fr1-rpy,"$(SOURCES)/backgrounds/$(name)") \
		--stretched gloves nails-camera own-hand-phone-photos roboflow-gloves roboflow-open-hands \
			signs-one-woman street-hands two-hand-gestures

# MediaPipe's trunk as it was before any training of ours, for `topohand train --start-from runs/trunk`.
trunk: .venv/.dev .venv-benchmark/.ready
	$(BIN)/pip install --quiet tflite
	$(BIN)/python scripts/convert_mediapipe_trunk.py \
		--model .venv-benchmark/lib/*/site-packages/mediapipe/modules/hand_landmark/hand_landmark_full.tflite

scores: .venv/.dev
	$(BIN)/python -c "from topohand.train.rendered_scores import store_scores; print(store_scores())"

open-hand: .venv/.dev
	$(BIN)/pip install --quiet anny==0.6.2
	$(BIN)/python scripts/build_open_hand.py --out open_hand.npz

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Apart from .venv: MediaPipe pins old libraries, and the benchmark must run without torch.
# MediaPipe also brings an OpenCV with windows, which is slow to import, so ours replaces it.
.venv-benchmark/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-benchmark
	$(PEER_BIN)/pip install --quiet ".[video,parquet]" mediapipe==0.10.14
	$(PEER_BIN)/pip uninstall --quiet --yes opencv-contrib-python
	$(PEER_BIN)/pip install --quiet --no-deps --force-reinstall opencv-python-headless
	touch $@
