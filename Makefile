# SPDX-License-Identifier: MIT
PYTHON ?= python3
BUDGET ?= 10m
BIN := .venv/bin
INTEL ?= build/intel
EXAMPLE := build/example

# Parity on an Intel GPU needs PyTorch's XPU build, which only PyTorch's own index has.
INTEL_GPU := $(shell grep -ls 0x8086 /sys/class/drm/renderD*/device/vendor)
# 2.11 is the one that carries the pinned compiler's SYCL runtime.
TORCH := $(if $(INTEL_GPU),torch==2.11.0 --index-url https://download.pytorch.org/whl/xpu,torch==2.13.0)
CXX_SOURCES = $(shell git ls-files '*.cpp' '*.hpp')

.PHONY: run test test-intel lint setup

run: setup
	rm -rf $(EXAMPLE)
	$(BIN)/qx init --example $(EXAMPLE)
	$(BIN)/qx -C $(EXAMPLE) run --beam --no-model --budget $(BUDGET)

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile $(PYTEST_FLAGS)

test-intel: setup $(INTEL)/bin/ocloc
	PATH="$(abspath $(INTEL))/bin:$$PATH" $(BIN)/pytest -q tests/intel $(PYTEST_FLAGS)

$(INTEL)/bin/ocloc:
	tools/intel_offline.sh $(INTEL)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/lint-imports

setup: .venv/installed
	$(BIN)/qx toolchain install --yes --pinned

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
