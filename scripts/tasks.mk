# What a developer runs. Each task first installs what it needs.

VENV := $(CACHE)/venv
SETUP := scripts/setup.sh $(VENV)
PYTHON := PYTHONPATH=python:tests KILN_WEIGHT_CACHE=off $(VENV)/bin/python
PYTEST := KILN_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -q
PORT := 8000

.PHONY: test-models build-variants build-variant
.PHONY: help run test test-full test-clients test-long test-variant c-tests bench

help: ## List these targets
	sed -n 's/^\([a-zA-Z-]*\):.*## /\1|/p' scripts/*.mk | awk -F'|' '{ printf "make %-17s %s\n", $$1, $$2 }'

run: ## Serve the example model and send it a request (PORT=8000)
	$(SETUP) build
	$(MAKE) all
	examples/digits/serve.sh $(BUILD)/kiln $(PORT)

test: ## The C tests, and the Python tests that need no framework
	$(SETUP) build test
	$(MAKE) all $(EXTENSION) c-tests check-operators
	$(PYTEST) tests/python -m 'not long'

VARIANTS := asan tsan avx512 arm64

test-full: test ## Those, real models, other clients, sanitizers, and emulated AVX-512 and Arm
	$(SETUP) models emulators
	$(MAKE) test-models build-variants
	$(MAKE) test-clients
	for variant in $(VARIANTS); do $(MAKE) VARIANT=$$variant test-variant || exit; done

# The frameworks leave a core idle, so the variants are built meanwhile.
test-models: plugins
	$(PYTEST) tests/models -m 'not long'

build-variants:
	for variant in $(VARIANTS); do $(MAKE) VARIANT=$$variant build-variant || exit; done

test-clients: ## One part of test-full: KServe's and AMD's clients, grpcurl, perf_analyzer, promtool and a browser
	$(SETUP) build test models clients python310
	scripts/setup.sh $(CACHE)/kserve-venv kserve
	PATH=$(CACHE)/python310-conda/bin:$$PATH scripts/setup.sh $(CACHE)/amdinfer-venv amdinfer
	$(MAKE) all $(EXTENSION)
	$(PYTEST) tests/clients

test-long: ## The wide sweeps, the server's soak, and fuzzing
	$(SETUP) build test models
	$(MAKE) all $(EXTENSION) all-plugins
	$(PYTEST) tests/python tests/models -m long
	$(MAKE) fuzz

BENCH_PARTS := $(addprefix bench-,models startup wide formats operators plugins server recommender tuning)
.PHONY: $(BENCH_PARTS) bench-setup bench-peers

bench: ## Kiln beside its peers, into docs/performance.md: each of the next
	$(MAKE) bench-setup
	$(MAKE) -j1 --keep-going $(if $(MODELS),bench-models,$(BENCH_PARTS))

bench-setup:
	$(SETUP) build test models bench
	$(MAKE) all $(EXTENSION)

# These have environments of their own.
bench-peers: bench-setup
	for peer in zentorch zentf tvm; do scripts/setup.sh $(CACHE)/$$peer-venv $$peer || exit; done

bench-models: bench-peers ## Latency of the models that have targets (MODELS='a b' only prints)
	$(PYTHON) bench/compare.py $(MODELS)

bench-startup: bench-setup ## Load time and memory
	$(PYTHON) bench/startup.py $(MODELS)

bench-wide: bench-peers ## Other models, formats and shapes (CASES='lstm Speech' only prints)
	$(PYTHON) bench/wide.py $(CASES)

bench-formats: bench-setup ## The same network in each format
	$(PYTHON) bench/formats.py

bench-operators: bench-setup ## Each operator beside ONNX Runtime (OPERATORS='TopK Reduce*' only prints)
	$(PYTHON) bench/operators.py $(OPERATORS)

bench-plugins: bench-setup ## Each plugin beside its library, and the cost of profiling (ENGINES=openvino only prints)
	$(MAKE) $(if $(ENGINES),$(ENGINES:%=plugin-%),all-plugins) $(BUILD)/bench/profiling
	$(PYTHON) bench/plugins.py $(ENGINES)

$(BUILD)/bench/profiling: $(BUILD)/obj/bench/profiling.c.o $(BUILD)/libkiln.a
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(IMPORT_LIBS)

TRITON_BACKEND := build/triton-backends/identity/libtriton_identity.so

bench-server: ## The server under load, beside Triton
	$(SETUP) build test models triton
	$(MAKE) all $(EXTENSION) $(TRITON_BACKEND)
	$(PYTHON) bench/serve.py

bench-recommender: bench-setup ## DeepFM served over gRPC, beside its peers' bare calls
	$(PYTHON) bench/recommender.py

bench-tuning: bench-setup ## The examples of docs/tuning.md
	$(PYTHON) bench/tuning.py

$(TRITON_BACKEND): bench/triton_identity.c
	$(call SAY,CC,$<)
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -fvisibility=default -shared -o $@ $<

# The emulated variants run the engine's tests, and Arm's serves a model; the sanitized ones run all
# C tests, and drive the program.
SANITIZED := $(filter asan tsan,$(VARIANT))
C_TEST_FOLDERS := tests/engine $(if $(filter avx512 arm64,$(VARIANT)),,tests/program)
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard $(C_TEST_FOLDERS:%=%/test_*.c)))
ifeq ($(VARIANT),arm64)
  export QEMU_LD_PREFIX := $(CACHE)/arm64
  export QEMU_CPU := max,sve256=on,pauth=off
  EMULATOR := qemu-aarch64
endif

build-variant: $(C_TESTS) $(if $(SANITIZED)$(EMULATOR),all)

test-variant: build-variant c-tests ## One part of test-full, as in VARIANT=asan
ifneq ($(SANITIZED),)
	$(MAKE) python
	$(PYTEST) -m 'not long' $(wildcard tests/python/test_cli*.py tests/python/test_server*.py)
else ifdef EMULATOR
	$(PYTEST) tests/arm64
endif

.PHONY: $(C_TESTS:=.run)
$(C_TESTS:=.run): export KILN_WEIGHT_CACHE := off
c-tests: $(C_TESTS:=.run) ## Only the C tests
$(C_TESTS:=.run): %.run: %
	if $(EMULATOR) $< >$<.log 2>&1; then \
	  awk '/^\[  PASSED  \]/ { n += $$4 } END { printf "  PASS  $< (%d tests)\n", n }' $<.log; \
	else cat $<.log; echo "  FAIL  $<"; exit 1; fi
