PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Without cached bytecode, every import of torch and transformers takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-style test-quick test-notebooks docs check check-tests check-site check-notebooks reproduce gpu-check lab

demo: .venv/.base
	bass run demo --data data/patents --out runs/demo

test: .venv/.dev
	rm -rf build/exported && mkdir -p build && cp -r bass_nb build/exported
	nbdev_export
	@diff -r -x __pycache__ build/exported bass_nb || { echo "bass_nb/ differed from the notebooks: commit the export."; exit 1; }
	$(MAKE) --jobs 2 --keep-going test-notebooks test-style test-quick

test-style: .venv/.dev
	ruff check .
	lint-imports --no-cache --no-logo
	mypy

test-quick: .venv/.dev
	OMP_NUM_THREADS=1 pytest -q -m "not slow and not site"

test-notebooks: .venv/.dev
	OMP_NUM_THREADS=1 nbdev_test --n_workers 2 --timing

# Quarto is not a Python package. We take the one on the PATH, or else conda-forge's, or else PyPI's downloader.
CONDA := $(if $(shell command -v quarto),,$(shell command -v micromamba || command -v mamba || command -v conda))
WITH_QUARTO := $(if $(CONDA),$(CONDA) run -p $(CURDIR)/.quarto-env)

docs: .venv/.dev
ifneq ($(CONDA),)
	test -x .quarto-env/bin/quarto || $(CONDA) create -y -q -p $(CURDIR)/.quarto-env -c conda-forge "quarto>=1.9"
else
	command -v quarto || uv pip install --python .venv quarto-cli
endif
	rm -rf _proc  # nbdev's copy of the pages, which keeps those that have been removed
	$(WITH_QUARTO) nbdev_readme
	$(WITH_QUARTO) nbdev_docs
	bass graph data/parses/valve.json -o _docs/valve.html
	bass summarize data/hive.story --model data/miniature --explain -o _docs/hive.html
	@echo "Open _docs/index.html"

# The processes that tests start are forks of one that has already imported torch and transformers.
check: .venv/.dev
	OMP_NUM_THREADS=1 python tests/support/warm.py --serve $(MAKE) --jobs 2 --keep-going check-tests check-site check-notebooks

check-tests: .venv/.dev
	pytest -q -m slow --numprocesses 2

check-site: docs
	pytest -q -m site

SLOW_NOTEBOOKS = $(shell grep -rl --include='*.ipynb' '^ *".| slow' nbs | sed 's|.*/||' | paste -sd '|' -)

check-notebooks: .venv/.dev
	OMP_NUM_THREADS=1 nbdev_test --n_workers 1 --timing --flags slow --file_re '^($(SLOW_NOTEBOOKS))$$'

reproduce: .venv/.dev
	@python nbs/replication/reproduce.py $(PAGE) $(ONLY)

gpu-check: .venv/.base
	python nbs/benchmarks/gpu_check.py $(OPTIONS)

lab: .venv/.dev
	jupyter lab nbs

.venv/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bass_nb needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet uv

.venv/.base: pyproject.toml | .venv/bin/uv
	.venv/bin/uv pip install --python .venv -e .
	touch $@

.venv/.dev: pyproject.toml | .venv/bin/uv
	.venv/bin/uv pip install --python .venv -e '.[dev]'
	touch $@ .venv/.base
