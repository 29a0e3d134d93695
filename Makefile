PYTHON ?= python3.15
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find csrc -type f)

# The build tools live in the environment: in an isolated one their paths would change every time,
# and each edit under csrc/ would rebuild everything.
INSTALL := $(BIN)/python -m pip install --no-build-isolation --editable ".[keops,dev]"
FOR_TESTS := --config-settings=cmake.define.S4KIT_TEST_MODULES=ON

.PHONY: train test lint sanitize install

# Overrides go in ARGS: make train ARGS="experiment=mnist layer=s4d"
train: install
	$(BIN)/python train.py $(ARGS)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal $(ARGS)

lint: $(VENV)/.testable
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the CPU kernels under AddressSanitizer and UBSan. The next `make` installs the usual ones.
sanitize: $(VENV)/.tools
	rm -f $(VENV)/.installed $(VENV)/.testable
	$(INSTALL) --config-settings=build-dir=build/sanitize \
		--config-settings=cmake.define.S4KIT_SANITIZE=ON
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/pytest --capture=sys --ignore=tests/training \
		-k "not keops and not compile and not opcheck" $(ARGS)

install: $(VENV)/.installed

$(VENV)/.tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --group build
	touch $@

$(VENV)/.installed: $(SOURCES) $(VENV)/.tools
	$(INSTALL)
	touch $@

$(VENV)/.testable: $(SOURCES) $(VENV)/.tools
	$(INSTALL) $(FOR_TESTS)
	touch $(VENV)/.installed $@
