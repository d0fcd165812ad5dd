# TensorFlow's C API, from its wheel.

# The plugin has a private copy of those parts of Kiln that read TensorFlow's messages.
TENSORFLOW_READER := $(BUILD)/obj/plugins/tensorflow_reader.a
$(TENSORFLOW_READER): $(call objects,src/base src/import/tensorflow/schema.proto \
  $(addprefix src/formats/,protobuf.c tensor_proto.c tensorflow.proto))

# $(1): a folder of wheels.
tensorflow_flags = -isystem $(1)/tensorflow/include
tensorflow_libs = $(TENSORFLOW_READER) -Wl,--exclude-libs,ALL -lprotobuf-c -lm \
  $(call link_from,$(1)/tensorflow,libtensorflow_cc.so.2 libtensorflow_framework.so.2)

tensorflow_SDK := $(call wheel_folder,tensorflow-cpu)
tensorflow_FLAGS := $(call tensorflow_flags,$(tensorflow_SDK))
tensorflow_LIBS := $(call tensorflow_libs,$(tensorflow_SDK))
$(call add_plugin,tensorflow)
$(BUILD)/plugins/tensorflow.so: $(TENSORFLOW_READER)
$(tensorflow_OBJECTS): | $(PROTO_HEADERS)
