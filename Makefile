PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install test test-lowest test-beside test-old-sdks test-frameworks test-ollama lint docs demo bench train train-labels train-reranker

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-lowest: $(INSTALLED)
	.ci/lowest

test-beside: $(INSTALLED)
	$(BIN)/python -m pytest -m beside tests/install $(ARGS)

test-old-sdks:
	PYTHON=$(PYTHON) .ci/old-sdks $(ARGS)

test-frameworks: $(INSTALLED)
	.ci/frameworks $(ARGS)

test-ollama: $(INSTALLED)
	.ci/with-ollama $(BIN)/python -m pytest tests/ollama_server/real_server.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/python -m docs.generate

demo: $(INSTALLED)
	$(BIN)/python -m demo

bench: $(INSTALLED)
	$(BIN)/python -m bench $(ARGS)

# Retrains one adapter in an environment of its own, since nothing else needs PyTorch. Run it again to resume.
ADAPTER ?= english
train: .training/venv/.installed
	.training/venv/bin/python -m training $(ADAPTER) $(ARGS)

# Retrains the classifier of src/askonce/reading/labels.py.
train-labels: .training/venv/.installed
	.training/venv/bin/python -m training.labels $(ARGS)

# Retrains the reranker's adapter, on a GPU if there is one.
train-reranker: .training/venv/.installed
	.training/venv/bin/python -m training.reranker $(ARGS)

.training/venv/.installed: pyproject.toml
	$(PYTHON) -m venv .training/venv
	.training/venv/bin/python -m pip install --quiet --editable '.[train]'
	touch $@
