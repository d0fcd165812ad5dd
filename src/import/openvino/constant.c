/* Element types, and the constants in the .bin file. Each is read into a buffer of its own, so that
 * float16 weights are freed once they have been widened. */
#include <inttypes.h>
#include <strings.h>

#include "import/lower/beside.h"
#include "import/openvino/layer.h"

kiln_type kiln_ov_type_named(const char *name) {
  static const char *const names[KILN_TYPE_COUNT][2] = {
      [KILN_FLOAT32] = {"f32", "fp32"},
      [KILN_FLOAT16] = {"f16", "fp16"},
      [KILN_FLOAT64] = {"f64", "fp64"},
      [KILN_BFLOAT16] = {"bf16"},
      [KILN_INT8] = {"i8"},
      [KILN_INT16] = {"i16"},
      [KILN_INT32] = {"i32"},
      [KILN_INT64] = {"i64"},
      [KILN_UINT8] = {"u8"},
      [KILN_UINT16] = {"u16"},
      [KILN_UINT32] = {"u32"},
      [KILN_UINT64] = {"u64"},
      [KILN_BOOL] = {"boolean", "bool"},
      [KILN_FLOAT8_E4M3FN] = {"f8e4m3"},
      [KILN_FLOAT8_E5M2] = {"f8e5m2"},
      [KILN_FLOAT8_E8M0] = {"f8e8m0"},
  };
  for (int type = 0; name && type < KILN_TYPE_COUNT; type++)
    for (int i = 0; i < 2 && names[type][i]; i++)
      if (strcasecmp(name, names[type][i]) == 0) return (kiln_type)type;
  return KILN_UNDEFINED;
}

/* A type of less than a byte, which is read as a wider one that holds the same numbers. */
typedef struct packing {
  const char *name;
  unsigned bits;
  kiln_type type;
  bool high_bits_first;
  const float *numbers; /* by code; NULL if the code is the number */
} packing;

static const float SIGNED[] = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
/* The NormalFloat levels of QLoRA. */
static const float NORMAL[] = {-1.0f,         -0.696192801f, -0.525073051f,  -0.394917488f,
                               -0.284441382f, -0.184773430f, -0.0910500363f, 0.0f,
                               0.0795802996f, 0.160930201f,  0.246112302f,   0.337915242f,
                               0.440709829f,  0.562617004f,  0.722956836f,   1.0f};

static const packing *packing_named(const char *name) {
  static const packing packings[] = {
      {"u1", 1, KILN_UINT8, true},
      {"u2", 2, KILN_UINT8},
      {"u4", 4, KILN_UINT8},
      {"i4", 4, KILN_INT8, false, SIGNED},
      {"nf4", 4, KILN_FLOAT32, false, NORMAL},
      {"f4e2m1", 4, KILN_FLOAT4_E2M1},
  };
  for (size_t i = 0; i < KILN_COUNT(packings); i++)
    if (strcasecmp(name, packings[i].name) == 0) return &packings[i];
  return NULL;
}

static void unpack(const packing *p, const uint8_t *packed, size_t count, void *out) {
  const unsigned mask = (1u << p->bits) - 1;
  for (size_t i = 0, bit = 0; i < count; i++, bit += p->bits) {
    const size_t shift = p->high_bits_first ? 8 - p->bits - bit % 8 : bit % 8;
    const unsigned code = packed[bit / 8] >> shift & mask;
    if (p->type == KILN_FLOAT32)
      ((float *)out)[i] = p->numbers[code];
    else
      ((int8_t *)out)[i] = (int8_t)(p->numbers ? (int)p->numbers[code] : (int)code);
  }
}

/* As OpenVINO names it: the model's file, with its suffix replaced. */
static const char *file_name(const kiln_import *import) {
  const char *path = import->path ? import->path : "model", *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
  return kiln_arena_printf(import->scratch, "%.*s.bin",
                           (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

static void release_buffer(void *buffer) { kiln_buffer_release(buffer); }

static kiln_status *read_constant(kiln_lowering *op, kiln_value **out) {
  const packing *packed = packing_named(kiln_ov_text(op, "element_type", ""));
  const kiln_type type = packed ? packed->type : kiln_ov_type(op, "element_type", KILN_UNDEFINED);
  const kiln_ov_ints dims = kiln_ov_int_list(op, "shape");
  const int64_t offset = kiln_ov_int(op, "offset", -1), size = kiln_ov_int(op, "size", -1);
  if (op->status) return NULL;
  if (offset < 0 || size < 0) return kiln_invalid("expected an 'offset' and a 'size' of 0 or more");
  if (dims.count > KILN_MAX_RANK)
    return kiln_unsupported("rank %d is above the limit of %d", dims.count, KILN_MAX_RANK);
  size_t bytes;
  KILN_TRY(kiln_tensor_bytes(type, dims.items, dims.count, &bytes));
  const size_t count = bytes / kiln_type_size(type);
  if (packed) bytes = kiln_div_up(count, 8 / packed->bits);
  if ((uint64_t)size < bytes)
    return kiln_invalid("its size is %" PRId64 " bytes; expected %zu for the shape %s", size, bytes,
                        kiln_dims_label(dims.items, dims.count).text);

  const kiln_shape shape = kiln_shape_of(dims.items, dims.count);
  void *data;
  if (!bytes) return kiln_graph_new_constant(op->graph, type, &shape, out, &data);
  kiln_buffer *buffer;
  kiln_ov_weights *weights = ((kiln_ov_site *)op->source)->weights;
  KILN_TRY_IN(kiln_read_range_beside(op->import, &weights->files, file_name(op->import),
                                     (uint64_t)offset, bytes, true, &buffer),
              "expected its weights in the .bin file that was saved with the model");
  if (!packed && type != KILN_BOOL) {
    *out = kiln_graph_add_constant(op->graph, type, &shape, buffer, 0);
    return NULL;
  }

  /* A copy is made once, however many layers name it. */
  const char *key = kiln_arena_printf(op->import->scratch, "%p %s %zu", (void *)buffer,
                                      packed ? packed->name : "", count);
  kiln_buffer *twin = kiln_name_get(&weights->copies, key);
  if (twin) {
    *out = kiln_graph_add_constant(op->graph, type, &shape, twin, 0);
    return NULL;
  }
  KILN_TRY(kiln_graph_new_constant(op->graph, type, &shape, out, &data));
  kiln_arena_defer(op->import->scratch, release_buffer, kiln_buffer_retain((*out)->buffer));
  kiln_name_put(&weights->copies, key, (*out)->buffer);
  const uint8_t *stored = kiln_buffer_data(buffer);
  if (packed) unpack(packed, stored, count, data);
  for (size_t i = 0; !packed && i < count; i++) ((uint8_t *)data)[i] = stored[i] != 0;
  return NULL;
}

void kiln_ov_lower_constant(kiln_lowering *op) { kiln_failed(op, read_constant(op, &OUT(0))); }
