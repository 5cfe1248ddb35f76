# Each target builds the virtual environment that it needs.
PYTHON ?= python3
# The interpreters for `make versions`.
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13
# The lower bounds in pyproject.toml, and test dependencies of their time.
OLDEST = numpy==1.26.1 scipy==1.11.3 scikit-learn==1.6.0 joblib==1.3.0 narwhals==2.12.0 threadpoolctl==3.5.0 \
	tqdm==4.66.0 typing-extensions==4.5.0 matplotlib==3.8.0 dask==2025.1.0 sqlglot==30.0.0 jinja2==3.1.0 \
	"pyparsing<3.3" "pytest<9" polars==1.20.0
BIN = .venv/bin
PARALLEL = -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-sql lint docs examples bench thorough versions wheel

demo: .venv/has-demo
	@$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/pytest -q $(PARALLEL) -m "not thorough"

# The SQL tests, also on scratch PostgreSQL and MariaDB servers. They share a table, so run in turn.
test-sql: .venv/has-test-sql
	tools/with_sql_servers.sh $(BIN)/pytest -q tests/explain/test_sql.py tests/explain/test_sql_models.py

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

# Runs each example in a Jupyter kernel, and leaves notebooks and HTML in build/examples.
examples: .venv/has-dev
	$(BIN)/python tools/run_examples.py $(ARGS)

bench: .venv/has-bench
	for name in real ihsk verdict paper kmeans kmeans_jobs mean_shift helpers delivering segments on_dask; do \
		$(BIN)/python -m benchmarks.$$name $(ARGS) || exit 1; done

# The slow tests; then the property tests, with many more examples and fresh random ones.
thorough: .venv/has-test
	$(BIN)/pytest -q $(PARALLEL) -m thorough
	$(BIN)/pytest -q $(PARALLEL) -m hypothesis --hypothesis-profile thorough tests

versions:
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install -q -e ".[test]" $(OLDEST)
	.venv-oldest/bin/pytest -q $(PARALLEL)
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install -q --upgrade --upgrade-strategy eager -e ".[test]"
	.venv-newest/bin/pytest -q $(PARALLEL)

wheel: .venv/has-base
	$(BIN)/pip wheel -q --no-deps --wheel-dir dist .

.venv/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -e ".$(if $(filter base,$*),,[$*])"
	@touch $@
