#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "net/client.h"

static kiln_status *split_authority(kiln_arena *arena, kiln_url *url) {
  const char *host = url->authority, *colon = strrchr(host, ':');
  char *end = NULL;
  const long port = colon ? strtol(colon + 1, &end, 10) : 0;
  if (port < 1 || port > UINT16_MAX || *end || colon == host)
    return kiln_invalid("'%s' must have the form grpc://HOST:PORT", url->text);
  const bool bracketed = *host == '[' && colon[-1] == ']';
  url->host =
      kiln_arena_printf(arena, "%.*s", (int)(colon - host) - 2 * bracketed, host + bracketed);
  url->port = colon + 1;
  return NULL;
}

kiln_status *kiln_url_parse(kiln_arena *arena, const char *text, kiln_url *out) {
  if (strchr(text, '@')) return kiln_invalid("a URL may not hold a user's name or a password");
  const bool is_grpc = !strncasecmp(text, "grpc://", strlen("grpc://"));
  if (!is_grpc && strncasecmp(text, "http://", strlen("http://")) != 0 &&
      strncasecmp(text, "https://", strlen("https://")) != 0)
    return kiln_invalid("'%s' must start with http://, https:// or grpc://", text);
  const size_t start = strcspn(text, "/") + 2;
  size_t size = strlen(text);
  while (size > start && text[size - 1] == '/') size--;
  if (size == start || text[start] == '/') return kiln_invalid("'%s' names no host", text);
  if (strpbrk(text, "?# ")) return kiln_invalid("'%s' may not hold '?', '#' or a space", text);
  *out = (kiln_url){kiln_arena_printf(arena, "%.*s", (int)size, text), is_grpc};
  out->authority = out->text + start;
  return is_grpc ? split_authority(arena, out) : NULL;
}

const char *kiln_url_escape(kiln_arena *arena, const char *text) {
  char *escaped = kiln_arena_alloc(arena, strlen(text) + 1, 3), *end = escaped;
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    end += snprintf(end, 4, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
  return escaped;
}
