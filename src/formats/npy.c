/* A file is a magic string, a version, a header's length, the header (a Python dict), and data. */
#include "formats/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/type.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only '>' data is swapped");

static const char magic[6] = "\x93NUMPY";

/* ml_dtypes saves bfloat16 as two raw bytes. */
static const struct {
  char kind;
  kiln_type type;
} kinds[] = {
    {'f', KILN_FLOAT16},  {'f', KILN_FLOAT32},   {'f', KILN_FLOAT64},    {'i', KILN_INT8},
    {'i', KILN_INT16},    {'i', KILN_INT32},     {'i', KILN_INT64},      {'u', KILN_UINT8},
    {'u', KILN_UINT16},   {'u', KILN_UINT32},    {'u', KILN_UINT64},     {'b', KILN_BOOL},
    {'V', KILN_BFLOAT16}, {'c', KILN_COMPLEX64}, {'c', KILN_COMPLEX128},
};

typedef struct layout {
  char kind;
  size_t item_bytes, count;
  bool big_endian, fortran_order;
} layout;

/* What follows `'key':` in the header, or "" if it is not there. */
static const char *header_value(const char *header, const char *key) {
  const char *value = strstr(header, key);
  if (!value) return "";
  value += strlen(key);
  return value + strspn(value, "'\": ");
}

static kiln_status *parse_type(const char *text, layout *items, kiln_type *type) {
  if (*text == '[') return kiln_invalid("it is a structured array; save each field on its own");
  if (!*text || !strchr("<>|=", *text) || !isalpha((unsigned char)text[1]))
    return kiln_invalid("its header has no valid 'descr'");
  items->big_endian = text[0] == '>';
  items->kind = text[1];
  items->item_bytes = strtoul(text + 2, NULL, 10);
  if (items->kind == 'O')
    return kiln_invalid("it holds pickled Python objects; save numbers, or text with astype(str)");
  if ((items->kind == 'S' || items->kind == 'U') && items->item_bytes - 1 < INT32_MAX) {
    items->item_bytes *= items->kind == 'U' ? 4 : 1;
    *type = KILN_STRING;
    return NULL;
  }
  for (size_t i = 0; i < KILN_COUNT(kinds); i++) {
    *type = kinds[i].type;
    if (kinds[i].kind == items->kind && kiln_type_size(*type) == items->item_bytes) return NULL;
  }
  if (items->item_bytes == 1 && strchr("Vf", items->kind))
    return kiln_unsupported(
        "it holds bytes of a type such as float8 or int4, and .npy cannot say which; pass such "
        "tensors through the Python or C API");
  return kiln_unsupported("its type is '%.*s'; expected floats, integers, booleans or strings",
                          (int)KILN_MIN(strcspn(text, "'\""), 16), text);
}

static kiln_status *parse_shape(const char *text, kiln_tensor *tensor, size_t *count) {
  if (*text++ != '(') return kiln_invalid("its header has no valid 'shape'");
  *count = 1;
  for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
    if (!isdigit((unsigned char)*text)) return kiln_invalid("its header has no valid 'shape'");
    if (tensor->rank == KILN_MAX_RANK)
      return kiln_invalid("it has more than %d dimensions", KILN_MAX_RANK);
    char *end;
    const int64_t size = strtoll(text, &end, 10);
    text = end;
    if (!kiln_size_mul(*count, (size_t)size, count)) return kiln_invalid("its shape is too large");
    tensor->shape[tensor->rank++] = size;
  }
  return NULL;
}

static void swap_bytes(char *data, size_t bytes, size_t unit) {
  for (char *word = data; word < data + bytes; word += unit) {
    for (size_t low = 0, high = unit - 1; low < high; low++, high--) {
      const char kept = word[low];
      word[low] = word[high];
      word[high] = kept;
    }
  }
}

static void copy_from_fortran_order(const kiln_tensor *tensor, const layout *items,
                                    const char *from, char *to) {
  for (size_t i = 0; i < items->count; i++) {
    size_t rest = i, position = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
      const size_t size = (size_t)tensor->shape[axis];
      position = position * size + rest % size;
      rest /= size;
    }
    memcpy(to + position * items->item_bytes, from + i * items->item_bytes, items->item_bytes);
  }
}

