# AMD's zentf and zentorch. Each is built for one version of its framework, so each has an
# environment of its own, against which the sources of that framework's plugin are built again.

zen_version = $(shell sed -n 's/^$(2)==//p' scripts/requirements/$(1).txt)
# A link to the environment's packages, whose folder is named after Python's version.
zen_packages = $(CACHE)/$(1)-venv/packages

$(call zen_packages,%): scripts/requirements/%.txt
	scripts/setup.sh $(@D) plugins $*
	ln -snf $(@D)/lib/python*/site-packages $@
	touch $@

ZENDNN_FLAGS := \
  -DZENDNN_PACKAGES='"zentf $(call zen_version,zentf,zentf) and zentorch $(call zen_version,zentorch,zentorch)"' \
  -DZENTF_TENSORFLOW='"$(call zen_version,zentf,tensorflow-cpu)"' \
  -DZENTF_LIBRARY='"$(call zen_packages,zentf)/tensorflow-plugins/libamdcpu_plugin.so"' \
  -DZENTORCH_PACKAGES='"$(call zen_packages,zentorch)"'

zendnn/zentf_SDK := $(call zen_packages,zentf)
zendnn/zentf_FLAGS := $(ZENDNN_FLAGS) $(call tensorflow_flags,$(zendnn/zentf_SDK))
zendnn/zentf_LIBS := $(call tensorflow_libs,$(zendnn/zentf_SDK))
$(eval $(call plugin_rules,zendnn/zentf,plugins/zendnn/zentf.c \
  $(filter-out %/entry.c,$(call sources,plugins/tensorflow))))
$(BUILD)/plugins/zendnn/zentf.so: $(TENSORFLOW_READER)
$(zendnn/zentf_OBJECTS): | $(PROTO_HEADERS)

zendnn/zentorch_SDK := $(call zen_packages,zentorch)
zendnn/zentorch_FLAGS := $(ZENDNN_FLAGS) $(call libtorch_flags,$(zendnn/zentorch_SDK))
zendnn/zentorch_LIBS := $(call libtorch_libs,$(zendnn/zentorch_SDK))
$(eval $(call plugin_rules,zendnn/zentorch,plugins/zendnn/zentorch.c plugins/libtorch/bridge.cc))

# clang-tidy reads TensorFlow's headers from the tests' version, so that it need not fetch AMD's.
zendnn_FLAGS := $(ZENDNN_FLAGS) $(tensorflow_FLAGS)
$(BUILD)/tidy/plugins/zendnn/zentf.c.ok: | $(tensorflow_SDK)
$(eval $(call plugin_rules,zendnn,plugins/zendnn/entry.c))
$(BUILD)/plugins/zendnn.so: $(BUILD)/plugins/zendnn/zentf.so $(BUILD)/plugins/zendnn/zentorch.so
PLUGINS += zendnn
