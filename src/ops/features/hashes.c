#include "ops/features/hashes.h"

#include <string.h>

KILN_INLINE uint64_t load(const char *bytes, size_t count) {
  uint64_t word = 0;
  memcpy(&word, bytes, count);
  return word;
}

KILN_INLINE uint64_t word_at(const char *bytes) { return load(bytes, sizeof(uint64_t)); }
KILN_INLINE uint64_t rotate(uint64_t x, int right) { return x >> right | x << (64 - right); }
KILN_INLINE uint64_t spread(uint64_t x) { return x ^ x >> 47; }

/* ---- FarmHash ---- */

static const uint64_t prime0 = 0xc3a5c85c97cb3127, prime1 = 0xb492b66fbe98f273,
                      prime2 = 0x9ae16a3b2f90404f;

typedef struct pair {
  uint64_t low, high;
} pair;

KILN_INLINE uint64_t fold(pair p, uint64_t factor) {
  return spread((p.high ^ spread((p.low ^ p.high) * factor)) * factor) * factor;
}

static pair stir(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
  return (pair){rotate(a + b, 43) + rotate(c, 30) + d, a + rotate(b + salt, 18) + c};
}

/* Of 17 to 64 bytes. */
static uint64_t farm_medium(const char *start, size_t size) {
  const char *end = start + size;
  const uint64_t factor = prime2 + 2 * size, head = word_at(start) * (size > 32 ? prime2 : prime1);
  const pair outer =
      stir(head, word_at(start + 8), word_at(end - 8) * factor, word_at(end - 16) * prime2, prime2);
  const uint64_t hash = fold(outer, factor);
  if (size <= 32) return hash;
  return fold(
      stir(word_at(start + 16) * factor, word_at(start + 24),
           (outer.low + word_at(end - 32)) * factor, (hash + word_at(end - 24)) * factor, head),
      factor);
}

typedef struct farm_state {
  uint64_t x, y, z;
  pair front, back;
} farm_state;

static pair take_half(const char *bytes, uint64_t a, uint64_t b) {
  const uint64_t first = a + word_at(bytes), last = word_at(bytes + 24);
  const uint64_t sum = first + word_at(bytes + 8) + word_at(bytes + 16);
  return (pair){sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first};
}

static farm_state take_block(farm_state s, const char *block, uint64_t factor, uint64_t weight) {
  const uint64_t x =
      rotate(s.x + s.y + s.front.low + word_at(block + 8), 37) * factor ^ s.back.high * weight;
  const uint64_t y = rotate(s.y + s.front.high + word_at(block + 48), 42) * factor +
                     s.front.low * weight + word_at(block + 40);
  const uint64_t z = rotate(s.z + s.back.low, 33) * factor;
  return (farm_state){z, y, x, take_half(block, s.front.high * factor, x + s.back.low),
                      take_half(block + 32, z + s.back.high, y + word_at(block + 16))};
}

static uint64_t farm_long(const char *start, size_t size) {
  enum { BLOCK = 64, SEED = 81 };
  farm_state s = {SEED * prime2 + word_at(start), SEED * prime1 + 113};
  s.z = spread(s.y * prime2 + 113) * prime2;
  for (size_t at = 0; at + BLOCK < size; at += BLOCK) s = take_block(s, start + at, prime1, 1);
  const uint64_t factor = prime1 + 2 * (s.z & 0xff);
  s.back.low += (size - 1) % BLOCK;
  s.front.low += s.back.low;
  s.back.low += s.front.low;
  s = take_block(s, start + size - BLOCK, factor, 9);
  return fold((pair){fold((pair){s.front.low, s.back.low}, factor) + spread(s.y) * prime0 + s.z,
                     fold((pair){s.front.high, s.back.high}, factor) + s.x},
              factor);
}

KILN_INLINE uint64_t farm(const char *start, size_t size) {
  if (size > 16) return size > 64 ? farm_long(start, size) : farm_medium(start, size);
  const uint64_t factor = prime2 + 2 * size;
  if (size >= 8) {
    const uint64_t first = word_at(start) + prime2, last = word_at(start + size - 8);
    return fold((pair){rotate(last, 37) * factor + first, (rotate(first, 25) + last) * factor},
                factor);
  }
  if (size >= 4)
    return fold((pair){size + (load(start, 4) << 3), load(start + size - 4, 4)}, factor);
  if (size == 0) return prime2;
  const uint64_t front = load(start, 1) + (load(start + size / 2, 1) << 8);
  return spread(front * prime2 ^ (size + (load(start + size - 1, 1) << 2)) * prime0) * prime2;
}

uint64_t kiln_farm_hash(kiln_string text) { return farm(text.data, text.size); }

void kiln_farm_hash_decimals(const kiln_decimal *numbers, size_t count, uint64_t *out) {
  for (const kiln_decimal *n = numbers; n < numbers + count; n++)
    *out++ = farm(n->text + sizeof n->text - n->size, n->size);
}

/* ---- SipHash ---- */

static void sip_rounds(uint64_t v[4], int count) {
  for (int half = 0; half < 2 * count; half++) {
    const int a = half % 2 * 2, b = 2 - a;
    v[a] += v[1];
    v[b] += v[3];
    v[1] = rotate(v[1], a ? 47 : 51) ^ v[a];
    v[3] = rotate(v[3], a ? 43 : 48) ^ v[b];
    v[a] = rotate(v[a], 32);
  }
}

uint64_t kiln_sip_hash(kiln_string text, const int64_t key[2]) {
  uint64_t v[] = {0x736f6d6570736575, 0x646f72616e646f6d, 0x6c7967656e657261, 0x7465646279746573};
  for (size_t i = 0; i < KILN_COUNT(v); i++) v[i] ^= (uint64_t)key[i % 2];
  for (size_t at = 0; at <= text.size; at += 8) {
    const size_t left = text.size - at;
    const uint64_t word = left >= 8 ? word_at(text.data + at)
                                    : (left ? load(text.data + at, left) : 0) | text.size << 56;
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  sip_rounds(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* ---- MurmurHash ---- */

static const uint64_t murmur = 0xc6a4a7935bd1e995;

static uint64_t murmur_take(uint64_t hash, uint64_t word) {
  return (hash ^ spread(word * murmur) * murmur) * murmur;
}

static uint64_t murmur_finish(uint64_t hash) { return spread(spread(hash) * murmur); }

uint64_t kiln_murmur_hash64(kiln_string text) {
  uint64_t hash = 0xdecafcaffe ^ text.size * murmur;
  size_t at = 0;
  for (; at + 8 <= text.size; at += 8) hash = murmur_take(hash, word_at(text.data + at));
  if (at < text.size) hash = (hash ^ load(text.data + at, text.size - at)) * murmur;
  return murmur_finish(hash);
}

uint64_t kiln_join_hashes(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_take(first ^ murmur, second));
}
