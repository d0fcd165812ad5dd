#include "import/pytorch/file/pickle.h"

#include "import/pytorch/tensor.h"

typedef struct reader {
  pt_program *p;
  pt_archive *archive;
  const char *name;
  pt_value *built;
  const uint8_t *at, *end;
  pt_value **stack; /* NULL for a mark */
  size_t depth, room;
  kiln_map memo;
} reader;

static pt_value *malformed(reader *r, const char *why) {
  return kiln_pt_fail(r->p, kiln_invalid("%s.pkl is damaged: %s", r->name, why));
}

static const uint8_t *take(reader *r, uint64_t size) {
  if (size > (uint64_t)(r->end - r->at)) {
    malformed(r, "it ends too soon");
    return NULL;
  }
  r->at += size;
  return r->at - size;
}

static uint64_t take_unsigned(reader *r, size_t size) {
  const uint8_t *bytes = take(r, size);
  uint64_t number = 0;
  while (bytes && size--) number = number << 8 | bytes[size];
  return number;
}

static pt_value *take_signed(reader *r, uint64_t size) {
  if (size > 8) return take(r, size) ? kiln_pt_text(r->p, PT_OBJECT, "a long integer") : NULL;
  const uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
  return kiln_pt_int(r->p, (int64_t)((take_unsigned(r, size) ^ sign) - sign));
}

static pt_value *take_float(reader *r) {
  const uint64_t bits = __builtin_bswap64(take_unsigned(r, 8));
  double real;
  memcpy(&real, &bits, sizeof real);
  return kiln_pt_float(r->p, real);
}

static pt_value *take_string(reader *r, uint64_t size) {
  const uint8_t *bytes = take(r, size);
  if (bytes && !kiln_pt_spend(r->p, size / 64)) bytes = NULL;
  char *text = KILN_NEW(r->p->arena, char, bytes ? size + 1 : 1);
  if (bytes) memcpy(text, bytes, size);
  return kiln_pt_text(r->p, PT_STRING, text);
}

static pt_value *take_line(reader *r) {
  const uint8_t *end = memchr(r->at, '\n', (size_t)(r->end - r->at));
  pt_value *line = take_string(r, end ? (uint64_t)(end - r->at) : UINT64_MAX);
  take(r, 1);
  return line;
}

/* ---- The stack ---- */

static void push(reader *r, pt_value *value) {
  if (r->depth == r->room) KILN_APPEND(r->p->arena, r->stack, r->room, value);
  r->stack[r->depth++] = value;
}

static pt_value *top(reader *r) {
  return r->depth && r->stack[r->depth - 1] ? r->stack[r->depth - 1]
                                            : malformed(r, "an operand is missing");
}

static pt_value *pop(reader *r) {
  pt_value *value = top(r);
  if (r->depth) r->depth--;
  return value;
}

static pt_value *pop_tuple(reader *r, size_t count) {
  pt_value *items[3];
  for (size_t i = count; i-- > 0;) items[i] = pop(r);
  return kiln_pt_sequence(r->p, PT_TUPLE, items, count);
}

static pt_value *pop_to_mark(reader *r) {
  const size_t end = r->depth;
  while (r->depth && r->stack[r->depth - 1]) r->depth--;
  if (!r->depth) return malformed(r, "a mark is missing");
  r->depth--;
  return kiln_pt_sequence(r->p, PT_TUPLE, r->stack + r->depth + 1, end - r->depth - 1);
}

static void append_all(reader *r, const pt_value *items) {
  pt_value *list = top(r);
  for (size_t i = 0; list->kind == PT_LIST && i < items->count; i++)
    kiln_pt_append(r->p, list, items->items[i]);
}

static void put_all(reader *r, const pt_value *pairs) {
  pt_value *dict = top(r);
  for (size_t i = 0; dict->kind == PT_DICT && i + 1 < pairs->count; i += 2)
    kiln_pt_put(r->p, dict, pairs->items[i], pairs->items[i + 1]);
}

static void remember(reader *r, uint64_t id) {
  kiln_map_put(&r->memo, kiln_arena_copy(r->p->arena, &id, sizeof id), sizeof id, top(r));
}

