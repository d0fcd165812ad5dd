/* Resources, and variables among them. A variable is read from the bundle when it is first used. */
#include "import/lower/beside.h"
#include "import/tensorflow/bundle.h"
#include "import/tensorflow/import.h"

#define VARIABLE "variable"
#define GAP "gap"

typedef struct resource {
  kiln_tf_resource shared;
  const char *gap; /* see kiln_tf_meet_gap */
} resource;

/* A variable's state. Assigning one variable to another shares it. */
typedef struct contents {
  kiln_value *constant; /* NULL while it is only in the bundle */
  const char *key, *slice;
} contents;

static resource *new_resource(kiln_tf_import *import, const char *kind, const char *name) {
  resource *made = KILN_NEW(import->base->scratch, resource, 1);
  made->shared =
      (kiln_tf_resource){{.name = name, .fact.shape.rank = KILN_UNKNOWN_RANK}, kind, name};
  kiln_remember(&import->handles, made, made);
  return made;
}

kiln_tf_resource *kiln_tf_as_resource(const kiln_tf_import *import, const kiln_value *value) {
  return kiln_recall(&import->handles, value);
}

kiln_value *kiln_tf_gap(kiln_tf_import *import, const char *type) {
  resource *made = new_resource(import, GAP, type);
  made->gap = type;
  return &made->shared.handle;
}

const char *kiln_tf_meet_gap(kiln_tf_import *import, const kiln_value *value) {
  const resource *found = kiln_recall(&import->handles, value);
  if (!found || !found->gap) return NULL;
  /* One that spoiled a resource was counted for another graph. */
  if (!import->missing.count) kiln_missing_add(&import->missing, "TensorFlow", found->gap);
  return found->gap;
}

void kiln_tf_spoil(const kiln_tf_import *import, const kiln_value *value, const char *type) {
  resource *found = kiln_recall(&import->handles, value);
  if (found) found->gap = type;
}

kiln_tf_resource *kiln_tf_resource_open(kiln_lowering *op, const char *kind) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  const char *name = kiln_tf_string(op, "shared_name", "");
  if (!*name) name = op->node.name;
  const char *key = kiln_arena_printf(op->import->scratch, "%s\n%s\n%s", kind,
                                      kiln_tf_string(op, "container", ""), name);
  resource *found = kiln_name_get(&import->resources, key);
  if (!found) kiln_name_put(&import->resources, key, found = new_resource(import, kind, name));
  return &found->shared;
}

kiln_tf_resource *kiln_tf_resource_of(kiln_lowering *op, kiln_value *value, const char *kind) {
  kiln_tf_resource *found = kiln_tf_as_resource(kiln_tf_import_of(op), value);
  if (found && kiln_is(found->kind, kind)) return found;
  kiln_failed(op, kiln_invalid("'%s' is a %s; expected a %s that is known when the model loads",
                               value->name, found ? found->kind : "tensor", kind));
  return NULL;
}

/* Many tables may share one vocabulary, but each costs memory, so their number is bounded. */
static kiln_status *read_asset(kiln_tf_import *import, const char *name, kiln_buffer **out) {
  enum { FREE_READINGS = 64 };
  struct {
    kiln_buffer *buffer;
    size_t readings;
  } *asset = kiln_name_get(&import->assets, name);
  if (!asset)
    kiln_name_put(&import->assets, name,
                  asset = kiln_arena_alloc(import->assets.arena, 1, sizeof *asset));
  if (!asset->buffer)
    KILN_TRY(kiln_read_beside(import->base, name, 0, KILN_TO_END, &asset->buffer));
  *out = asset->buffer;
  return ++asset->readings > FREE_READINGS ? kiln_import_spend(import->base, kiln_buffer_size(*out))
                                           : NULL;
}

kiln_buffer *kiln_tf_read_asset(kiln_lowering *op, kiln_value *path) {
  const kiln_fact *fact = &kiln_tf_constant(op, path, "the file's name")->fact;
  if (fact->type != KILN_STRING || fact->shape.rank != 0)
    kiln_failed(op, kiln_invalid("expected one string as the file's name"));
  if (op->status) return NULL;
  /* A path is that of the machine that saved the model, so only its last part counts. */
  const kiln_string *text = fact->data;
  size_t start = text->size;
  while (start > 0 && text->data[start - 1] != '/' && text->data[start - 1] != '\\') start--;
  const char *name = kiln_arena_printf(op->import->scratch, "assets/%.*s",
                                       (int)(text->size - start), text->data + start);
  kiln_buffer *buffer = NULL;
  return kiln_failed(op, read_asset(kiln_tf_import_of(op), name, &buffer)) ? NULL : buffer;
}

/* ---- Variables ---- */

