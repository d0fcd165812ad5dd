#include "net/compress.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

enum { PIECE = 32768, GZIP_WRAPPER = 16, EITHER_WRAPPER = 32 };

static const char *const names[] = {"identity", "gzip", "deflate"};

const char *kiln_coding_name(kiln_coding coding) { return names[coding]; }

static bool find_coding(const char *name, size_t size, kiln_coding *out) {
  for (*out = KILN_CODING_IDENTITY; *out < KILN_COUNT(names); ++*out)
    if (strlen(names[*out]) == size && !strncasecmp(name, names[*out], size)) return true;
  *out = KILN_CODING_IDENTITY;
  return false;
}

kiln_status *kiln_coding_parse(const char *name, const char *header, kiln_coding *out) {
  if (!header || !*header) header = names[KILN_CODING_IDENTITY];
  if (find_coding(header, strlen(header), out)) return NULL;
  return kiln_unsupported("%s '%.40s' is not supported; use gzip or deflate", name, header);
}

kiln_coding kiln_coding_accepted(const char *header) {
  kiln_coding best = KILN_CODING_IDENTITY, coding;
  double best_weight = 0;
  for (const char *at = header; at && *(at += strspn(at, ", \t")); at += strcspn(at, ",")) {
    const char *equals = at + strcspn(at, "=,");
    const double weight = *equals == '=' ? strtod(equals + 1, NULL) : 1;
    if (!find_coding(at, strcspn(at, ",; \t"), &coding) || !(weight > best_weight)) continue;
    best = coding;
    best_weight = weight;
  }
  return best;
}

/* zlib counts in 32 bits, so its input is topped up from `*rest`. */
static void feed(z_stream *stream, kiln_string *rest) {
  if (stream->avail_in) return;
  stream->next_in = (const Bytef *)rest->data;
  stream->avail_in = (uInt)KILN_MIN(rest->size, 1U << 30);
  if (rest->size)
    *rest = (kiln_string){rest->data + stream->avail_in, rest->size - stream->avail_in};
}

kiln_status *kiln_inflate(const char *name, kiln_string packed,
                          kiln_status *(*sink)(void *user, const char *data, size_t bytes),
                          void *user) {
  z_stream stream = {0};
  if (inflateInit2(&stream, MAX_WBITS + EITHER_WRAPPER) != Z_OK) return kiln_out_of_memory();
  kiln_status *status = NULL;
  char piece[PIECE];
  int result = Z_OK;
  while (!status && result == Z_OK) {
    feed(&stream, &packed);
    stream.next_out = (Bytef *)piece;
    stream.avail_out = sizeof piece;
    result = inflate(&stream, Z_NO_FLUSH);
    status = sink(user, piece, sizeof piece - stream.avail_out);
    /* gzip streams may follow one another. */
    if (result == Z_STREAM_END && (stream.avail_in || packed.size)) result = inflateReset(&stream);
  }
  if (!status && result != Z_STREAM_END)
    status = kiln_invalid("the body is not the gzip or deflate data that %s says: %s", name,
                          stream.msg ? stream.msg : "it ends early");
  inflateEnd(&stream);
  return status;
}

void kiln_deflate(kiln_coding coding, const kiln_string *parts, size_t count, kiln_text *out) {
  /* Setting up the full-sized tables would cost a small reply more than compressing it. */
  const bool small = count == 1 && parts->size < 4096;
  const int window = (small ? 12 : MAX_WBITS) + (coding == KILN_CODING_GZIP ? GZIP_WRAPPER : 0);
  z_stream stream = {0};
  out->failed |= deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, small ? 4 : 8,
                              Z_DEFAULT_STRATEGY) != Z_OK;
  kiln_string rest = {0};
  for (int result = Z_OK; result != Z_STREAM_END;) {
    for (; !rest.size && count; count--) rest = *parts++;
    feed(&stream, &rest);
    if (!(stream.next_out = (Bytef *)kiln_text_reserve(out, PIECE))) break;
    stream.avail_out = PIECE;
    result = deflate(&stream, rest.size || count ? Z_NO_FLUSH : Z_FINISH);
    kiln_text_commit(out, PIECE - stream.avail_out);
  }
  deflateEnd(&stream);
}
