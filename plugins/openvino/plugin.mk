# OpenVINO, from its wheel. Its C API can neither list a tensor's names nor read strings.

openvino_SDK := $(call wheel_folder,openvino)
openvino_FLAGS := -isystem $(openvino_SDK)/openvino/include
# The shell expands the star, as the wheel may not be there yet.
openvino_LIBS := -Wl,-rpath,$(openvino_SDK)/openvino/libs \
  $(openvino_SDK)/openvino/libs/libopenvino.so.* -lstdc++
$(call add_plugin,openvino)
