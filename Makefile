# `make help` lists the targets. Each makes .venv first if it has to.

PYTHON ?= $(shell scripts/find-python)
INSTALLED := .venv/.installed
ENCODER := .venv/.installed-collections

VERSION ?= $(shell git describe --always --dirty)
IMAGE ?= uvr:$(VERSION)
PROJECT ?= uvr
DOMAIN ?= production
# These two are in k8s/.
SERVICE_ACCOUNT ?= uvr-tasks
UVR_POD_TEMPLATE ?= uvr-task
PYFLYTE = UVR_POD_TEMPLATE=$(UVR_POD_TEMPLATE) .venv/bin/pyflyte

# The demo keeps to its own folder, whatever servers the shell names: it must never promote a model for real traffic.
DEMO := env -u MLFLOW_TRACKING_URI -u MLFLOW_REGISTRY_URI -u UVR_ONLINE_STORE UVR_HOME=.demo/home
WITH_TOOLS := PATH="$(CURDIR)/.venv/bin:$$PATH:$(CURDIR)/.tools/redis/bin"
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1

.PHONY: help install demo demo-collections serve lint test bench bench-full package register pins

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Make .venv with the pinned packages

$(INSTALLED): constraints.txt
	@echo "Installing the pinned packages into .venv. The first time takes a few minutes."
	test -x .venv/bin/pip || $(or $(PYTHON),$(error No Python found)) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(ENCODER): $(INSTALLED)
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[collections]'
	@touch $@

demo: $(INSTALLED) ## Simulate a country into .demo/ and retrain it through Flyte
	.venv/bin/uvr simulate .demo/data --countries FIN --size demo
	$(DEMO) .venv/bin/pyflyte run workflows/retrain.py retrain_country --country FIN --data .demo/data

demo-collections: $(ENCODER) ## The demo with the ranker for tag collections, which downloads a text encoder
	.venv/bin/uvr simulate .demo/data --countries FIN --size demo
	$(DEMO) .venv/bin/uvr retrain .demo/data --country FIN --config examples/collections.yaml
	$(DEMO) .venv/bin/python examples/two_collections.py .demo/data

serve: $(INSTALLED) ## Serve the demo's models on loopback, at PORT if given
	@test -d .demo/home || $(MAKE) demo
	$(DEMO) .venv/bin/uvr serve $(if $(PORT),--port $(PORT))

lint: $(INSTALLED) ## Check style, types and the direction of imports
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test: lint $(ENCODER) ## Lint, fetch the programs that tests run, and test
	scripts/install-test-tools
	$(ONE_THREAD) $(WITH_TOOLS) pytest --numprocesses 2 --dist loadfile -rsfE

bench: $(INSTALLED) ## Run the short benchmarks
	$(WITH_TOOLS) python -m benchmarks

bench-full: $(INSTALLED) ## Run all benchmarks, resuming where they stopped
	$(WITH_TOOLS) python -m benchmarks --full

package: $(INSTALLED) ## Serialise the workflows for IMAGE into flyte-package.tgz
	$(PYFLYTE) --pkgs workflows package --image $(IMAGE) --copy none --force --output flyte-package.tgz

register: $(INSTALLED) ## Register the workflows for IMAGE with the cluster in your Flyte config
	$(PYFLYTE) register workflows --project $(PROJECT) --domain $(DOMAIN) --service-account $(SERVICE_ACCOUNT) \
		--image $(IMAGE) --version $(VERSION) --copy none

pins: ## Bring constraints.txt into line with pyproject.toml; UPGRADE='a b' also moves those packages
	test -x .tools/uv/bin/uv || { $(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install uv; }
	.tools/uv/bin/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-annotate --quiet \
		--custom-compile-command 'make pins' $(addprefix --upgrade-package=,$(UPGRADE)) --output-file constraints.txt
