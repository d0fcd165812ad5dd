/* Every operator that a TensorFlow file may use. */
#include "import/tensorflow/import.h"

/* clang-format off */
#define FAMILIES(X) \
  X(call) \
  X(convolution) \
  X(frame) \
  X(image) \
  X(indexing) \
  X(math) \
  X(product) \
  X(resize) \
  X(sequence) \
  X(shape) \
  X(example) \
  X(ragged) \
  X(segment) \
  X(sparse) \
  X(string) \
  X(table) \
  X(variable)
/* clang-format on */

#define DECLARE(id) extern const kiln_tf_operator kiln_tf_##id##_operators[];
FAMILIES(DECLARE)
#define TABLE(id) kiln_tf_##id##_operators,
static const kiln_tf_operator *const TABLES[] = {FAMILIES(TABLE)};

void kiln_tf_index_operators(kiln_map *by_name) {
  for (size_t i = 0; i < KILN_COUNT(TABLES); i++)
    for (const kiln_tf_operator *entry = TABLES[i]; entry->name; entry++)
      kiln_name_put(by_name, entry->name, (void *)entry);
}

void kiln_tf_list_operators(kiln_operator_visitor *visit, void *context) {
  for (size_t i = 0; i < KILN_COUNT(TABLES); i++)
    for (const kiln_tf_operator *entry = TABLES[i]; entry->name; entry++)
      visit(context, entry->name, entry->runs_as);
}
