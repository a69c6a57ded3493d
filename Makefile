PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-d3rlpy lint benchmark shipped

demo: $(VENV)/.core
	$(BIN)/o2arc demo

test: $(VENV)/.dev
	$(BIN)/o2arc fetch mini-arc
	$(BIN)/o2arc fetch rearc
	$(BIN)/pytest -n 2 --dist loadfile

# d3rlpy pins an older Gymnasium, so the tests that use it have an environment of their own.
test-d3rlpy: $(VENV)-d3rlpy/.installed
	$(VENV)-d3rlpy/bin/pytest tests/test_examples.py -k d3rlpy

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.dev
	$(BIN)/python benchmarks/peers.py

# The commands that made the agents inside the package. The two prompted ones are from 0.1.0, which
# drew demonstrations in another order; their `seen` is cut down to the published test pairs.
SHIP = OMP_NUM_THREADS=1 $(BIN)/o2arc train --include-validation --overwrite -o agents/shipped/$(1).safetensors
shipped: $(VENV)/.core
	$(call SHIP,DiagonalFlip) DiagonalFlip --steps 600
	$(call SHIP,Stretch) Stretch --steps 600
	$(call SHIP,Tetris) Tetris
	$(call SHIP,Gravity) Gravity --sizes 7 7 7 7 7 7 7 7 8 9 10 11 12 14 --episodes 28000 --steps 3000
	$(call SHIP,PromptedPrograms) Programs --demonstrations 4 --episodes 60000 --steps 5000
	$(call SHIP,Prompted) all $(foreach i,1 2 3,DiagonalFlip Tetris Gravity) Gravity Stretch Stretch \
		--demonstrations 4 --episodes 4000 --width 64 --steps 16000
	$(call SHIP,Prompted) all $(foreach i,1 2 3 4 5,Tetris Tetris Tetris Stretch Stretch Gravity CueFlip) \
		--start-from Prompted --seed 100 --learning-rate 0.003 \
		--demonstrations 4 --episodes 2000 --width 64 --steps 4500
	OMP_NUM_THREADS=1 $(BIN)/o2arc pretrain --include-validation --overwrite -o agents/shipped/pretrained/network.safetensors

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

$(VENV)-d3rlpy/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)-d3rlpy
	$(VENV)-d3rlpy/bin/pip install -q -e . d3rlpy==2.8.1 pytest hypothesis
	touch $@
