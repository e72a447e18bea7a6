PYTHON ?= python$(shell cat .python-version)
PORT ?= 5000

# DVC's stages call the `python` that comes first.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true
# The tests start hundreds of processes, each of which would compile the library again.
unexport PYTHONDONTWRITEBYTECODE

INSTALLED := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

.PHONY: repro test test-slow test-gpu lint ui bench schema settings manifest pins

repro: $(INSTALLED) | .git
	.venv/bin/dvc repro

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

# Without a GPU, the first line says so and stops.
test-gpu: $(INSTALLED)
	.venv/bin/python -m tests.gpu.speed
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 -m gpu tests/gpu tests/parity tests/pycaffe

lint: $(INSTALLED)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

ui: $(INSTALLED)
	MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false .venv/bin/mlflow ui --workers 1 --host 127.0.0.1 --port $(PORT)

bench: $(INSTALLED)
	.venv/bin/python -m tests.benchmarks

schema: $(INSTALLED)
	.venv/bin/python -m grpc_tools.protoc -Istages/recaffe/formats \
		--descriptor_set_out=stages/recaffe/formats/caffe.desc caffe.proto

settings: $(INSTALLED)
	.venv/bin/python -m tests.settings_page

# After an edit to a stage script that is to count as recaffe's own, and so to retrain nothing.
manifest: $(INSTALLED)
	.venv/bin/python -c "from recaffe.workflow.workspace import manifest; manifest.write_repositorys()"

# Pins what .venv holds now, without local version labels such as +cpu.
pins:
	.venv/bin/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# DVC needs a repository, and an unpacked archive is none.
.git:
	git init --quiet
