# docs/operators.md, which tests/operators/ finds out from the importers and the engine.

.PHONY: operators check-operators

operators: ## Rewrite docs/operators.md
	$(SETUP) build
	$(MAKE) $(BUILD)/operators.md
	cp $(BUILD)/operators.md docs/

check-operators: $(BUILD)/operators.md
	diff -u docs/operators.md $< || { echo '  FAIL  docs/operators.md is stale: make operators'; exit 1; }
	echo '  PASS  docs/operators.md'

$(BUILD)/operators.md: $(BUILD)/operators-page
	$< >$@

$(BUILD)/operators-page: $(call objects,tests/operators) $(BUILD)/libkiln.a
	$(call SAY,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(IMPORT_LIBS)
