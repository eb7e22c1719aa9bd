PYTHON ?= python3
BIN := .venv/bin
CPU_TORCH := torch==2.13.0+cpu

.PHONY: install demo test lint

install: .venv/installed

demo: install
	$(BIN)/sparsepet-clinical demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without an NVIDIA driver, the CPU build of torch saves several GB. If there is none, pip takes the usual one later.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	nvidia-smi >/dev/null 2>&1 || $(BIN)/pip show -q torch 2>/dev/null || $(BIN)/pip install -q $(CPU_TORCH) 2>/dev/null \
		|| $(BIN)/pip install -q $(CPU_TORCH) --retries 1 --index-url https://download.pytorch.org/whl/cpu || true
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
