/* The gzip and deflate codings of HTTP and gRPC. Thread-safe. */
#ifndef KILN_NET_COMPRESS_H
#define KILN_NET_COMPRESS_H

#include "base/status.h"
#include "base/text.h"

typedef enum kiln_coding {
  KILN_CODING_IDENTITY,
  KILN_CODING_GZIP,
  KILN_CODING_DEFLATE, /* with zlib's wrapper */
} kiln_coding;

const char *kiln_coding_name(kiln_coding coding);
/* Reads the header called `name`, which may be NULL. */
kiln_status *kiln_coding_parse(const char *name, const char *header, kiln_coding *out);
/* What an Accept-Encoding, which may be NULL, likes best. */
kiln_coding kiln_coding_accepted(const char *header);

/* Inflates either coding piece by piece, so that `sink` can stop it at a limit by failing.
 * `name` is the header that announced the coding. */
kiln_status *kiln_inflate(const char *name, kiln_string packed,
                          kiln_status *(*sink)(void *user, const char *data, size_t bytes),
                          void *user);
enum { KILN_DEFLATE_COST = 8 }; /* how many bytes are parsed in the time that one is packed */

/* Appends the parts to `out` as one stream. If memory runs out, `out->failed` is set. */
void kiln_deflate(kiln_coding coding, const kiln_string *parts, size_t count, kiln_text *out);

#endif
