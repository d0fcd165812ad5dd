# Formatters, linters and the layer check.

C_FILES := $(shell find $(wildcard include src plugins tests examples bench python) -name '*.[ch]' -o -name '*.cc')
ISA_SOURCES := $(call sources,src/kernels/isa tests/isa)
TIDY_SOURCES := $(filter-out %.h $(ISA_SOURCES),$(C_FILES))
TIDY_ISAS := portable avx2 avx512 neon sve
# Kernels read the same for every set, but for those with conditions and the one that calls each
# primitive.
ISA_DEPENDENT := $(shell grep -l '^.if' $(ISA_SOURCES)) tests/isa/probe.c
TIDY_STAMPS := $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok) $(ISA_SOURCES:%=$(BUILD)/tidy/avx2/%.ok) \
  $(foreach isa,$(TIDY_ISAS),$(ISA_DEPENDENT:%=$(BUILD)/tidy/$(isa)/%.ok))
TIDY_INPUTS := $(filter %.h,$(C_FILES)) $(PROTO_HEADERS) .clang-tidy
TIDY_FLAGS_neon := --target=aarch64-linux-gnu --sysroot=$(CACHE)/arm64
TIDY_FLAGS_sve := $(TIDY_FLAGS_neon)

.PHONY: lint tidy tidy-setup format

lint: ## clang-format, clang-tidy, ruff, mypy, shellcheck and the layer check
	$(SETUP) build test models bench emulators lint
	clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	shellcheck .ci/run scripts/*.sh examples/*/*.sh
	$(PYTHON) scripts/check_layers.py
	$(MAKE) --keep-going tidy

format: ## Reformat all C and Python
	$(SETUP) lint
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

tidy: $(TIDY_STAMPS)

# All that `make tidy` shares with `make test-full`, so that the two can run side by side.
tidy-setup:
	$(SETUP) build test models emulators lint
	$(MAKE) plugins

# $(1): more flags. Even a clean run counts the warnings that it hid, so the log shows only on failure.
define run_tidy
	$(call SAY,TIDY,$(@:$(BUILD)/tidy/%.ok=%))
	mkdir -p $(@D)
	clang-tidy --quiet $< -- -std=$(if $(filter %.cc,$<),c++17,c11) -Iinclude -Isrc -Itests \
	  -I$(BUILD)/gen -D_GNU_SOURCE $(1) >$@ 2>&1 || { cat $@; exit 1; }
endef

$(BUILD)/tidy/%.ok: % $(TIDY_INPUTS)
	$(call run_tidy,$(if $(filter python/%,$<),$(PYTHON_INCLUDES)) $(call plugin_flags,$<))

define tidy_isa_rule
$(BUILD)/tidy/$(1)/%.ok: % $(TIDY_INPUTS)
	$$(call run_tidy,$(call isa_flags,$(1)) $(TIDY_FLAGS_$(1)))
endef
$(foreach isa,$(TIDY_ISAS),$(eval $(call tidy_isa_rule,$(isa))))
