# The Python binding's extension module. It is built in place, on the stable ABI, so any Python from
# 3.11 on can load it; it finds libkiln.so in the plain build.

EXTENSION := python/kiln/_native.abi3.so
PYTHON_INCLUDES = $(shell $(VENV)/bin/python -c 'import numpy, sysconfig; \
  print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())')

.PHONY: python
python: ## The Python binding, in python/kiln
	$(SETUP) build test
	$(MAKE) VARIANT= $(EXTENSION)

$(EXTENSION): $(wildcard python/native/*) include/kiln/kiln.h | build/libkiln.so
	$(call SAY,LINK,$@)
	$(CC) $(filter-out -MMD -MP,$(ALL_CFLAGS)) $(PYTHON_INCLUDES) $(LDFLAGS) -shared -o $@ \
	  $(filter %.c,$^) -Lbuild -lkiln -lm -Wl,-rpath,'$$ORIGIN/../../build'
