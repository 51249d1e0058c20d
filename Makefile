PYTHON ?= python3
VENV ?= .venv
PORT = 9092
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest

# Three lanes at a time keep two cores busy, since the services' tests mostly wait. The others yield to those.
LANES := test-services test-models test-others test-install test-checked
YIELDING := nice -n 10
SERVICES := tests/kafka tests/live tests/web
MODELS := tests/choices tests/ratings tests/online tests/items tests/learner
INSTALL := tests/package/test_install.py
CHECKED := tests/choices/test_properties.py tests/ratings/test_properties.py \
	tests/items/test_catalogue.py tests/items/test_features.py tests/recommend/test_properties.py

.PHONY: demo serve test $(LANES) kernels lint kafka

demo: $(VENV)/.installed
	$(BIN)/streampref demo

serve: $(VENV)/.installed
	$(BIN)/streampref serve --state state --learn $(ARGS)

test: $(VENV)/.installed-dev
	$(if $(ARGS),$(PYTEST) $(ARGS),$(MAKE) -j3 $(LANES) $(ALSO))

# Compiled once here, and not by each lane at the same time.
kernels: $(VENV)/.installed-dev
	$(BIN)/python -m tests.kafka.preload

test-services: kernels
	$(PYTEST) $(SERVICES)

test-models: kernels
	$(YIELDING) $(PYTEST) $(MODELS)

test-others: kernels
	$(YIELDING) $(PYTEST) $(addprefix --ignore ,$(SERVICES) $(MODELS) $(INSTALL))

test-install: $(VENV)/.installed-dev
	$(YIELDING) $(PYTEST) $(INSTALL)

test-checked: $(VENV)/.installed-dev
	STREAMPREF_CHECKED=1 $(YIELDING) $(PYTEST) $(CHECKED)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(VENV)/.installed-dev
	$(BIN)/python -m tests.kafka.broker --port $(PORT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[http]"
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
