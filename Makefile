# Every target does its own set-up, from python3, make and git alone.

BIN := .conda/bin
PYTHON := $(BIN)/python
PYTEST := $(PYTHON) -m pytest --ignore=tests/kernels_gpu -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# Written last, so that an interrupted set-up is never mistaken for a finished one.
ENV := .conda/.complete
PROJECT := .conda/.project
TRITON := .conda/.triton
PEERS := .peers/.complete
TOOLS := .tools/.complete
CATALOGUES := $(patsubst %.po,%.mo,$(wildcard i18n/*.po))
DEMO := build/demo/demo.qgz

# Packages in the user's home folder must not shadow the environment's.
export PYTHONNOUSERSITE := 1

.PHONY: env demo qgis test test-long test-kernels test-windows lint bench train package

env: $(PROJECT) $(CATALOGUES)

demo: env
	$(PYTHON) -m scripts.demo

qgis: env | $(DEMO)
	scripts/open_qgis

test: env
	$(PYTEST) -m "not long"

test-long: env
	$(PYTEST) -m long

test-kernels: env $(TRITON)
	$(PYTHON) -m pytest tests/kernels_gpu

# ARGS names some of the steps, and after `--` pytest's arguments.
test-windows: $(TOOLS)
	PYTHONPATH=.tools/packages python3 -m scripts.windows $(ARGS)

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/bandit --quiet --recursive stereo_plugin

bench: env $(PEERS)
	$(PYTHON) -m benchmarks.matching

train: env
	$(PYTHON) -m scripts.train $(ARGS)

package: env
	$(PYTHON) -m scripts.package dist
	rm -rf build/lib
	$(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .

i18n/%.mo: i18n/%.po | $(PROJECT)
	$(PYTHON) -m scripts.translations

$(DEMO): | $(PROJECT)
	$(PYTHON) -m scripts.demo

# Some systems' Python has pip but not venv, and some the reverse.
$(TOOLS):
	rm -rf .tools
	if python3 -m pip --version >/dev/null 2>&1; then pip="python3 -m pip"; \
	else python3 -m venv .tools/venv && pip=.tools/venv/bin/pip; fi && \
	$$pip install --quiet --target .tools/packages "py-rattler>=0.25,<0.31" pyyaml pip
	touch $@

# A complete environment is updated in place; a half-made one is removed.
$(ENV): environment.yml resources/requirements.txt | $(TOOLS)
	if [ -e $@ ]; then rm $@; else rm -rf .conda; fi
	PYTHONPATH=.tools/packages python3 -m scripts.make_env environment.yml .conda
	touch $@

$(PROJECT): $(ENV) pyproject.toml setup.py
	$(PYTHON) -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# A CUDA build of torch brings its own Triton.
$(TRITON): $(ENV)
	$(PYTHON) -m pip show --quiet triton 2>/dev/null || $(PYTHON) -m pip install --quiet "triton==3.6.*"
	touch $@

# The peers pin libraries of their own, so they live apart.
$(PEERS): benchmarks/peers.txt | $(ENV)
	rm -rf .peers
	$(PYTHON) -m venv .peers
	.peers/bin/python -m pip install --quiet --requirement $<
	touch $@
