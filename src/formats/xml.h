/* XML as a tree of elements in an arena, without their text. A document type is refused, so no
 * entity is expanded. */
#ifndef KILN_FORMATS_XML_H
#define KILN_FORMATS_XML_H

#include "base/arena.h"

typedef struct kiln_xml {
  const char *name;
  const char **attributes; /* names and values by turns, up to a NULL */
  struct kiln_xml *first_child, *next;
} kiln_xml;

/* Whether it starts as XML does and, unless it is UTF-16, soon has `tag`, such as "<net". */
bool kiln_xml_recognises(const void *data, size_t bytes, const char *tag);
/* Needs no guard on `arena`. Errors give the line. */
kiln_status *kiln_xml_parse(kiln_arena *arena, const void *data, size_t bytes,
                            const kiln_xml **root);

/* These accept NULL, and return it if there is no such thing. */
const char *kiln_xml_attribute(const kiln_xml *element, const char *name);
const kiln_xml *kiln_xml_child(const kiln_xml *parent, const char *name);
/* The next element of the same name and parent. */
const kiln_xml *kiln_xml_next(const kiln_xml *element);

/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is declared here. */
#define KILN_XML_EACH(child, parent, name) \
  for (const kiln_xml *child = kiln_xml_child(parent, name); child; child = kiln_xml_next(child))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
