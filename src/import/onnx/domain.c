/* Which operators each of ONNX's domains has. */
#include "graph/label.h"
#include "import/onnx/microsoft/microsoft.h"
#include "import/onnx/ml/tables.h"
#include "import/onnx/node.h"

/* What others add to the standard. A domain has any number of rows. */
static const struct {
  const char *domain;
  const kiln_composite *table;
} VENDORS[] = {
    {"ai.onnx.ml", kiln_onnx_feature_lowerings},
    {"ai.onnx.ml", kiln_onnx_linear_lowerings},
    {"ai.onnx.ml", kiln_onnx_tree_lowerings},
    {"com.microsoft", kiln_onnx_microsoft_feature_lowerings},
    {"com.microsoft", kiln_onnx_microsoft_text_lowerings},
    {"com.microsoft", kiln_microsoft_attention},
    {"com.microsoft", kiln_microsoft_decoding},
    {"com.microsoft", kiln_microsoft_fused},
    {"com.microsoft", kiln_microsoft_normalization},
    {"com.microsoft", kiln_microsoft_quantized},
    {"com.microsoft", kiln_microsoft_weights},
    {"", kiln_microsoft_in_standard},
    {NULL},
};

static const kiln_composite *const STANDARD[] = {
    kiln_onnx_basic_lowerings, kiln_onnx_random_lowerings, kiln_onnx_control_lowerings,
    kiln_onnx_loop_lowerings,  kiln_onnx_text_lowerings,   NULL,
};

const kiln_composite *kiln_onnx_find_lowering(const char *domain, const char *type) {
  const kiln_composite *found = NULL;
  if (kiln_onnx_standard(domain)) {
    domain = "";
    found = kiln_composite_find(STANDARD, kiln_onnx_current_name(type));
  }
  for (size_t i = 0; !found && VENDORS[i].domain; i++)
    if (kiln_is(VENDORS[i].domain, domain))
      found = kiln_composite_find((const kiln_composite *const[]){VENDORS[i].table, NULL}, type);
  return found;
}

bool kiln_onnx_knows(const char *domain, const char *type) {
  if (kiln_onnx_find_lowering(domain, type)) return true;
  if (!kiln_onnx_standard(domain)) return false;
  type = kiln_onnx_current_name(type);
  const kiln_composite *composite = kiln_composite_find(kiln_composites, type);
  return composite ? !(composite->signature.flags & KILN_OP_INTERNAL) : kiln_op_find(type) != NULL;
}

static void list_table(const char *domain, const kiln_composite *entry,
                       kiln_operator_visitor *visit, void *context) {
  for (; entry->lower; entry++) {
    kiln_label name = {""};
    kiln_label_printf(&name, "%s%s%s", domain, *domain ? "." : "", entry->signature.name);
    if (!(entry->signature.flags & KILN_OP_INTERNAL)) visit(context, name.text, entry->runs_as);
  }
}

void kiln_onnx_list_operators(kiln_operator_visitor *visit, void *context) {
  for (size_t i = 0; STANDARD[i]; i++) list_table("", STANDARD[i], visit, context);
  for (size_t i = 0; kiln_composites[i]; i++) list_table("", kiln_composites[i], visit, context);
  for (const kiln_op *const *op = kiln_ops; *op; op++)
    if (!((*op)->flags & KILN_OP_INTERNAL)) visit(context, (*op)->name, (*op)->name);
  for (size_t i = 0; VENDORS[i].domain; i++)
    list_table(VENDORS[i].domain, VENDORS[i].table, visit, context);
}
