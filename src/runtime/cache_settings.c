#include "runtime/cache_settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const size_t default_limit = (size_t)8 << 30;

static const char *variable(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

static bool means_off(const char *text) {
  static const char *const words[] = {"off", "0", "false", "no", "none"};
  for (size_t i = 0; i < KILN_COUNT(words); i++)
    if (strcasecmp(text, words[i]) == 0) return true;
  return false;
}

/* The files get a folder of their own, so that the one named may be shared or hold other things. */
static kiln_status *read_folder(const char *given, kiln_context *context) {
  const char *base = given && *given ? given : variable("KILN_WEIGHT_CACHE"), *below = "";
  if (base && means_off(base)) return NULL;
  if (!base) {
    const char *xdg = variable("XDG_CACHE_HOME");
    base = xdg && *xdg == '/' ? xdg : variable("HOME");
    below = base == xdg ? "/kiln" : "/.cache/kiln";
  }
  const size_t room = sizeof context->weight_cache;
  if (!base || (size_t)snprintf(context->weight_cache, room, "%s%s/weights", base, below) < room)
    return NULL;
  *context->weight_cache = '\0';
  return *below ? NULL : kiln_invalid("the weight cache's path is longer than %zu bytes", room);
}

kiln_status *kiln_cache_settings_read(const kiln_context_options *options, kiln_context *context) {
  KILN_TRY(read_folder(options->weight_cache, context));
  context->weight_cache_bytes = options->weight_cache_bytes;
  if (context->weight_cache_bytes) return NULL;
  const char *text = variable("KILN_WEIGHT_CACHE_BYTES");
  if (text && text[strspn(text, "0123456789")])
    return kiln_invalid("KILN_WEIGHT_CACHE_BYTES is '%s': expected a number of bytes", text);
  context->weight_cache_bytes = text ? (size_t)strtoull(text, NULL, 10) : default_limit;
  return NULL;
}
