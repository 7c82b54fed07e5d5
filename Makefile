# Everything is installed inside this directory: uv in .tools, the project in .venv.
UV := $(shell command -v uv || echo .tools/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python \
	--reinstall-package nightmill --editable
# An install compiles these, so a change to one of them installs again.
BUILD_INPUTS := pyproject.toml hatch_build.py $(wildcard $(addprefix tasks/formats/native/*.,py pxd h))

.PHONY: demo test test-cluster fuzz lint bench soak

demo: .venv/installed
	$(BIN)/luigi --module pipelines Demo --local-scheduler

test: .venv/installed-dev
	$(BIN)/pytest -n auto

test-cluster: .venv/installed-all
	$(BIN)/pytest -m cluster

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzz $(ARGS)

# mypy reads PySpark's types.
lint: .venv/installed-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-all
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python $(UV)
	$(INSTALL) .
	touch $@

.venv/installed-dev: $(BUILD_INPUTS) | $(BIN)/python $(UV)
	$(INSTALL) '.[hadoop,postgres,s3]' --group dev --group bench
	touch $@

.venv/installed-all: .venv/installed-dev
	$(INSTALL) '.[spark]'
	touch $@
