/* What json_bridge.cc and json_floats.c offer the rest of the JSON code. Thread-safe. */
#ifndef KILN_FORMATS_JSON_BRIDGE_H
#define KILN_FORMATS_JSON_BRIDGE_H

#include "formats/json.h"

/* Each converts the number at `begin` and returns its end, or NULL if there is none or the type
 * cannot hold it. The text lies in a parsed document, whose padding may be read. */
const char *kiln_scan_float(const char *begin, const char *end, float *out);
const char *kiln_scan_double(const char *begin, const char *end, double *out);
const char *kiln_scan_int(const char *begin, const char *end, int64_t *out);
const char *kiln_scan_uint(const char *begin, const char *end, uint64_t *out);

/* Converts up to `count` floats, for as long as they are plain decimals that a comma follows.
 * Returns how many, and moves `*text` past their commas. */
size_t kiln_scan_plain_floats(const char **text, size_t count, float *out);

enum { KILN_NUMBER_BYTES = 32 };

/* Each writes at most KILN_NUMBER_BYTES, with no terminator, and returns the end. */
char *kiln_print_float(char *out, float value);
char *kiln_print_double(char *out, double value);
char *kiln_print_int(char *out, int64_t value);
char *kiln_print_uint(char *out, uint64_t value);

#endif