static pt_value *recall(reader *r, uint64_t id) {
  pt_value *value = kiln_map_get(&r->memo, &id, sizeof id);
  return value ? value : malformed(r, "it refers to an object that it never made");
}

/* ---- What PyTorch pickles ---- */

static pt_value *global(reader *r, const pt_value *module, const pt_value *name) {
  if (module->kind != PT_STRING || name->kind != PT_STRING ||
      kiln_name_cost(module->text) + kiln_name_cost(name->text) > 8)
    return malformed(r, "expected the name of a class");
  return kiln_pt_text(r->p, PT_NAME,
                      kiln_arena_printf(r->p->arena, "%s.%s", module->text, name->text));
}

/* From a class of storage or, for the types that have none, a dtype. -1 for others. */
static int64_t dtype_named(const pt_value *name) {
  static const char *const names[] = {"torch.ByteStorage",
                                      "torch.CharStorage",
                                      "torch.ShortStorage",
                                      "torch.IntStorage",
                                      "torch.LongStorage",
                                      "torch.HalfStorage",
                                      "torch.FloatStorage",
                                      "torch.DoubleStorage",
                                      [11] = "torch.BoolStorage",
                                      [15] = "torch.BFloat16Storage",
                                      [27] = "torch.uint16",
                                      "torch.uint32",
                                      "torch.uint64"};
  for (size_t i = 0; name->kind == PT_NAME && i < KILN_COUNT(names); i++)
    if (names[i] && kiln_is(names[i], name->text)) return (int64_t)i;
  return -1;
}

static bool read_ints(const pt_value *list, int64_t *out) {
  if (!pt_is_sequence(list) || list->count > KILN_MAX_RANK) return false;
  for (size_t i = 0; i < list->count; i++) {
    if (list->items[i]->kind != PT_INT) return false;
    out[i] = list->items[i]->integer;
  }
  return true;
}

/* A storage is ("storage", class, key, device, size). Its device does not matter. */
static pt_value *rebuild_tensor(reader *r, const pt_value *arguments, bool names_dtype) {
  enum { STORAGE, OFFSET, SIZES, STRIDES, DTYPE = 6 };
  pt_value *const *a = arguments->items;
  pt_stored stored = {.archive = r->archive};
  if (arguments->count <= (names_dtype ? DTYPE : STRIDES) || a[STORAGE]->kind != PT_TUPLE ||
      a[STORAGE]->count < 3 || a[STORAGE]->items[2]->kind != PT_STRING ||
      kiln_name_cost(a[STORAGE]->items[2]->text) || a[OFFSET]->kind != PT_INT ||
      !read_ints(a[SIZES], stored.sizes) || !read_ints(a[STRIDES], stored.strides) ||
      a[SIZES]->count != a[STRIDES]->count)
    return malformed(r, "expected a tensor with a storage, and up to 8 sizes and strides");
  stored.entry = kiln_arena_printf(r->p->arena, "%s/%s", r->name, a[STORAGE]->items[2]->text);
  stored.dtype = dtype_named(names_dtype ? a[DTYPE] : a[STORAGE]->items[1]);
  stored.rank = (int)a[SIZES]->count;
  stored.offset = a[OFFSET]->integer;
  return kiln_pt_stored_tensor(r->p, &stored);
}

