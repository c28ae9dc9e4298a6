# Each target does its own set-up in a local virtual environment.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PIP := $(BIN)/python -m pip --quiet
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
CPP := $(shell find cpp -name '*.[ch]pp')
SOURCES := $(CPP) $(shell find python -name '*.py' -o -name '*.pyi') CMakeLists.txt pyproject.toml

# A build that keeps its objects under build/, so that the next one compiles only what changed.
BUILD = $(PIP) install --no-build-isolation --no-deps -C build-dir=build/$(1)
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint format sanitize wheel benchmarks clean

demo: $(VENV)/installed
	$(BIN)/mcext demo

test: $(VENV)/installed $(VENV)/group-test
	$(PYTEST)

lint: $(VENV)/installed $(VENV)/group-test $(VENV)/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/python tools/tidy.py build/release

format: $(VENV)/group-lint
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)

# Python itself is not built with AddressSanitizer, so its runtime is preloaded, and the leak check,
# which would report the interpreter, is off.
sanitize: $(VENV)/group-test
	$(call BUILD,sanitize) --upgrade --target build/sanitized -C install.strip=false \
	  -C cmake.define.MCEXT_SANITIZE=ON -C cmake.define.MCEXT_LEVELS=$$($(BIN)/python tools/host_level.py) .
	PYTHONPATH=$(CURDIR)/build/sanitized ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) --capture=sys -m "not unsanitized"

wheel: $(VENV)/group-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(BIN)/auditwheel repair --wheel-dir wheelhouse dist/*.whl

benchmarks: $(VENV)/installed $(VENV)/group-test $(VENV)/group-benchmarks
	$(PIP) install --no-deps gymnax  # Its metadata asks for an older Gymnasium than it needs.
	$(BIN)/python -m benchmarks --write

clean:
	rm -rf $(VENV) build dist wheelhouse

$(VENV)/ready:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	touch $@

.PRECIOUS: $(VENV)/group-%
$(VENV)/group-%: $(VENV)/ready pyproject.toml
	$(PIP) install --group build --group $*
	touch $@

$(VENV)/installed: $(VENV)/group-build $(SOURCES)
	$(PIP) install --no-build-isolation -C build-dir=build/release \
	  -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON .
	touch $@
