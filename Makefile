# Every target sets up .venv by itself, with only the packages that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Apart from the rest, because onnxruntime-gpu and onnxruntime overwrite each other.
GPU_VENV ?= $(VENV)/gpu
# Paths reach the shell as variables, never as pasted text, so any name is safe.
export IMAGES MODEL RECIPE TEXT RUN BUNDLE BASELINE
# Compiling all of torch takes minutes, so the large installs compile only what is imported.
$(VENV)/.has-train $(VENV)/.has-dev: PIP_FLAGS := --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run serve train export install install-gpu test test-lowest test-gpu lint bench lock

run: $(VENV)/.has-samples
	@if [ -n "$$IMAGES" ]; then $(BIN)/gatecap caption $${MODEL:+--model "$$MODEL"} $(ARGS) -- "$$IMAGES"; \
	else cd "$$($(BIN)/python -c 'import skimage.data as d; print(d.__path__[0])')" && \
	"$(abspath $(BIN))/gatecap" caption $(ARGS) astronaut.png chelsea.png coffee.png motorcycle_left.png rocket.jpg; fi

serve: $(VENV)/.has-samples
	@$(BIN)/gatecap serve $${MODEL:+--model "$$MODEL"} $(ARGS)

train: $(VENV)/.has-train
	@$(BIN)/gatecap train "$${RECIPE:-default}" --text "$${TEXT:?name your sentences: make train TEXT=FILE}" \
	$${IMAGES:+--images "$$IMAGES"} --output "$${RUN:-runs/$${RECIPE:-default}}" $(ARGS)

# With no RUN, completes model_repository/ from the default model, which needs no torch.
export: $(VENV)/.has-$(if $(RUN),train,samples)
	@if [ -n "$$RUN" ]; then $(BIN)/gatecap export "$$RUN" --output "$${BUNDLE:-$$RUN/bundle}" $(ARGS); \
	elif [ -n "$$BUNDLE" ]; then $(BIN)/gatecap export default --output "$$BUNDLE" $(ARGS); \
	else $(BIN)/gatecap export default --output model_repository --overwrite $(ARGS); fi

install: $(VENV)/.has-dev

# QUICK=1 takes some tests of each package that need no torch, browser, Triton or download.
QUICK_TESTS := $(patsubst %,tests/%.py, \
	$(addprefix core/test_,bundle decoding folder_walk images_forms records tokenizer) \
	$(addprefix clients/test_,caption_command formats sentence) \
	$(addprefix serving/test_,grpc http parsers) \
	$(addprefix trainer/test_,corpus readers_labels readers_sentences recipes))

# Two files at a time, a thread each: most tests wait on a process of their own.
test: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder \
	$(if $(QUICK),$(QUICK_TESTS)) $(ARGS)

# Checks the lower bounds of all but the train and ray extras. Needs uv.
test-lowest:
	uv venv --quiet --clear $(VENV)/lowest
	uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct --editable ".[evaluate,samples]"
	uv pip install --quiet --python $(VENV)/lowest httpx hypothesis psutil pytest pytest-timeout
	$(VENV)/lowest/bin/pytest tests/core tests/frozen/test_stored_files.py tests/serving/test_interfaces.py \
	tests/trainer/test_evaluat*.py -k "not a_run and not a_recipe and not unfinished" $(ARGS)

install-gpu: $(GPU_VENV)/.has-cuda

test-gpu: $(GPU_VENV)/.has-cuda
	$(GPU_VENV)/bin/pytest tests/gpu --capture=no $(ARGS)

# The check for Windows leaves out the trainer, since reading torch again would take minutes.
lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_win32_cache core serving clients protos
	$(BIN)/lint-imports

# QUICK=1 takes few photos and leaves out the gateway. BASELINE is a checkout to compare with.
bench: $(VENV)/.has-dev
	$(BIN)/python benchmarks/folder_command.py $${BASELINE:+--baseline "$$BASELINE"} \
	$(if $(QUICK),--photos 30 --rounds 3)
	$(BIN)/python benchmarks/captions.py $(if $(QUICK),--photos 16 --rounds 3)
	$(if $(QUICK),,$(BIN)/python benchmarks/serving.py)
	$(BIN)/python benchmarks/folder_job.py $(if $(QUICK),--files 300 3000)

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header \
	--no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gatecap needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -m venv $(VENV)

$(GPU_VENV)/.has-cuda: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/pip install --quiet --constraint requirements.lock --editable ".[samples]" \
	httpx hypothesis pytest pytest-timeout
	$(GPU_VENV)/bin/pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(GPU_VENV)/bin/pip install --quiet \
	"onnxruntime-gpu[cuda,cudnn]==$$(sed -n 's/^onnxruntime==//p' requirements.lock)"
	@touch $@

$(VENV)/.has-%: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing gatecap[$*] into $(VENV) ..." >&2
	@$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint requirements.lock --editable ".[$*]" >&2 || { \
	echo "The packages in requirements.lock could not be installed. With no network, copy their" \
	"wheels to a folder and run: PIP_NO_INDEX=1 PIP_FIND_LINKS=FOLDER make $(MAKECMDGOALS)" >&2; exit 2; }
	@touch $@
