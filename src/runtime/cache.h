/* How the runtime uses the weight cache, which needs libraries and so lives above it, in cache/.
 * Nothing here fails: whatever goes wrong, the model is imported and packed as if there were none.
 */
#ifndef KILN_RUNTIME_CACHE_H
#define KILN_RUNTIME_CACHE_H

#include "runtime/context.h"
#include "runtime/importer.h"

/* All that tells the packed forms of one constant apart. It has no padding. */
typedef struct kiln_form_kind {
  int64_t type, rank, shape[KILN_MAX_RANK];
  uint64_t bytes;
  uint64_t variant[4];
  char format[48];
} kiln_form_kind;

typedef struct kiln_shelved {
  const void *data; /* NULL if there is none */
  bool on_small_pages;
} kiln_shelved;

/* The packed forms that the cache has for one graph. Thread-safe. */
typedef struct kiln_shelf kiln_shelf;
struct kiln_shelf {
  /* A checked form of the constant whose data this is, valid until `close`. */
  kiln_shelved (*find)(kiln_shelf *shelf, const void *constant, const kiln_form_kind *kind);
  /* Has a new form written in the background. Borrows it until `close`. */
  void (*offer)(kiln_shelf *shelf, const void *constant, const kiln_form_kind *kind,
                const void *form);
  /* If these bytes are the cache's, they leave memory until they are next read. */
  void (*set_aside)(kiln_shelf *shelf, const void *data, size_t bytes);
  /* Waits for what is still to be written. */
  void (*close)(kiln_shelf *shelf);
};

/* One model's place in the cache, for the length of its load and for one thread. The functions
 * accept NULL, which stands for a cache that is off. */
typedef struct kiln_cache_entry kiln_cache_entry;

/* `import` has its path or data. The entry listens to what it reads and logs. */
kiln_cache_entry *kiln_cache_open(const kiln_context *context, kiln_import *import);
/* On a hit, gives the import its format and its graphs, as they were after the passes. */
bool kiln_cache_fetch(kiln_cache_entry *entry, kiln_import *import);
/* Saves the graphs, and exchanges them for equal ones whose constants lie in the cache's file. */
void kiln_cache_store(kiln_cache_entry *entry, kiln_import *import);
/* A short answer to a question about the model; empty if none was kept. */
kiln_label kiln_cache_recall(kiln_cache_entry *entry, const char *question);
void kiln_cache_remember(kiln_cache_entry *entry, const char *question, const char *answer);
/* Gives the model, unless it is NULL, its shelves and the outcome. */
void kiln_cache_close(kiln_cache_entry *entry, kiln_model *model);

#endif