static bool begins(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static pt_value *reduce(reader *r, const pt_value *function, const pt_value *arguments) {
  if (function->kind != PT_NAME || arguments->kind != PT_TUPLE)
    return kiln_pt_text(r->p, PT_OBJECT, "an object");
  const char *name = function->text;
  if (kiln_is(name, "collections.OrderedDict")) return kiln_pt_new(r->p, PT_DICT);
  if (begins(name, "torch._utils._rebuild_tensor"))
    return rebuild_tensor(r, arguments, kiln_is(name, "torch._utils._rebuild_tensor_v3"));
  const bool wraps = begins(name, "torch.jit._pickle.") || kiln_is(name, "torch.device") ||
                     begins(name, "torch._utils._rebuild_parameter");
  if (wraps && arguments->count) return arguments->items[0];
  /* A tensor with attributes of its own: (function, class, arguments, attributes). */
  if (kiln_is(name, "torch._tensor._rebuild_from_type_v2") && arguments->count == 4 &&
      arguments->items[0]->kind == PT_NAME && !kiln_is(arguments->items[0]->text, name) &&
      arguments->items[1]->kind == PT_NAME && kiln_is(arguments->items[1]->text, "torch.Tensor"))
    return reduce(r, arguments->items[0], arguments->items[2]);
  return kiln_pt_text(r->p, PT_OBJECT, name);
}

static void build(reader *r) {
  pt_value *state = pop(r), *object = top(r);
  if (!r->built || object->kind != PT_OBJECT) return;
  kiln_pt_append(r->p, r->built, object);
  kiln_pt_append(r->p, r->built, state);
}

/* Runs the opcodes that make a value, and returns NULL for others. */
static pt_value *make(reader *r, uint8_t opcode) {
  pt_program *p = r->p;
  pt_value *last;
  /* clang-format off */
  switch (opcode) {
    case 'N': return kiln_pt_new(p, PT_NONE);
    case 0x88: case 0x89: return kiln_pt_bool(p, opcode == 0x88);
    case 'K': return kiln_pt_int(p, (int64_t)take_unsigned(r, 1));
    case 'M': return kiln_pt_int(p, (int64_t)take_unsigned(r, 2));
    case 'J': return take_signed(r, 4);
    case 0x8a: return take_signed(r, take_unsigned(r, 1));
    case 'G': return take_float(r);
    case 'U': case 'C': case 0x8c: return take_string(r, take_unsigned(r, 1));
    case 'T': case 'B': case 'X': return take_string(r, take_unsigned(r, 4));
    case ']': case 0x8f: return kiln_pt_new(p, PT_LIST);
    case '}': return kiln_pt_new(p, PT_DICT);
    case ')': return pop_tuple(r, 0);
    case 0x85: case 0x86: case 0x87: return pop_tuple(r, opcode - 0x84u);
    case 't': return pop_to_mark(r);
    case 'h': return recall(r, take_unsigned(r, 1));
    case 'j': return recall(r, take_unsigned(r, 4));
    case 'Q': return pop(r); /* a storage stays the tuple that names it */
    case 'c': last = take_line(r); return global(r, last, take_line(r));
    case 0x93: last = pop(r); return global(r, pop(r), last);
    case 'R': case 0x81: last = pop(r); return reduce(r, pop(r), last);
    default: return NULL;
  }
  /* clang-format on */
}

static void step(reader *r, uint8_t opcode) {
  pt_value *made = make(r, opcode);
  /* clang-format off */
  if (made) push(r, made);
  else switch (opcode) {
    case 0x80: take(r, 1); break; /* the protocol */
    case 0x95: take(r, 8); break; /* a frame */
    case '(': push(r, NULL); break;
    case 'q': remember(r, take_unsigned(r, 1)); break;
    case 'r': remember(r, take_unsigned(r, 4)); break;
    case 0x94: remember(r, r->memo.count); break;
    case 'a': append_all(r, pop_tuple(r, 1)); break;
    case 'e': case 0x90: append_all(r, pop_to_mark(r)); break;
    case 's': put_all(r, pop_tuple(r, 2)); break;
    case 'u': put_all(r, pop_to_mark(r)); break;
    case 'b': build(r); break;
    default: malformed(r, "it has an opcode that PyTorch does not write");
  }
  /* clang-format on */
}

pt_value *kiln_pt_unpickle(pt_program *p, pt_archive *archive, const char *name, pt_value *built) {
  pt_bytes bytes;
  kiln_status *status =
      kiln_pt_read_entry(archive, kiln_arena_printf(p->arena, "%s.pkl", name), &bytes);
  if (status) return kiln_pt_fail(p, status);
  reader r = {p, archive, name, built, bytes.data, bytes.data + bytes.size, .memo.arena = p->arena};
  while (kiln_pt_spend(p, 1)) {
    const uint8_t opcode = (uint8_t)take_unsigned(&r, 1);
    if (opcode == '.') return top(&r);
    step(&r, opcode);
  }
  return kiln_pt_new(p, PT_UNKNOWN);
}
