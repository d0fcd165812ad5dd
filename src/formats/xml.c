#include "formats/xml.h"

#include <expat.h>
#include <string.h>

enum { MAX_DEPTH = 256, MAX_PROLOGUE = 1 << 16, CHUNK = 1 << 20 };

typedef struct reader {
  XML_Parser parser;
  kiln_arena *arena;
  kiln_status *status;
  int depth;
  kiln_xml **tails[MAX_DEPTH + 1]; /* where the next element of each depth is linked */
} reader;

static void stop(reader *r, kiln_status *status) {
  r->status = status;
  XML_StopParser(r->parser, XML_FALSE);
}

/* One block holds the element, its list of attributes and all of their characters. */
static kiln_xml *copy_element(kiln_arena *arena, const char *name, const char **attributes) {
  size_t count = 0, characters = strlen(name) + 1;
  for (; attributes[count]; count++) characters += strlen(attributes[count]) + 1;
  kiln_xml *element =
      kiln_arena_try_alloc(arena, 1, sizeof *element + (count + 1) * sizeof(char *) + characters);
  if (!element) return NULL;
  element->attributes = (const char **)(element + 1);
  char *at = (char *)(element->attributes + count + 1);
  element->name = at;
  at = stpcpy(at, name);
  for (size_t i = 0; i < count; i++) {
    element->attributes[i] = ++at;
    at = stpcpy(at, attributes[i]);
  }
  return element;
}

static void open_element(void *user, const char *name, const char **attributes) {
  reader *r = user;
  if (r->status) return;
  if (r->depth == MAX_DEPTH) {
    stop(r, kiln_invalid("elements nest deeper than the limit of %d", MAX_DEPTH));
    return;
  }
  kiln_xml *element = copy_element(r->arena, name, attributes);
  if (!element) {
    stop(r, kiln_out_of_memory());
    return;
  }
  *r->tails[r->depth] = element;
  r->tails[r->depth] = &element->next;
  r->tails[++r->depth] = &element->first_child;
}

static void close_element(void *user, const char *name) {
  (void)name;
  reader *r = user;
  if (!r->status) r->depth--;
}

static void refuse_doctype(void *user, const char *name, const char *system, const char *public,
                           int has_subset) {
  (void)name, (void)system, (void)public, (void)has_subset;
  stop(user, kiln_invalid("a DOCTYPE is not allowed, since its entities could expand"));
}

kiln_status *kiln_xml_parse(kiln_arena *arena, const void *data, size_t bytes,
                            const kiln_xml **root) {
  *root = NULL;
  kiln_xml *first = NULL;
  reader r = {XML_ParserCreate(NULL), arena, .tails = {&first}};
  if (!r.parser) return kiln_out_of_memory();
  XML_SetUserData(r.parser, &r);
  XML_SetElementHandler(r.parser, open_element, close_element);
  XML_SetStartDoctypeDeclHandler(r.parser, refuse_doctype);
  bool parsed;
  size_t at = 0;
  do {
    /* Growing chunks keep a huge token from being scanned again and again. */
    const size_t size = KILN_MIN(bytes - at, KILN_MIN(at + CHUNK, (size_t)CHUNK << 8));
    parsed = XML_Parse(r.parser, (const char *)data + at, (int)size, at + size == bytes) ==
             XML_STATUS_OK;
    at += size;
  } while (parsed && at < bytes);
  if (!parsed && !r.status)
    r.status = kiln_invalid("the XML is cut short or malformed: %s",
                            XML_ErrorString(XML_GetErrorCode(r.parser)));
  const unsigned long line = XML_GetCurrentLineNumber(r.parser);
  XML_ParserFree(r.parser);
  KILN_TRY_IN(r.status, "line %lu", line);
  *root = first;
  return NULL;
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

bool kiln_xml_recognises(const void *data, size_t bytes, const char *tag) {
  const char *text = data;
  if (bytes >= 4 && (!memcmp(text, "\xff\xfe<\0", 4) || !memcmp(text, "\xfe\xff\0<", 4)))
    return true;
  size_t at = bytes >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
  while (at < bytes && is_space(text[at])) at++;
  return at < bytes && text[at] == '<' &&
         memmem(text, KILN_MIN(bytes, MAX_PROLOGUE), tag, strlen(tag));
}

const char *kiln_xml_attribute(const kiln_xml *element, const char *name) {
  for (const char *const *pair = element ? element->attributes : NULL; pair && *pair; pair += 2)
    if (strcmp(pair[0], name) == 0) return pair[1];
  return NULL;
}

static const kiln_xml *first_named(const kiln_xml *element, const char *name) {
  while (element && strcmp(element->name, name) != 0) element = element->next;
  return element;
}

const kiln_xml *kiln_xml_child(const kiln_xml *parent, const char *name) {
  return parent ? first_named(parent->first_child, name) : NULL;
}

const kiln_xml *kiln_xml_next(const kiln_xml *element) {
  return element ? first_named(element->next, element->name) : NULL;
}
