# libtorch, from PyTorch's wheel. Its CPU library links two of NVIDIA's, even where there is no GPU.

# $(1): a folder of wheels.
libtorch_flags = -isystem $(1)/torch/include
libtorch_libs = $(call link_from,$(1)/torch/lib,libtorch_cpu.so libc10.so libgomp.so.1) -lstdc++

libtorch_SDK := $(call wheel_folder,torch)
libtorch_FLAGS := $(call libtorch_flags,$(libtorch_SDK))
libtorch_LIBS := $(call libtorch_libs,$(libtorch_SDK))
$(libtorch_SDK): MORE_WHEELS := 'nvidia-cuda-cupti==13.*' 'nvidia-cuda-runtime==13.*'
$(call add_plugin,libtorch)

# The work is all in libtorch, so optimising the bridge would only slow the build.
%/plugins/libtorch/bridge.cc.o: ALL_CXXFLAGS += -std=c++20 -O1 -g0
$(BUILD)/tidy/plugins/libtorch/bridge.cc.ok: libtorch_FLAGS += -std=c++20
