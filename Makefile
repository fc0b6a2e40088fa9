PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint install viewer validator

demo: $(INSTALLED)
	$(BIN)/wetread demo

test: $(INSTALLED)
	$(BIN)/python -m tests.support.compiling
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# For the browser tests: OHIF opens our results, and axe-core checks the console's pages.
viewer: build/ohif build/axe.min.js

build/axe.min.js:
	mkdir -p build
	cd build && tar -xzf "$$(npm pack --silent axe-core@4.11.0)" --strip-components=1 package/axe.min.js && rm axe-core-*.tgz

build/ohif:
	mkdir -p build
	cd build && tar -xzf "$$(npm pack --silent @ohif/app@3.13.2)" --transform 's,^package/dist,ohif,' package/dist && rm ohif-app-*.tgz

# A second implementation of FHIR R4, for the test that validates our messages.
validator: build/fhir

build/fhir:
	npm install --silent --ignore-scripts --prefix $@ fhir@4.12.0

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "wetread needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@