/* In place, since no character grows. */
static kiln_status *utf32_to_utf8(char *text, size_t *bytes) {
  size_t size = 0;
  for (size_t at = 0; at < *bytes; at += 4) {
    uint32_t c;
    memcpy(&c, text + at, sizeof c);
    if (c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
      return kiln_invalid("it holds U+%04" PRIX32 ", which is not a character", c);
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    text[size++] = (char)(more ? 0xff80U >> more | c >> 6 * more : c);
    while (more--) text[size++] = (char)(0x80 | (c >> 6 * more & 0x3f));
  }
  *bytes = size;
  return NULL;
}

static kiln_status *split_strings(kiln_arena *arena, const layout *items, kiln_tensor *tensor) {
  kiln_string *strings = kiln_arena_try_alloc(arena, items->count, sizeof *strings);
  if (!strings) return kiln_out_of_memory();
  for (size_t i = 0; i < items->count; i++) {
    char *text = (char *)tensor->data + i * items->item_bytes;
    size_t size = items->item_bytes;
    if (items->kind == 'U') KILN_TRY(utf32_to_utf8(text, &size));
    while (size && !text[size - 1]) size--;
    strings[i] = (kiln_string){text, size};
  }
  tensor->data = strings;
  tensor->bytes = items->count * sizeof *strings;
  return NULL;
}

static kiln_status *read_data(kiln_arena *arena, const layout *items, kiln_string data,
                              kiln_tensor *tensor) {
  if (!kiln_size_mul(items->count, items->item_bytes, &tensor->bytes))
    return kiln_invalid("its shape is too large");
  if (data.size != tensor->bytes)
    return kiln_invalid("%s: %s %s takes %zu bytes, but %zu follow the header",
                        data.size < tensor->bytes ? "it is cut short" : "it holds extra data",
                        kiln_type_name(tensor->type),
                        kiln_dims_label(tensor->shape, tensor->rank).text, tensor->bytes,
                        data.size);
  char *copy = tensor->data = kiln_arena_try_alloc(arena, tensor->bytes, 1);
  if (!copy) return kiln_out_of_memory();
  if (items->fortran_order)
    copy_from_fortran_order(tensor, items, data.data, copy);
  else
    memcpy(copy, data.data, data.size);
  if (items->big_endian && items->kind != 'S')
    swap_bytes(copy, tensor->bytes,
               items->kind == 'U' ? 4 : items->item_bytes / (items->kind == 'c' ? 2 : 1));
  if (tensor->type == KILN_BOOL)
    for (size_t i = 0; i < items->count; i++) copy[i] = copy[i] ? 1 : 0;
  return tensor->type == KILN_STRING ? split_strings(arena, items, tensor) : NULL;
}

static kiln_status *parse(kiln_arena *arena, const char *file, size_t size, kiln_tensor *tensor) {
  if (size >= 2 && !memcmp(file, "PK", 2))
    return kiln_invalid("it is a zip archive such as .npz; save each array with numpy.save");
  if (size < sizeof magic || memcmp(file, magic, sizeof magic) != 0)
    return kiln_invalid("it is not a .npy file, as numpy.save writes them");
  if (size < 12) return kiln_invalid("it is cut short within its header");
  const int version = (unsigned char)file[6];
  if (version < 1 || version > 3)
    return kiln_unsupported("its format version is %d; expected 1, 2 or 3", version);
  const size_t length_bytes = version == 1 ? 2 : 4, header_start = 8 + length_bytes;
  size_t length = 0;
  memcpy(&length, file + 8, length_bytes);
  if (length > size - header_start) return kiln_invalid("it is cut short within its header");
  char *header = kiln_arena_try_alloc(arena, length + 1, 1);
  if (!header) return kiln_out_of_memory();
  memcpy(header, file + header_start, length);

  const char *order = header_value(header, "fortran_order");
  layout items = {.fortran_order = !strncmp(order, "True", 4)};
  KILN_TRY(parse_type(header_value(header, "descr"), &items, &tensor->type));
  if (!items.fortran_order && strncmp(order, "False", 5) != 0)
    return kiln_invalid("its header has no valid 'fortran_order'");
  KILN_TRY(parse_shape(header_value(header, "shape"), tensor, &items.count));
  const size_t data_start = header_start + length;
  return read_data(arena, &items, (kiln_string){file + data_start, size - data_start}, tensor);
}

kiln_status *kiln_npy_read(kiln_arena *arena, const char *path, kiln_tensor *out) {
  *out = (kiln_tensor){0};
  kiln_buffer *file;
  KILN_TRY(kiln_file_read(kiln_arena_allocator(arena), path, 0, KILN_TO_END, &file));
  kiln_status *status = parse(arena, kiln_buffer_data(file), kiln_buffer_size(file), out);
  kiln_buffer_release(file);
  return status ? kiln_status_wrap(status, "cannot read '%s'", path) : NULL;
}

/* A type that NumPy itself lacks is written as one that holds all of its values. */
static kiln_type type_to_write(kiln_type type) {
  if (kiln_type_is_float(type))
    return type == KILN_BFLOAT16 || kiln_type_size(type) == 1 ? KILN_FLOAT32 : type;
  return kiln_type_bits(type) >= 8           ? type
         : kiln_type_is_signed_integer(type) ? KILN_INT8
                                             : KILN_UINT8;
}

static layout layout_to_write(const kiln_tensor *tensor) {
  layout items = {'S', 1, tensor->bytes / kiln_type_size(tensor->type)};
  const kiln_type type = type_to_write(tensor->type);
  for (size_t i = 0; i < KILN_COUNT(kinds); i++)
    if (kinds[i].type == type) return (layout){kinds[i].kind, kiln_type_size(type), items.count};
  const kiln_string *strings = tensor->data;
  for (size_t i = 0; i < items.count; i++)
    items.item_bytes = KILN_MAX(items.item_bytes, strings[i].size);
  return items;
}

/* `out` is zeroed. */
static void write_data(const kiln_tensor *tensor, const layout *items, char *out) {
  if (tensor->type == KILN_STRING) {
    const kiln_string *strings = tensor->data;
    for (size_t i = 0; i < items->count; i++)
      if (strings[i].size) memcpy(out + i * items->item_bytes, strings[i].data, strings[i].size);
  } else if (type_to_write(tensor->type) != tensor->type) {
    for (size_t i = 0; i < items->count; i++)
      kiln_store_real(type_to_write(tensor->type), out, i,
                      kiln_load_real(tensor->type, tensor->data, i));
  } else if (tensor->bytes) {
    memcpy(out, tensor->data, tensor->bytes);
  }
}

kiln_status *kiln_npy_write(kiln_arena *arena, const char *path, const kiln_tensor *tensor) {
  enum { PREFIX = 10, ALIGNMENT = 64 };
  const layout items = layout_to_write(tensor);
  const char *sizes = "";
  for (int axis = 0; axis < tensor->rank; axis++)
    sizes = kiln_arena_printf(arena, "%s%" PRId64 ",", sizes, tensor->shape[axis]);
  const char *header =
      kiln_arena_printf(arena, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (%s)}",
                        items.kind, items.item_bytes, sizes);
  const size_t data_start = kiln_round_up(PREFIX + strlen(header) + 1, ALIGNMENT);
  const uint16_t length = (uint16_t)(data_start - PREFIX);

  size_t size;
  if (!kiln_size_mul(items.count, items.item_bytes, &size) ||
      !kiln_size_add(size, data_start, &size))
    return kiln_out_of_memory();
  char *file = kiln_arena_try_alloc(arena, size, 1);
  if (!file) return kiln_out_of_memory();
  memcpy(file, magic, sizeof magic);
  file[6] = 1;
  memcpy(file + 8, &length, sizeof length);
  memcpy(file + PREFIX, kiln_arena_printf(arena, "%-*s\n", length - 1, header), length);
  write_data(tensor, &items, file + data_start);
  return kiln_file_write(path, file, size);
}
