PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

export WANDB_MODE := offline
export WANDB_ERROR_REPORTING := false
# Python compiles the few modules that are imported, once for all the tests' processes, so pip need not compile any.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart docs lint test test-lowest test-gpu test-xla bench

install: $(VENV)/installed

# torch goes first and alone, so that a build already on the machine's package index is taken as it is.
$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile $(shell grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/bert-repro pretrain --output runs/quickstart

# docs/reference.md is generated from the commands' help and the functions' docstrings.
docs: install
	$(BIN)/python -m docs.make_reference

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These tests compare bit for bit in fp32, so they stay on the CPU.
test: install
	ACCELERATE_USE_CPU=true CUDA_VISIBLE_DEVICES= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The oldest release of each direct dependency that pyproject.toml allows. test-xla has the oldest torch.
.venv-lowest/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet --no-compile uv $(shell grep '^torch==' constraints.txt)
	.venv-lowest/bin/uv pip compile pyproject.toml --quiet --python .venv-lowest --output-file .venv-lowest/pins.txt \
		--extra chinese --extra ecosystem --extra serve --extra tracking --resolution lowest-direct --only-binary :all: --no-deps
	sed -i.all '/^torch==/d' .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --no-compile --requirement .venv-lowest/pins.txt --editable '.[dev]'
	touch $@

test-lowest: .venv-lowest/installed
	ACCELERATE_USE_CPU=true CUDA_VISIBLE_DEVICES= .venv-lowest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-gpu: install
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('This torch sees no CUDA device.')"
	$(BIN)/pytest -m gpu tests/training/test_gpu.py

# torch_xla ends at 2.9, so this is also the test of the oldest torch. Without libtpu, XLA runs on the CPU.
.venv-xla/installed: pyproject.toml
	$(PYTHON) -m venv .venv-xla
	.venv-xla/bin/pip install --quiet --no-compile --editable '.[export,serve]' torch==2.9.0 torch_xla==2.9.0 hypothesis pytest pytest-xdist
	touch $@

test-xla: export PJRT_DEVICE ?= CPU
test-xla: export TPU_SKIP_MDS_QUERY := 1
test-xla: .venv-xla/installed
	.venv-xla/bin/python -m pytest tests/training/test_xla.py tests/training/test_xla_commands.py
	USE_TORCH_XLA=0 .venv-xla/bin/python -m pytest tests/model

bench: install
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.command
	$(BIN)/python -m benchmarks.processes
	$(if $(BERT_REPRO_DATA),$(BIN)/python -m benchmarks.predict $(BERT_REPRO_DATA)/glue/SST-2/dev.tsv)
	$(if $(BERT_REPRO_DATA),$(BIN)/python -m benchmarks.prepare $(BERT_REPRO_DATA)/corpus/enwiki)
