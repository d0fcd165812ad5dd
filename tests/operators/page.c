/* Prints docs/operators.md. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/map.h"
#include "operators/probe.h"
#include "ops/registry.h"
#include "runtime/importer.h"
#include "steps/list.h"

static const char INTRODUCTION[] =
    "# Operators\n\n"
    "The operators that each format may use, their element types, and which of those have tuned\n"
    "kernels. `make operators` writes this page by trying a typical node of each of the engine's\n"
    "operators in every type.\n\n"
    "- **Types** are those of the engine's operator that does the work: of its data, not of\n"
    "  indices or conditions. For Cast they are the source's, and for Quantize, Requantize and\n"
    "  Random the result's. A format may allow fewer, or more that its importer converts.\n"
    "- **Tuned** types run on a tuned kernel, and the others on plain reference code. So may "
    "other\n"
    "  shapes and modes than the typical one, such as a segment's maximum in place of its sum.\n"
    "  `kiln explain` shows what a model gets, and why.\n"
    "- A PyTorch operator with several overloads may be in several rows.\n"
    "- Arithmetic on float16 and bfloat16 is widened to float32, and shares its kernels.\n";

/* ---- Names for sets of types ---- */

static bool is_any(kiln_type type) { return type != KILN_UNDEFINED; }
static bool is_number(kiln_type type) { return kiln_type_is_real(type) && type != KILN_BOOL; }
static bool is_short(kiln_type type) { return is_number(type) && kiln_type_bits(type) <= 32; }
static bool is_complex(kiln_type type) { return type == KILN_COMPLEX64 || type == KILN_COMPLEX128; }
static bool is_single(kiln_type type) {
  return type == KILN_FLOAT32 || type == KILN_FLOAT16 || type == KILN_BFLOAT16;
}

/* A group comes before those that it contains. */
static const struct {
  const char *name;
  bool (*has)(kiln_type type);
} GROUPS[] = {
    {"any", is_any},
    {"numbers", is_number},
    {"numbers to 32 bits", is_short},
    {"floats", kiln_type_is_float},
    {"float32/16", is_single},
    {"integers", kiln_type_is_integer},
    {"signed", kiln_type_is_signed_integer},
    {"complex", is_complex},
};

static type_set members(size_t group) {
  type_set types = 0;
  for (kiln_type type = 1; type < (int)KILN_TYPE_COUNT; type++)
    if (GROUPS[group].has(type)) types |= TYPE_BIT(type);
  return types;
}

static const char *join(kiln_arena *arena, const char *list, const char *item) {
  return kiln_arena_printf(arena, "%s%s%s", list, *list ? ", " : "", item);
}

static const char *name_types(kiln_arena *arena, type_set types, size_t first_group) {
  const char *list = "";
  for (size_t i = first_group; i < KILN_COUNT(GROUPS); i++) {
    /* Taking a group out of a larger set reads well only if it is a whole family. */
    if (members(i) & ~types || (GROUPS[i].has == is_short && members(i) != types)) continue;
    list = join(arena, list, GROUPS[i].name);
    types &= ~members(i);
  }
  for (kiln_type type = 1; type < (int)KILN_TYPE_COUNT; type++)
    if (types & TYPE_BIT(type)) list = join(arena, list, kiln_type_name(type));
  return *list ? list : "none";
}

/* ---- Tables ---- */

/* An operator, and the cells beside it. Operators with the same cells share a row. */
typedef struct entry {
  const char *name, *cells;
} entry;

typedef struct table {
  entry *entries;
  size_t count;
} table;

static int by_name(const void *a, const void *b) {
  const entry *x = a, *y = b;
  int order = strcasecmp(x->name, y->name);
  if (!order) order = strcmp(x->name, y->name);
  return order ? order : strcmp(x->cells, y->cells);
}

static void print_table(table *t, const char *head) {
  if (!t->count) return;
  qsort(t->entries, t->count, sizeof *t->entries, by_name);
  printf("\n%s\n", head);
  for (size_t first = 0; first < t->count; first++) {
    const char *cells = t->entries[first].cells, *last = NULL;
    if (!cells) continue;
    for (entry *e = &t->entries[first]; e < t->entries + t->count; e++) {
      if (!e->cells || strcmp(e->cells, cells) != 0) continue;
      /* Markdown would take the underscores of __and__ for emphasis. */
      const char *quote = *e->name == '_' ? "`" : "";
      if (!last || strcmp(last, e->name) != 0)
        printf("%s%s%s%s", last ? ", " : "| ", quote, e->name, quote);
      last = e->name;
      e->cells = NULL;
    }
    printf(" | %s |\n", cells);
  }
}

