# Plugins: each plugins/NAME/plugin.mk describes one, with `add_plugin`.

PLUGINS :=
SDKS := $(CACHE)/sdks

# The line that pins a Python package, as in torch==2.16.0.
pin_of = $(shell grep -h '^$(1)==' scripts/requirements/test.txt scripts/requirements/models.txt)

# The folder that holds a pinned wheel's files: the tests' environment if the wheel is there, and
# otherwise a folder of its own, into which the next rule unpacks it.
wheel_folder = $(call folder_of_pin,$(subst ==,-,$(subst -,_,$(call pin_of,$(1)))))
folder_of_pin = $(or $(patsubst %/,%,$(dir $(wildcard $(VENV)/lib/*/site-packages/$(1).dist-info))),$(SDKS)/$(1))

# No dependency is fetched but those that a plugin lists in MORE_WHEELS.
$(SDKS)/%:
	$(SETUP) plugins
	echo "Unpacking $* into $@"
	rm -rf $@.part
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
	  --target $@.part $(subst -,==,$*) $(MORE_WHEELS)
	mv $@.part $@

# The flags that link the libraries $(2), by file name, from the folder $(1).
link_from = -L$(1) -Wl,-rpath,$(1) $(2:%=-l:%)

$(BUILD)/obj/plugins/%: COMMON += -Iplugins
$(BUILD)/obj/plugins/common.a: $(call objects,plugins/common)

# Builds $(BUILD)/plugins/$(1).so from the sources $(2). The plugin.mk has set:
#   $(1)_SDK    what must be fetched first
#   $(1)_FLAGS  for the compiler and clang-tidy
#   $(1)_LIBS   for the linker
define plugin_rules
$(1)_OBJECTS := $(2:%=$(BUILD)/obj/plugins/$(1)/%.o)

$(BUILD)/plugins/$(1).so: $$($(1)_OBJECTS) $(BUILD)/obj/plugins/common.a
	$$(call SAY,LINK,$$@)
	mkdir -p $$(@D)
	$$(CC) $$(ALL_LDFLAGS) -shared -Wl,--no-undefined -o $$@ $$(filter %.o %.a,$$^) $$($(1)_LIBS)

$(BUILD)/obj/plugins/$(1)/%.c.o: %.c | $$($(1)_SDK)
	$$(call SAY,CC,$$<)
	mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) $$($(1)_FLAGS) -c -o $$@ $$<

$(BUILD)/obj/plugins/$(1)/%.cc.o: %.cc | $$($(1)_SDK)
	$$(call SAY,CXX,$$<)
	mkdir -p $$(@D)
	$$(CXX) $$(ALL_CXXFLAGS) $$($(1)_FLAGS) -c -o $$@ $$<
endef

# Gives `make plugin-$(1)`, for the sources in plugins/$(1)/ and any others in $(2).
add_plugin = $(eval $(call plugin_rules,$(1),$(call sources,plugins/$(1)) $(2)))$(eval PLUGINS += $(1))

-include $(wildcard plugins/*/plugin.mk)

.PHONY: $(PLUGINS:%=plugin-%)
$(PLUGINS:%=plugin-%): plugin-%: $(BUILD)/plugins/%.so

# ZenDNN needs two more frameworks, so only the long tests and the benchmarks have it.
.PHONY: plugins all-plugins
plugins: $(filter-out %-zendnn,$(PLUGINS:%=plugin-%))
all-plugins: $(PLUGINS:%=plugin-%)

plugin-NAME: ## Fetch a vendor's library and build its engine: see docs/engines.md
	echo "For NAME, write one of: $(PLUGINS)"

# For lint.mk: a source is checked with the flags of the plugin whose folder it is in.
plugin_flags = $(if $(filter plugins/%,$(1)),-Iplugins $($(word 2,$(subst /, ,$(1)))_FLAGS))
$(foreach name,$(PLUGINS),$(eval \
  $(patsubst %,$(BUILD)/tidy/%.ok,$(call sources,plugins/$(name))): | $($(name)_SDK)))
