#include "formats/protobuf.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* ---- Checking ---- */

typedef struct reader {
  const uint8_t *start, *at, *end;
  const uint8_t *end_of_data;
  size_t *fields_left; /* NULL unless the message is a request */
} reader;

static bool read_varint(reader *in, uint64_t *out) {
  *out = 0;
  for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
    *out |= (uint64_t)(*in->at & 0x7f) << shift;
    if (*in->at++ < 0x80) return true;
  }
  return false;
}

static ProtobufCWireType wire_type_of(ProtobufCType type) {
  switch (type) {
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
      return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
      return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
      return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
      return PROTOBUF_C_WIRE_TYPE_VARINT;
  }
}

static kiln_status *damaged(const reader *in, const uint8_t *at, const char *name,
                            const char *why) {
  return kiln_invalid("field '%s' at byte %td %s", name, at - in->start, why);
}

/* Reads a field's value, or just its length if the value is still to come. */
static kiln_status *read_length(reader *in, const uint8_t *field, const char *name, unsigned wire,
                                uint64_t *length) {
  *length = wire == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
  if (wire == PROTOBUF_C_WIRE_TYPE_VARINT || wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
    if (!read_varint(in, length))
      return damaged(
          in, field, name,
          in->at == in->end_of_data ? "is truncated: expected a number" : "has a malformed number");
    if (wire == PROTOBUF_C_WIRE_TYPE_VARINT) *length = 0;
  } else if (wire != PROTOBUF_C_WIRE_TYPE_32BIT && wire != PROTOBUF_C_WIRE_TYPE_64BIT) {
    return damaged(in, field, name, "has no valid wire type");
  }
  if (*length <= (uint64_t)(in->end - in->at)) return NULL;
  return kiln_invalid("field '%s' at byte %td is %s: expected %" PRIu64 " bytes, but %td remain",
                      name, field - in->start,
                      in->end == in->end_of_data ? "truncated" : "longer than its message", *length,
                      in->end - in->at);
}

static kiln_status *check_request_field(const reader *value, const uint8_t *begin,
                                        const ProtobufCFieldDescriptor *field) {
  if (!(*value->fields_left)--)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "it has more than the limit of %d fields",
                       KILN_PROTOBUF_MAX_FIELDS);
  /* protobuf-c would end the string there. */
  if (field && field->type == PROTOBUF_C_TYPE_STRING &&
      memchr(value->at, 0, (size_t)(value->end - value->at)))
    return damaged(value, begin, field->name, "holds a zero byte");
  return NULL;
}

static kiln_status *check_message(reader in, const ProtobufCMessageDescriptor *type, int depth) {
  if (depth > KILN_PROTOBUF_MAX_DEPTH)
    return kiln_invalid("messages nest more than %d deep at byte %td", KILN_PROTOBUF_MAX_DEPTH,
                        in.at - in.start);
  uint64_t seen = 0;
  while (in.at < in.end) {
    const uint8_t *const begin = in.at;
    uint64_t tag, length;
    if (!read_varint(&in, &tag) || tag < 8 || tag > UINT32_MAX)
      return kiln_invalid("byte %td %s", begin - in.start,
                          in.at == in.end_of_data ? "is truncated: expected the rest of a field"
                                                  : "does not begin a field");
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    const unsigned wire = tag & 7;
    const bool repeated = field && field->label == PROTOBUF_C_LABEL_REPEATED;
    const bool packed = repeated && wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (field && !packed && wire != wire_type_of(field->type))
      return damaged(&in, begin, field->name, "has the wrong wire type");
    KILN_TRY(read_length(&in, begin, field ? field->name : "(unknown)", wire, &length));

    reader inner = in;
    inner.end = in.at += length;
    if (in.fields_left) KILN_TRY(check_request_field(&inner, begin, field));
    if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    /* No writer splits a message in parts, and protobuf-c takes quadratic time to merge them. */
    const ptrdiff_t index = field - type->fields;
    const uint64_t bit = repeated || index >= 64 ? 0 : UINT64_C(1) << index;
    if (seen & bit) return damaged(&in, begin, field->name, "is given twice");
    seen |= bit;
    KILN_TRY(check_message(inner, field->descriptor, depth + 1));
  }
  return NULL;
}

kiln_status *kiln_protobuf_check(const ProtobufCMessageDescriptor *type, const void *data,
                                 size_t bytes) {
  if (bytes == 0) return NULL;
  if (bytes > INT32_MAX)
    return kiln_invalid("%zu bytes is more than the 2 GiB that protobuf allows", bytes);
  const uint8_t *start = data;
  return check_message((reader){start, start, start + bytes, start + bytes}, type, 1);
}

/* ---- Unpacking. protobuf-c owns nothing but through these hooks, so they may unwind. ---- */

enum { OWN_BUFFER_BYTES = 4096 };

typedef struct block {
  const void *data;
  kiln_buffer *buffer;
} block;

typedef struct unpacking {
  kiln_protobuf *out;
  kiln_status *failure;
} unpacking;

