# `make` builds build/kiln and the libraries beside it; `make help` lists the other targets.
# V=1 shows the commands.

ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
  MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-print-directory --no-builtin-rules $(if $(V),,--silent)
SAY = $(if $(V),,@printf '  %-5s %s\n' $(1) $(2))

# A variant builds into build/VARIANT: asan (with UBSan), tsan, avx512 (through SIMDe), arm64
# or fuzz.
VARIANT ?=
BUILD := build$(if $(VARIANT),/$(VARIANT))

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kiln-dev

CFLAGS ?= -O2 -g
CXXFLAGS ?= $(CFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-missing-field-initializers -Werror
COMMON = -Iinclude -Isrc -I$(BUILD)/gen -D_GNU_SOURCE -fPIC -fvisibility=hidden -pthread \
  -ffp-contract=off -fno-math-errno -MMD -MP $(WARNINGS) $(VARIANT_FLAGS)
ALL_CFLAGS = -std=c11 $(COMMON) -Wstrict-prototypes -Wmissing-prototypes $(CFLAGS)
ALL_CXXFLAGS = -std=c++17 $(COMMON) $(CXXFLAGS)
# The weight cache tells builds apart by their IDs.
ALL_LDFLAGS = -pthread -Wl,--build-id $(VARIANT_FLAGS) $(LDFLAGS)

ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl
ISA_FLAGS_sve := -march=armv8.2-a+sve -msve-vector-bits=256

ifeq ($(VARIANT),asan)
  VARIANT_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
  CFLAGS := -O1 -g1
else ifeq ($(VARIANT),fuzz)
  CC := clang
  CXX := clang++
  VARIANT_FLAGS := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
    -fno-omit-frame-pointer -Wno-pass-failed -DKILN_FUZZING
  # Kernels branch little on a file's contents, and only one set runs: spare their long compiles.
  ISA_FLAGS_avx2 += -fno-sanitize=fuzzer-no-link,undefined
  ISA_FLAGS_avx512 += -fno-sanitize=all
  ISA_FLAGS_portable := -fno-sanitize=all
  CFLAGS := -O1 -gline-tables-only
else ifeq ($(VARIANT),tsan)
  VARIANT_FLAGS := -fsanitize=thread
  CFLAGS := -O1 -g1
else ifeq ($(VARIANT),avx512)
  VARIANT_FLAGS := -DKILN_EMULATE_AVX512 -Wno-psabi
  ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2)
  CFLAGS := -O1 -g1
else ifeq ($(VARIANT),arm64)
  CC := aarch64-linux-gnu-gcc
  CXX := aarch64-linux-gnu-g++
  VARIANT_FLAGS := --sysroot=$(CACHE)/arm64
  CFLAGS := -O2
endif

# There may be no compiler yet: `make run` and `make test` install it.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
ISAS_x86_64 := avx512 avx2
ISAS_aarch64 := sve neon
ISAS := $(ISAS_$(MACHINE)) portable
isa_flags = -DKILN_ISA_$(shell echo $(1) | tr a-z A-Z) $(ISA_FLAGS_$(1))

sources = $(shell find $(wildcard $(1)) /dev/null -name '*.c' -o -name '*.cc' -o -name '*.proto' | sort)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(call sources,$(1)))

# The sources in an isa/ folder are compiled once for each instruction set.
isa_objects = $(foreach isa,$(ISAS),$(patsubst %,$(BUILD)/obj/$(isa)/%.o,$(call sources,$(1))))

ENGINE_OBJECTS := \
  $(filter-out $(BUILD)/obj/src/kernels/isa/%, \
    $(call objects,$(addprefix src/,base graph kernels ops passes runtime))) \
  $(call isa_objects,src/kernels/isa)
# The parts of formats/ that importers use.
IMPORT_FORMATS := protobuf.c crc32c.c tensor_proto.c tensorflow.proto
IMPORT_FORMATS += xml.c
IMPORT_FORMATS += json_bridge.cc json_floats.c json_read.c
IMPORT_OBJECTS := $(call objects,src/steps src/import src/cache $(addprefix src/formats/,$(IMPORT_FORMATS)))
PROGRAM_OBJECTS := $(filter-out $(IMPORT_OBJECTS), \
  $(call objects,$(addprefix src/,formats serve net protocol tools cli)))
PROTO_HEADERS := $(patsubst src/%.proto,$(BUILD)/gen/%.pb-c.h,$(filter %.proto,$(call sources,src)))

IMPORT_LIBS := -lprotobuf-c -lisal
IMPORT_LIBS += -lpcre2-8 -lutf8proc
IMPORT_LIBS += -lexpat
IMPORT_LIBS += -lzip -lsimdjson -lstdc++
IMPORT_LIBS += -lm
PROGRAM_LIBS := -ltomlplusplus -lhwloc -lmicrohttpd -lnghttp2 -luv -lz $(IMPORT_LIBS)

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:

