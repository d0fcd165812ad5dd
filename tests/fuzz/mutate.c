#include "fuzz/mutate.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { LONGEST_VARINT = 10, PLACES = 2039, SAMPLES = 32, SAMPLE_BYTES = 400, DEEPEST = 24 };

typedef struct field {
  size_t start, length_at, value_at, end;
  uint64_t tag;
} field;

typedef struct buffer {
  uint8_t *data;
  size_t bytes, room;
} buffer;

/* The fields that were seen at each path of tags, and the words after each piece of text. */
static struct sample {
  size_t bytes;
  uint8_t data[SAMPLE_BYTES];
} samples[PLACES][SAMPLES];

static unsigned state;
static size_t below(size_t limit) { return (size_t)rand_r(&state) % limit; }

static bool take_varint(const buffer *message, size_t *at, uint64_t *out) {
  *out = 0;
  for (int shift = 0; shift < 64 && *at < message->bytes; shift += 7) {
    *out |= (uint64_t)(message->data[*at] & 0x7f) << shift;
    if (message->data[(*at)++] < 0x80) return true;
  }
  return false;
}

static bool field_at(const buffer *message, size_t at, field *out) {
  out->start = at;
  if (!take_varint(message, &at, &out->tag) || out->tag < 8) return false;
  const uint64_t kind = out->tag & 7;
  uint64_t size = kind == FIXED32 ? 4 : 8;
  out->length_at = at;
  if (kind != FIXED32 && kind != FIXED64 &&
      ((kind != VARINT && kind != DELIMITED) || !take_varint(message, &at, &size)))
    return false;
  if (kind == VARINT) size = 0;
  out->value_at = at;
  out->end = at + size;
  return size <= message->bytes - at;
}

/* Longer fields are likelier, as they hold more. False unless the whole is a message. */
static bool choose_field(const buffer *message, field *out) {
  size_t weights = 0;
  for (field next = {0}; next.end < message->bytes;) {
    if (!field_at(message, next.end, &next)) return false;
    const size_t weight = 8 + next.end - next.start;
    if (below(weights += weight) < weight) *out = next;
  }
  return weights > 0;
}

static void replace(buffer *in, size_t start, size_t end, const void *data, size_t bytes) {
  if (in->bytes - (end - start) + bytes > in->room) return;
  memmove(in->data + start + bytes, in->data + end, in->bytes - end);
  memcpy(in->data + start, data, bytes);
  in->bytes = in->bytes - (end - start) + bytes;
}

static void put_varint(buffer *in, size_t start, size_t end, uint64_t number) {
  uint8_t bytes[LONGEST_VARINT];
  size_t count = 0;
  for (; number >= 0x80; number >>= 7) bytes[count++] = (uint8_t)(number | 0x80);
  bytes[count++] = (uint8_t)number;
  replace(in, start, end, bytes, count);
}

/* Small, or beside a power of two, and of either sign. */
static uint64_t awkward_number(void) {
  static const int powers[] = {8, 16, 20, 24, 28, 31, 32, 40, 62, 63, 63};
  const int power = powers[below(sizeof powers / sizeof *powers)];
  const uint64_t number = below(2) ? below(12) : (UINT64_C(1) << power) - below(2);
  return below(4) ? number : -number;
}

/* Keeps a piece as a sample of its place, and returns an earlier one, which may be empty. */
static struct sample exchange(size_t place, const uint8_t *data, size_t bytes) {
  const struct sample other = samples[place][below(SAMPLES)];
  if (bytes <= SAMPLE_BYTES) {
    struct sample *kept = &samples[place][below(SAMPLES)];
    memcpy(kept->data, data, kept->bytes = bytes);
  }
  return other;
}

static bool in_word(uint8_t c) { return isalnum(c) || c == '_' || c == '-'; }

/* In XML, JSON or code: another number, or a word that has followed the same characters. */
static void mutate_word(buffer *text) {
  enum { CONTEXT = 6, TRIES = 8 };
  for (int try = 0; try < TRIES; try++) {
    size_t start = below(text->bytes), place = 0;
    while (start < text->bytes && !in_word(text->data[start])) start++;
    size_t end = start;
    while (start > 0 && in_word(text->data[start - 1])) start--;
    while (end < text->bytes && in_word(text->data[end])) end++;
    if (start < CONTEXT || start == end) continue;
    for (size_t i = start - CONTEXT; i < start; i++) place = (place * 131 + text->data[i]) % PLACES;
    struct sample word = exchange(place, text->data + start, end - start);
    if (isdigit(text->data[end - 1]) && !isalpha(text->data[start]))
      word.bytes =
          (size_t)snprintf((char *)word.data, SAMPLE_BYTES, "%" PRId64, (int64_t)awkward_number());
    if (!word.bytes ||
        (word.bytes == end - start && !memcmp(word.data, text->data + start, word.bytes)))
      continue;
    replace(text, start, end, word.data, word.bytes);
    return;
  }
}

static void mutate(buffer *message, size_t place, int depth);

static void mutate_value(buffer *message, field at, size_t place, int depth) {
  buffer value = {malloc(message->room), at.end - at.value_at, message->room};
  if (!value.data) return;
  memcpy(value.data, message->data + at.value_at, value.bytes);
  mutate(&value, place, depth);
  if (message->bytes - (at.end - at.value_at) + value.bytes + LONGEST_VARINT <= message->room) {
    replace(message, at.value_at, at.end, value.data, value.bytes);
    put_varint(message, at.length_at, at.value_at, value.bytes);
  }
  free(value.data);
}

/* What is no message is text, or numbers. */
static void mutate_bytes(buffer *value) {
  const size_t width = below(2) ? sizeof(int32_t) : sizeof(int64_t);
  if (value->bytes > 100 && isprint(value->data[0]) && below(8))
    mutate_word(value);
  else if (value->bytes >= width && value->bytes % width == 0 && below(2))
    memcpy(value->data + below(value->bytes / width) * width, &(uint64_t){awkward_number()}, width);
  else
    value->bytes = LLVMFuzzerMutate(value->data, value->bytes, value->room);
}

static void mutate(buffer *message, size_t place, int depth) {
  field at = {0};
  if (depth == DEEPEST || !choose_field(message, &at)) {
    mutate_bytes(message);
    return;
  }
  const size_t inner = (place * 131 + at.tag) % PLACES, bytes = at.end - at.start;
  const struct sample other = exchange(inner, message->data + at.start, bytes);
  const size_t choice = below(bytes < 24 ? 8 : 40);
  if (choice == 0)
    replace(message, at.start, at.end, "", 0);
  else if (choice < 4 && other.bytes)
    replace(message, at.start, choice == 1 ? at.start : at.end, other.data, other.bytes);
  else if ((at.tag & 7) == VARINT)
    put_varint(message, at.length_at, at.end, awkward_number());
  else if ((at.tag & 7) == DELIMITED)
    mutate_value(message, at, inner, depth + 1);
  else
    LLVMFuzzerMutate(message->data + at.value_at, at.end - at.value_at, at.end - at.value_at);
}

size_t fuzz_mutate_message(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  buffer message = {data, bytes, room};
  state = seed;
  mutate(&message, 0, 0);
  return message.bytes;
}
