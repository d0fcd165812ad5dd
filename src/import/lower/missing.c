#include "import/lower/missing.h"

#include <stdlib.h>

#include "base/text.h"
#include "import/lower/names.h"

typedef struct kiln_missing_operator {
  const char *domain, *type;
  size_t count;
} missing_operator;

void kiln_missing_add(kiln_missing *missing, const char *domain, const char *type) {
  kiln_arena *arena = missing->by_name.arena;
  const char *key = kiln_arena_printf(arena, "%s\n%s", domain, type);
  missing_operator *entry = kiln_name_get(&missing->by_name, key);
  if (!entry) {
    entry = kiln_arena_copy(arena, &(missing_operator){domain, type}, sizeof *entry);
    kiln_name_put(&missing->by_name, key, entry);
    KILN_APPEND(arena, missing->operators, missing->count, entry);
  }
  entry->count++;
}

static int compare_missing(const void *a, const void *b) {
  const missing_operator *x = *(missing_operator *const *)a, *y = *(missing_operator *const *)b;
  const int order = strcmp(x->domain, y->domain);
  return order ? order : strcmp(x->type, y->type);
}

kiln_status *kiln_missing_report(kiln_missing *missing) {
  if (!missing->count) return NULL;
  qsort(missing->operators, missing->count, sizeof *missing->operators, compare_missing);
  kiln_text list = {0};
  for (size_t i = 0; i < missing->count; i++) {
    const missing_operator *entry = missing->operators[i];
    kiln_text_printf(&list, "%s%s (%s, %zu node%s)", i ? ", " : "", entry->type, entry->domain,
                     entry->count, entry->count == 1 ? "" : "s");
  }
  kiln_status *status =
      list.failed ? kiln_out_of_memory()
                  : kiln_unsupported("the model uses %zu operator%s that Kiln does not support: %s",
                                     missing->count, missing->count == 1 ? "" : "s",
                                     kiln_text_string(&list));
  kiln_text_free(&list);
  return status;
}