/* ---- The page ---- */

#define TYPES_HEAD "| Operators | Types | Tuned |\n|---|---|---|"
#define NO_KERNEL "any | no kernel needed"

typedef struct page {
  kiln_arena *arena;
  kiln_map cells;     /* of each graph operator that was probed, by name */
  table engine;       /* the same */
  table plain, mixed; /* of one format: whether an operator's parts all have the same cells */
  bool failed;
} page;

static const kiln_op *find_op(const char *name) {
  const kiln_op *const *const lists[] = {kiln_ops, kiln_step_ops};
  for (size_t i = 0; i < KILN_COUNT(lists); i++)
    for (const kiln_op *const *op = lists[i]; *op; op++)
      if (strcmp((*op)->name, name) == 0) return *op;
  return NULL;
}

static kiln_status *find_cells(page *p, const char *name, const char **out) {
  *out = kiln_map_get(&p->cells, name, strlen(name));
  if (*out) return NULL;
  const kiln_op *op = find_op(name);
  if (!op) return kiln_invalid("it runs as '%s', which is no graph operator", name);

  *out = NO_KERNEL;
  if (!(op->flags & KILN_OP_DYNAMIC)) {
    support s;
    KILN_TRY(probe_operator(op, &s));
    const char *tuned = op->flags & (KILN_OP_RESHAPE | KILN_OP_SHAPE_ONLY) ? "no kernel needed"
                        : s.tuned == s.accepted                            ? "all"
                                                : name_types(p->arena, s.tuned, 0);
    *out = kiln_arena_printf(p->arena, "%s | %s", name_types(p->arena, s.accepted, 0), tuned);
  }
  kiln_map_put(&p->cells, op->name, strlen(op->name), (void *)*out);
  KILN_APPEND(p->arena, p->engine.entries, p->engine.count, ((entry){op->name, *out}));
  return NULL;
}

static void add_operator(void *context, const char *name, const char *runs_as) {
  page *p = context;
  const char *shared = NO_KERNEL, *parts = "";
  char *rest = *runs_as ? kiln_arena_printf(p->arena, "%s", runs_as) : NULL;
  for (const char *part, *cells; (part = strsep(&rest, " "));) {
    kiln_status *status = find_cells(p, part, &cells);
    if (status) {
      fprintf(stderr, "%s: %s\n", name, kiln_status_message(status));
      kiln_status_free(status);
      p->failed = true;
      return;
    }
    if (!*parts) shared = cells;
    if (shared && strcmp(shared, cells) != 0) shared = NULL;
    parts = join(p->arena, parts, part);
  }
  table *t = shared ? &p->plain : &p->mixed;
  const entry added = {kiln_arena_printf(p->arena, "%s", name), shared ? shared : parts};
  KILN_APPEND(p->arena, t->entries, t->count, added);
}

static void print_format(page *p, const kiln_importer *const *first) {
  const char *formats = "";
  for (const kiln_importer *const *other = kiln_importers; *other; other++) {
    if ((*other)->list_operators != (*first)->list_operators) continue;
    if (other > first) return;
    formats = join(p->arena, formats, (*other)->format);
  }
  p->plain = p->mixed = (table){0};
  (*first)->list_operators(add_operator, p);
  printf("\n## %s\n", formats);
  print_table(&p->plain, TYPES_HEAD);
  print_table(&p->mixed, "| Operators | Run as [these](#the-engine) |\n|---|---|");
}

static kiln_status *print_page(void *argument) {
  page *p = argument;
  printf("%s\n| Name | Types |\n|---|---|\n", INTRODUCTION);
  for (size_t i = 0; i < KILN_COUNT(GROUPS); i++)
    printf("| %s | %s |\n", GROUPS[i].name, name_types(p->arena, members(i), i + 1));

  size_t count = 0;
  while (kiln_importers[count]) count++;
  while (count--) print_format(p, &kiln_importers[count]); /* ONNX first */

  printf("\n## The engine\n\nEvery format is lowered to these.\n");
  print_table(&p->engine, TYPES_HEAD);
  return NULL;
}

int main(void) {
  page p = {0};
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &p.arena);
  p.cells.arena = p.arena;
  if (!status) status = kiln_arena_guard(p.arena, print_page, &p);
  const bool failed = status || p.failed;
  if (status) fprintf(stderr, "%s\n", kiln_status_message(status));
  kiln_status_free(status);
  kiln_arena_destroy(p.arena);
  return failed;
}