OTHER_NAMES := $(addprefix $(BUILD)/,tritonserver tensorflow_model_server amdinfer-server)

all: $(BUILD)/kiln $(OTHER_NAMES) $(BUILD)/libkiln.so $(BUILD)/libkiln.a

$(BUILD)/kiln: $(PROGRAM_OBJECTS) $(BUILD)/libkiln.a
	$(call SAY,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(PROGRAM_LIBS)

# Under each of these names the program takes that server's command line.
$(OTHER_NAMES): | $(BUILD)/kiln
	ln -sf kiln $@

$(BUILD)/libkiln.so: $(ENGINE_OBJECTS) $(IMPORT_OBJECTS)
	$(call SAY,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -shared -o $@ $^ $(IMPORT_LIBS)

$(BUILD)/libkiln.a: $(ENGINE_OBJECTS) $(IMPORT_OBJECTS)
$(BUILD)/obj/engine.a: $(ENGINE_OBJECTS)
$(BUILD)/obj/program.a: $(PROGRAM_OBJECTS)
%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.c.o: %.c
	$(call SAY,CC,$<)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c -o $@ $<

$(BUILD)/obj/%.cc.o: %.cc
	$(call SAY,CXX,$<)
	@mkdir -p $(@D)
	$(CXX) $(ALL_CXXFLAGS) -c -o $@ $<

define isa_rule
$(BUILD)/obj/$(1)/%.c.o: %.c
	$$(call SAY,CC,'$$< ($(1))')
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) $(call isa_flags,$(1)) -c -o $$@ $$<
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: src/%.proto
	@mkdir -p $(BUILD)/gen
	protoc-c -Isrc --c_out=$(BUILD)/gen $<

$(BUILD)/obj/src/%.proto.o: $(BUILD)/gen/%.pb-c.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c -o $@ $<

# Writes a file as the elements of a C array.
list_bytes = od -An -v -tu1 $(1) | sed 's/[0-9][0-9]*/&,/g' >$@

# `kiln check --engine` embeds the example model.
$(BUILD)/gen/examples/%.inc: examples/digits/%
	@mkdir -p $(@D)
	$(call list_bytes,$<)
PROTO_HEADERS += $(patsubst %,$(BUILD)/gen/examples/digits.%.inc,onnx pb pt)

# The dashboard and the HTML report each embed the style and one script, joined in this order.
WEB := src/tools/dashboard/web
EXPLAIN_VIEW := dom layout graph table explain
$(BUILD)/gen/dashboard/style.inc: $(WEB)/style.css
$(BUILD)/gen/dashboard/report.inc: $(patsubst %,$(WEB)/%.js,$(EXPLAIN_VIEW) report)
$(BUILD)/gen/dashboard/dashboard.inc: \
  $(patsubst %,$(WEB)/%.js,$(EXPLAIN_VIEW) server live forms dashboard)
$(BUILD)/gen/dashboard/%.inc:
	@mkdir -p $(@D)
	$(call list_bytes,$^)
PROTO_HEADERS += $(patsubst %,$(BUILD)/gen/dashboard/%.inc,style report dashboard)

# gRPC reflection embeds the descriptors of the services.
SERVICE_PROTOS := $(filter %.proto,$(call sources,src/protocol))
$(BUILD)/gen/protocol/descriptors.inc: $(SERVICE_PROTOS) src/serve/model_config.proto \
  src/formats/tensorflow.proto
	@mkdir -p $(@D)
	protoc-c -Isrc --include_imports --descriptor_set_out=$@.bin $(SERVICE_PROTOS)
	$(call list_bytes,$@.bin)
PROTO_HEADERS += $(BUILD)/gen/protocol/descriptors.inc

$(IMPORT_OBJECTS) $(PROGRAM_OBJECTS): | $(PROTO_HEADERS)

# Each tests/engine/test_*.c and tests/program/test_*.c is a cmocka program. The first kind links
# only the engine, so it also runs under emulators.
$(BUILD)/obj/tests/%: ALL_CFLAGS += -Itests
$(BUILD)/obj/support.a: $(call objects,tests/support) $(call isa_objects,tests/isa)

$(BUILD)/tests/engine/%: $(BUILD)/obj/tests/engine/%.c.o $(BUILD)/obj/support.a $(BUILD)/obj/engine.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lcmocka -lm

$(BUILD)/tests/program/%: $(BUILD)/obj/tests/program/%.c.o $(BUILD)/obj/support.a \
    $(BUILD)/obj/program.a $(BUILD)/libkiln.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lcmocka $(PROGRAM_LIBS)

clean:
	rm -rf build $(EXTENSION)

include scripts/tasks.mk scripts/python.mk scripts/operators.mk scripts/fuzz.mk scripts/plugins.mk
include scripts/lint.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
