#include "protocol/kserve/parameters.h"

#include <inttypes.h>
#include <string.h>

const kiln_parameter *kiln_parameters_find(kiln_parameters parameters, const char *key) {
  for (size_t i = 0; i < parameters.count; i++)
    if (!strcmp(parameters.items[i].key, key)) return &parameters.items[i];
  return NULL;
}

kiln_status *kiln_parameter_refuse(const kiln_parameter *p, const char *expected) {
  if (p->kind == KILN_PARAMETER_COUNT || p->kind == KILN_PARAMETER_NEGATIVE)
    return kiln_invalid(p->kind == KILN_PARAMETER_COUNT ? "'%s' must be %s, not %" PRIu64
                                                        : "'%s' must be %s, not %" PRId64,
                        p->key, expected, p->number);
  if (p->kind == KILN_PARAMETER_OTHER)
    return kiln_invalid("'%s' must be %s, not %.*s", p->key, expected,
                        (int)KILN_MIN(p->text.size, 40), p->text.data);
  const char *flag = p->number ? "true" : "false";
  return kiln_invalid("'%s' must be %s, not %s", p->key, expected,
                      p->kind == KILN_PARAMETER_TEXT ? "a string" : flag);
}

kiln_status *kiln_parameters_flag(kiln_parameters parameters, const char *key, bool *out) {
  const kiln_parameter *p = kiln_parameters_find(parameters, key);
  if (p && p->kind != KILN_PARAMETER_FLAG) return kiln_parameter_refuse(p, "true or false");
  if (p) *out = p->number;
  return NULL;
}

kiln_status *kiln_parameters_count(kiln_parameters parameters, const char *key, uint64_t *out) {
  const kiln_parameter *p = kiln_parameters_find(parameters, key);
  if (p && p->kind != KILN_PARAMETER_COUNT)
    return kiln_parameter_refuse(p, "a whole number from 0 up");
  if (p) *out = p->number;
  return NULL;
}

kiln_status *kiln_parameters_text(kiln_parameters parameters, const char *key, kiln_string *out) {
  const kiln_parameter *p = kiln_parameters_find(parameters, key);
  if (p && p->kind != KILN_PARAMETER_TEXT) return kiln_parameter_refuse(p, "a string");
  if (p) *out = p->text;
  return NULL;
}
