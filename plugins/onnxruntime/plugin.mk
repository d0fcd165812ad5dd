# ONNX Runtime: the library from its wheel, and the header from conda-forge.

ORT_CONDA := $(CACHE)/onnxruntime-conda
ORT_WHEEL := $(call wheel_folder,onnxruntime)
ORT_VERSION := $(lastword $(subst ==, ,$(call pin_of,onnxruntime)))
ORT_FOLDER := $(ORT_CONDA)/wheel-$(ORT_VERSION)

onnxruntime_SDK := $(ORT_FOLDER)/libonnxruntime.so.1
onnxruntime_FLAGS := -isystem $(ORT_CONDA)/include/onnxruntime/core/session
onnxruntime_LIBS := $(call link_from,$(ORT_FOLDER),libonnxruntime.so.1)

# The wheel lacks the link by which the loader finds the library.
$(onnxruntime_SDK): | $(ORT_WHEEL)
	$(SETUP) plugins onnxruntime
	mkdir -p $(@D)
	ln -sf $(ORT_WHEEL)/onnxruntime/capi/libonnxruntime.so.$(ORT_VERSION) $@

$(call add_plugin,onnxruntime)
