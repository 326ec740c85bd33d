PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
LATEST = .venv-latest
PACKAGES = -e '.[lab,executorch,arm,dev]'
PYTEST = -m pytest -n 2 --dist loadfile $(ARGS)
# One thread for each of the two workers. Huge pages spare the many forks some page faults.
TEST_ENV = OMP_NUM_THREADS=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1
# In a container the user is often root, which Jupyter refuses unless told.
AS_ROOT = $(if $(filter 0,$(shell id -u)),--allow-root)

.PHONY: lab test test-quick test-latest lint widgets bench

lab: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter lab $(AS_ROOT) \
		--LabApp.default_url=/lab/tree/notebooks/01-tour.ipynb $(ARGS)

test: $(VENV)/.installed
	$(BIN)/python -m tests.browser.chromium
	$(BIN)/python -m tests.browser.firefox
	PATH="$(abspath $(BIN)):$$PATH" $(TEST_ENV) $(BIN)/python $(PYTEST)

test-quick: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" $(TEST_ENV) $(BIN)/python $(PYTEST) -m 'not slow'

test-latest: $(LATEST)/.installed
	$(LATEST)/bin/python -m tests.browser.chromium
	$(LATEST)/bin/python -m tests.browser.firefox
	PATH="$(abspath $(LATEST)/bin):$$PATH" $(TEST_ENV) $(LATEST)/bin/python $(PYTEST)

lint: $(VENV)/.installed widgets/node_modules/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd widgets && npm run --silent lint && npm run --silent typecheck

widgets: widgets/node_modules/.installed
	cd widgets && npm run --silent build

bench: $(VENV)/.installed
	$(BIN)/python -m tests.browser.chromium
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and \
		"graphscope needs Python 3.10 or later: try make PYTHON=python3.12")'
	@echo "Installing torch, ExecuTorch and JupyterLab into $(VENV); this takes a few minutes."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt $(PACKAGES)
	@# pip would compile on one core. Some packages ship files that do not compile, and need not.
	$(BIN)/python -m compileall -qq -j 0 $(VENV)/lib >/dev/null 2>&1 || true
	touch $@

$(LATEST)/.installed: pyproject.toml | $(VENV)/.installed
	$(PYTHON) -m venv $(LATEST)
	$(BIN)/uv pip install --python $(LATEST) $(PACKAGES) 'executorch==1.6.*' 'torch==2.15.*'
	touch $@

widgets/node_modules/.installed: widgets/package.json widgets/package-lock.json
	cd widgets && npm ci --no-audit --no-fund
	touch $@