static void release_block(void *object) {
  block *freed = object;
  kiln_buffer_release(freed->buffer);
  freed->buffer = NULL;
}

static void *allocate(void *user, size_t bytes) {
  unpacking *job = user;
  kiln_arena *arena = job->out->blocks.arena;
  if (job->failure) return NULL;
  if (bytes < OWN_BUFFER_BYTES) return kiln_arena_alloc(arena, bytes, 1);
  block *made = KILN_NEW(arena, block, 1);
  kiln_arena_defer(arena, release_block, made);
  job->failure = kiln_buffer_create(kiln_arena_allocator(arena), bytes, &made->buffer);
  if (job->failure) return NULL;
  made->data = kiln_buffer_data(made->buffer);
  kiln_map_put(&job->out->blocks, &made->data, sizeof made->data, made);
  return kiln_buffer_data(made->buffer);
}

static void release(void *user, void *memory) {
  const unpacking *job = user;
  block *found = kiln_map_get(&job->out->blocks, &memory, sizeof memory);
  if (found) release_block(found);
}

kiln_status *kiln_protobuf_unpack(kiln_arena *arena, const ProtobufCMessageDescriptor *type,
                                  const void *data, size_t bytes, kiln_protobuf *out) {
  *out = (kiln_protobuf){.blocks.arena = arena};
  KILN_TRY(kiln_protobuf_check(type, data, bytes));
  unpacking job = {.out = out};
  out->message =
      protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, release, &job}, bytes, data);
  if (job.failure) return job.failure;
  return out->message ? NULL : kiln_invalid("a field's value is malformed");
}

/* Steps over a field of a checked message. Returns its descriptor, or NULL if it is unknown. */
static const ProtobufCFieldDescriptor *step_over(reader *in, const ProtobufCMessageDescriptor *type,
                                                 ProtobufCBinaryData *value) {
  uint64_t tag, length;
  read_varint(in, &tag);
  kiln_status_free(read_length(in, in->at, "", tag & 7, &length));
  *value = (ProtobufCBinaryData){length, (uint8_t *)in->at};
  in->at += length;
  return protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
}

/* ---- In place. protobuf-c copies every field, so it is given a skeleton of the message, in which
 * stubs stand for the `bytes` fields that are no shorter than a stub. ---- */

enum { VIEWED_BYTES = 64 * 1024, VIEW_ALIGNMENT = 8 };

typedef struct stub {
  uint32_t offset, bytes;
} stub;

typedef struct skeleton {
  kiln_text text;
  const uint8_t *kept_end; /* the file is free from here to the field that is being read */
} skeleton;

static bool is_single_bytes(const ProtobufCFieldDescriptor *field) {
  return field->type == PROTOBUF_C_TYPE_BYTES && field->label != PROTOBUF_C_LABEL_REPEATED;
}

static void add_stub(skeleton *s, const reader *in, ProtobufCBinaryData value) {
  const size_t excess = (uintptr_t)value.data % VIEW_ALIGNMENT;
  if (value.len >= VIEWED_BYTES && excess && (size_t)(value.data - s->kept_end) >= excess)
    value.data = memmove(value.data - excess, value.data, value.len);
  s->kept_end = value.data + value.len;
  kiln_text_append(&s->text, &(stub){(uint32_t)(value.data - in->start), (uint32_t)value.len},
                   sizeof(stub));
}

/* Lengths only shrink, so each is written over the old one, padded to its width. */
static void add_fields(skeleton *s, reader in, const ProtobufCMessageDescriptor *type) {
  while (in.at < in.end) {
    reader head = in;
    ProtobufCBinaryData value;
    const ProtobufCFieldDescriptor *field = step_over(&in, type, &value);
    const bool changes = field && value.len >= sizeof(stub) &&
                         (is_single_bytes(field) || field->type == PROTOBUF_C_TYPE_MESSAGE);
    kiln_text_append(&s->text, head.at, (size_t)((changes ? value.data : in.at) - head.at));
    if (!changes) continue;
    read_varint(&head, &(uint64_t){0});
    const size_t width = (size_t)(value.data - head.at), start = s->text.size;
    if (is_single_bytes(field))
      add_stub(s, &in, value);
    else
      add_fields(s, (reader){in.start, value.data, in.at, in.end_of_data}, field->descriptor);
    for (size_t i = 0, length = s->text.size - start; i < width && !s->text.failed;
         i++, length >>= 7)
      s->text.data[start - width + i] = (char)((length & 0x7f) | (i + 1 < width ? 0x80 : 0));
  }
}

static void resolve_stubs(ProtobufCMessage *message, uint8_t *file) {
  const ProtobufCMessageDescriptor *type = message->descriptor;
  for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
       field++) {
    void *member = (char *)message + field->offset;
    const void *quantifier = (char *)message + field->quantifier_offset;
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id)
      continue;
    ProtobufCBinaryData *value = member;
    if (is_single_bytes(field) && value->len == sizeof(stub)) {
      const stub *found = (const stub *)value->data;
      *value = (ProtobufCBinaryData){found->bytes, file + found->offset};
    }
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    ProtobufCMessage **inner = repeated ? *(ProtobufCMessage ***)member : member;
    for (size_t i = 0; i < (repeated ? *(const size_t *)quantifier : 1); i++)
      if (inner[i]) resolve_stubs(inner[i], file);
  }
}

