PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint check wheel stress verify bench lock bytecode

run: .venv/runtime bytecode  ## Serve on 127.0.0.1:8000
	$(BIN)/logitd serve

# One process more than the cores, as tests wait. In the files' own order the short ones come last.
test: .venv/dev bytecode  ## Run the tests
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/dev  ## Check style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/dev  ## Build the wheel into dist/, and try it outside the checkout
	rm -rf dist
	$(BIN)/python -m build --wheel
	.ci/check-install dist/*.whl

check: lint test wheel  ## All that CI checks

stress: .venv/dev  ## The fault tests at full size
	STRESS=1 $(BIN)/pytest tests/faults

verify: .venv/dev bytecode  ## Every statistical promise, by simulation
	$(BIN)/python -m tests.guarantees
	$(BIN)/python -m tests.guarantees.test_canary

bench: .venv/dev bytecode  ## The benchmarks; ONLY="serving fit" picks some
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

lock: .venv/dev  ## Write the locked requirements from pyproject.toml
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --custom-compile-command "make lock" \
		pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --custom-compile-command "make lock" \
		--no-annotate pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt

# As installing a wheel would, so that no start is slow where Python may not write its cache.
bytecode: .venv/runtime
	@$(BIN)/python -m compileall -q service

.venv/runtime: requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

.venv/dev: requirements-dev.txt .venv/runtime
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
