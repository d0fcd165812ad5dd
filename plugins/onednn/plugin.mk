ONEDNN := $(CACHE)/onednn-conda
onednn_SDK := $(ONEDNN)/lib/libdnnl-kiln.so
onednn_FLAGS := -isystem $(ONEDNN)/include
onednn_LIBS := -lstdc++ -lm $(call link_from,$(ONEDNN)/lib,libdnnl-kiln.so) -Wl,--allow-shlib-undefined

# oneDNN needs a function of a newer C++ library than Debian 12's, which Kiln has loaded by then
# under the usual name. This copy asks for the one beside it by another.
$(onednn_SDK): scripts/requirements/onednn.conda
	$(SETUP) onednn
	cp -L $(@D)/libdnnl.so $@.part
	$(ONEDNN)/bin/patchelf --set-soname $(@F) $@.part
	$(ONEDNN)/bin/patchelf --replace-needed libstdc++.so.6 libstdc++.so $@.part
	mv $@.part $@

$(call add_plugin,onednn)

.PHONY: bench-onednn
bench-onednn: bench-setup $(BUILD)/plugins/onednn.so
	$(PYTHON) bench/onednn.py