static kiln_status *load(const kiln_tf_import *import, const kiln_tf_resource *variable) {
  contents *state = variable->state;
  if (!state && !import->bundle)
    return kiln_invalid(
        "variable '%s' has no value, so the graph is not frozen: load the SavedModel, or freeze "
        "it with tf.compat.v1.graph_util.convert_variables_to_constants",
        variable->name);
  if (!state)
    return kiln_invalid("variable '%s' is neither restored nor initialised", variable->name);
  if (!state->constant)
    KILN_TRY_IN(kiln_tf_bundle_read(import->bundle, state->key, state->slice, &state->constant),
                "variable '%s'", variable->name);
  return NULL;
}

kiln_value *kiln_tf_read(kiln_lowering *op, kiln_value *value) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  if (!kiln_tf_as_resource(import, value)) return value;
  const kiln_tf_resource *variable = kiln_tf_resource_of(op, value, VARIABLE);
  if (!variable || op->status || kiln_failed(op, load(import, variable))) return &op->placeholder;
  return kiln_tf_adopt(op, ((const contents *)variable->state)->constant);
}

static void lower_variable(kiln_lowering *op) {
  op->node.outputs[0] = &kiln_tf_resource_open(op, VARIABLE)->handle;
}

static void lower_read(kiln_lowering *op) { op->node.outputs[0] = op->node.inputs[0]; }

static void lower_is_initialised(kiln_lowering *op) {
  const kiln_tf_resource *variable = kiln_tf_resource_of(op, op->node.inputs[0], VARIABLE);
  op->node.outputs[0] = kiln_graph_add_scalar(op->graph, KILN_BOOL, variable && variable->state);
}

static void lower_assign(kiln_lowering *op) {
  kiln_tf_resource *target = kiln_tf_resource_of(op, op->node.inputs[0], VARIABLE);
  kiln_value *value = op->node.inputs[1];
  if (!target) return;
  if (kiln_tf_as_resource(kiln_tf_import_of(op), value)) {
    const kiln_tf_resource *source = kiln_tf_resource_of(op, value, VARIABLE);
    target->state = source ? source->state : NULL;
  } else {
    const contents state = {kiln_tf_constant(op, value, "the value")};
    target->state = op->status ? NULL : kiln_arena_copy(op->import->scratch, &state, sizeof state);
  }
  if (op->node.output_count) op->node.outputs[0] = &target->handle;
}

static const char *string_at(kiln_lowering *op, const kiln_value *list, int index) {
  const kiln_string item = ((const kiln_string *)list->fact.data)[index];
  kiln_failed(op, kiln_import_spend(op->import, item.size / 256));
  return kiln_tf_text(op, (ProtobufCBinaryData){item.size, (uint8_t *)item.data});
}

static const kiln_value *string_per_output(kiln_lowering *op, int input, const char *role) {
  const kiln_value *list = kiln_tf_constant(op, op->node.inputs[input], role);
  if (op->status) return list;
  const kiln_view view = kiln_view_of(&list->fact);
  if (view.type != KILN_STRING || kiln_view_count(&view) != (size_t)op->node.output_count)
    kiln_failed(op, kiln_invalid("%s must be %d strings", role, op->node.output_count));
  return list;
}

/* Each tensor is a variable of its own, so that those which nothing uses are never read. */
static void lower_restore(kiln_lowering *op) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  const kiln_value *keys = string_per_output(op, 1, "'tensor_names'");
  const kiln_value *slices = string_per_output(op, 2, "'shape_and_slices'");
  if (!import->bundle || !import->initialising)
    kiln_failed(op, kiln_unsupported("only a SavedModel's own variables can be restored"));
  for (int i = 0; !op->status && i < op->node.output_count; i++) {
    const contents state = {NULL, string_at(op, keys, i), string_at(op, slices, i)};
    kiln_tf_resource *tensor = &new_resource(import, VARIABLE, state.key)->shared;
    tensor->state = kiln_arena_copy(op->import->scratch, &state, sizeof state);
    op->node.outputs[i] = &tensor->handle;
  }
}

enum { ASSIGNS = KILN_TF_TAKES_RESOURCES | KILN_TF_WRITES };

const kiln_tf_operator kiln_tf_variable_operators[] = {
    {"Assign", 2, 2, lower_assign, "", "use_locking validate_shape", .flags = ASSIGNS},
    {"AssignVariableOp", 2, 2, lower_assign, "", "validate_shape",
     .flags = ASSIGNS | KILN_TF_NO_OUTPUTS},
    {"IsVariableInitialized", 1, 1, lower_is_initialised, "", .flags = KILN_TF_TAKES_RESOURCES},
    {"ReadVariableOp", 1, 1, lower_read, ""},
    {"RestoreV2", 3, 3, lower_restore, "", .outputs = "tensors*dtypes"},
    {"VarHandleOp", 0, 0, lower_variable, "",
     "allowed_devices container debug_name shape shared_name"},
    {"VarIsInitializedOp", 1, 1, lower_is_initialised, "", .flags = KILN_TF_TAKES_RESOURCES},
    {"Variable", 0, 0, lower_variable, "", "container shape shared_name"},
    {"VariableV2", 0, 0, lower_variable, "", "container shape shared_name"},
    {0},
};
