/* What the page's forms start from: the inputs that `kiln explain` would make up. */
#include <string.h>

#include "base/sample_inputs.h"
#include "serve/datatype.h"
#include "tools/dashboard/dashboard.h"

/* Leaves `*out` alone if there is no such member. */
static kiln_status *read_text(const kiln_json *body, const char *key, const char **out) {
  const kiln_json *member = kiln_json_member(body, key);
  if (!member) return NULL;
  if (member->kind != KILN_JSON_STRING)
    return kiln_invalid("'%s' must be a string, not %s", key, kiln_json_kind_name(member->kind));
  *out = member->text.data;
  return NULL;
}

kiln_status *kiln_dashboard_find(const kiln_dashboard *dashboard, kiln_arena *arena,
                                 const kiln_json *body, const kiln_served **out) {
  const char *name = "", *version = NULL;
  KILN_TRY(read_text(body, "model", &name));
  KILN_TRY(read_text(body, "version", &version));
  return kiln_repository_find(dashboard->server->repository, arena, name, version, out);
}

static kiln_tensor_info as_clients_see(const kiln_port *port) {
  kiln_tensor_info info = {port->name, port->type, 1, {-1}, .optional = port->optional};
  if (port->shape.rank < 0) return info;
  info.rank = port->shape.rank;
  memcpy(info.shape, port->shape.dims, sizeof info.shape);
  if (port->tensor && !port->reshape)
    memcpy(info.dim_names, port->tensor->dim_names, sizeof info.dim_names);
  return info;
}

kiln_status *kiln_dashboard_inputs(const kiln_dashboard *dashboard, kiln_arena *arena,
                                   const kiln_json *body, kiln_json_writer *json) {
  const kiln_served *served;
  KILN_TRY(kiln_dashboard_find(dashboard, arena, body, &served));
  const kiln_ports ports = served->interface.inputs;
  kiln_tensor_info *infos = KILN_NEW(arena, kiln_tensor_info, ports.count);
  for (size_t i = 0; i < ports.count; i++) infos[i] = as_clients_see(&ports.items[i]);
  kiln_inputs inputs = {arena, &(kiln_signature){.inputs = infos, .input_count = ports.count}};
  KILN_TRY(kiln_inputs_add_default_shapes(&inputs));

  kiln_json_begin_object(json, NULL);
  kiln_json_bool(json, "sequences",
                 served->report->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING);
  kiln_json_begin_array(json, "inputs");
  for (const kiln_tensor *input = inputs.tensors; input < inputs.tensors + inputs.count; input++) {
    kiln_json_begin_object(json, NULL);
    kiln_json_string(json, "name", input->name);
    kiln_json_string(json, "datatype", kiln_datatype_name(input->type));
    kiln_json_string(json, "pattern",
                     kiln_pattern_label(&kiln_ports_find(ports, input->name)->shape).text);
    kiln_json_elements(json, "shape", KILN_INT64, input->shape, (size_t)input->rank);
    kiln_json_string(json, "element", kiln_typical_element(input));
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  kiln_json_end_object(json);
  return NULL;
}
