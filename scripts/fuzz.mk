# Fuzzing of the importers. Corpora grow, and findings are saved, in the cache's fuzz/ folder.

PARSERS := onnx graphdef savedmodel openvino torchscript pt2
FUZZ_SECONDS := 600
FUZZ_FOLDER := $(CACHE)/fuzz

.PHONY: fuzz $(PARSERS:%=fuzz-%)

fuzz: ## Fuzz each importer under ASan (PARSERS='onnx pt2', FUZZ_SECONDS=600)
	$(SETUP) build test models fuzz
	$(MAKE) VARIANT=fuzz $(PARSERS:%=fuzz-%)

$(BUILD)/fuzz-model: $(patsubst %,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/*.c)) $(BUILD)/libkiln.a
	$(call SAY,LINK,$@)
	$(CXX) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ -lzip $(IMPORT_LIBS)

$(FUZZ_FOLDER)/%.seeded: $(wildcard tests/fuzz/*.py tests/fuzz/seeds/*.py)
	$(PYTHON) -m fuzz.corpus $(FUZZ_FOLDER)/$* $*
	touch $@

# A small file must not take long or much memory, so both limits count as findings.
# The entropic schedule would spend a third of the time on its own tables.
$(PARSERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz-model $(FUZZ_FOLDER)/%.seeded
	$(call SAY,FUZZ,$*)
	$< $(FUZZ_FOLDER)/$* -artifact_prefix=$(FUZZ_FOLDER)/$*- -max_total_time=$(FUZZ_SECONDS) \
	  -max_len=131072 -entropic=0 -timeout=30 -malloc_limit_mb=512 -rss_limit_mb=3072 >$(FUZZ_FOLDER)/$*.log 2>&1 \
	  || { tail -n 60 $(FUZZ_FOLDER)/$*.log; exit 1; }
	echo "  PASS  $*: $$(tail -n 1 $(FUZZ_FOLDER)/$*.log)"