static void free_text(void *text) { kiln_text_free(text); }

kiln_status *kiln_protobuf_unpack_in_place(kiln_arena *arena,
                                           const ProtobufCMessageDescriptor *type,
                                           kiln_buffer *file, kiln_protobuf *out) {
  uint8_t *start = kiln_buffer_data(file), *end = start + kiln_buffer_size(file);
  *out = (kiln_protobuf){.blocks.arena = arena};
  KILN_TRY(kiln_protobuf_check(type, start, kiln_buffer_size(file)));
  skeleton *s = KILN_NEW(arena, skeleton, 1);
  kiln_arena_defer(arena, free_text, &s->text);
  s->kept_end = start;
  add_fields(s, (reader){start, start, end, end}, type);
  if (s->text.failed) return kiln_out_of_memory();
  KILN_TRY(kiln_protobuf_unpack(arena, type, kiln_text_string(&s->text), s->text.size, out));
  kiln_text_free(&s->text);
  resolve_stubs(out->message, start);
  out->file = file;
  return NULL;
}

kiln_buffer *kiln_protobuf_buffer(const kiln_protobuf *unpacked, const void *field, size_t bytes,
                                  size_t *offset) {
  kiln_buffer *file = unpacked->file;
  *offset = file ? (uintptr_t)field - (uintptr_t)kiln_buffer_data(file) : 0;
  if (file && *offset < kiln_buffer_size(file))
    return bytes >= VIEWED_BYTES && *offset % VIEW_ALIGNMENT == 0 ? file : NULL;
  *offset = 0;
  const block *found = kiln_map_get(&unpacked->blocks, &field, sizeof field);
  return found ? found->buffer : NULL;
}

/* ---- Requests ---- */

static void *allocate_in_arena(void *arena, size_t bytes) {
  return kiln_arena_alloc(arena, bytes, 1);
}

static void leave_in_arena(void *arena, void *memory) {
  (void)arena;
  (void)memory;
}

/* Steps over a field of a checked message. Returns its descriptor if it is to be borrowed. */
static const ProtobufCFieldDescriptor *next_field(reader *in,
                                                  const ProtobufCMessageDescriptor *type,
                                                  ProtobufCBinaryData *value) {
  const ProtobufCFieldDescriptor *field = step_over(in, type, value);
  return field && field->type == PROTOBUF_C_TYPE_BYTES && field->label == PROTOBUF_C_LABEL_REPEATED
             ? field
             : NULL;
}

/* The fields that are not borrowed. Writers put them first, so that they need not be gathered. */
static kiln_string other_fields(kiln_arena *arena, reader in,
                                const ProtobufCMessageDescriptor *type) {
  ProtobufCBinaryData value;
  size_t bytes = 0;
  const uint8_t *last_end = in.start;
  for (reader scan = in; scan.at < scan.end;) {
    const uint8_t *begin = scan.at;
    if (next_field(&scan, type, &value)) continue;
    bytes += (size_t)(scan.at - begin);
    last_end = scan.at;
  }
  if (last_end == in.start + bytes) return (kiln_string){(const char *)in.start, bytes};
  char *const gathered = kiln_arena_alloc(arena, bytes, 1);
  for (char *to = gathered; in.at < in.end;) {
    const uint8_t *begin = in.at;
    if (!next_field(&in, type, &value)) to = mempcpy(to, begin, (size_t)(in.at - begin));
  }
  return (kiln_string){gathered, bytes};
}

kiln_status *kiln_protobuf_view(kiln_arena *arena, const ProtobufCMessageDescriptor *type,
                                kiln_string data, void **out) {
  *out = NULL;
  const uint8_t *const start = (const uint8_t *)data.data, *const end = start + data.size;
  reader in = {start, start, end, end, &(size_t){KILN_PROTOBUF_MAX_FIELDS}};
  KILN_TRY(check_message(in, type, 1));
  const kiln_string others = other_fields(arena, in, type);
  if (others.size > KILN_PROTOBUF_MAX_COPIED) /* a byte of a packed list can unpack to eight */
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "its fields other than raw bytes take more than the limit of %d bytes",
                       KILN_PROTOBUF_MAX_COPIED);
  char *message = (char *)protobuf_c_message_unpack(
      type, &(ProtobufCAllocator){allocate_in_arena, leave_in_arena, arena}, others.size,
      (const uint8_t *)others.data);
  if (!message) return kiln_invalid("a field's value is malformed");
  while (in.at < in.end) {
    ProtobufCBinaryData value;
    const ProtobufCFieldDescriptor *field = next_field(&in, type, &value);
    if (!field) continue;
    ProtobufCBinaryData **items = (ProtobufCBinaryData **)(message + field->offset);
    size_t *count = (size_t *)(message + field->quantifier_offset);
    KILN_APPEND(arena, *items, *count, value);
  }
  *out = message;
  return NULL;
}
