PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: demo test lint install

demo: install
	$(BIN)/mtcom demo

# A file's tests share their fixtures, so each file stays in one process.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# uv finds the Python in .python-version, or downloads it. --inexact keeps spaCy's pipelines.
.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --frozen --inexact
	touch $@

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv
