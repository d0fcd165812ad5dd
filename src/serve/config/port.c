/* Queries on ports and their shapes. */
#include <stdio.h>
#include <string.h>

#include "serve/config/interface.h"

kiln_port kiln_port_of(const kiln_tensor_info *tensor) {
  kiln_port port = {
      tensor->name, tensor->type, tensor, {tensor->rank}, .optional = tensor->optional};
  memcpy(port.shape.dims, tensor->shape, sizeof tensor->shape);
  port.inner = port.shape;
  return port;
}

bool kiln_tensor_answers_to(const kiln_tensor_info *tensor, const char *name) {
  for (size_t i = 0; i < tensor->alias_count; i++)
    if (!strcmp(tensor->aliases[i], name)) return true;
  return !strcmp(tensor->name, name);
}

const kiln_port *kiln_ports_find(kiln_ports ports, const char *name) {
  for (size_t i = 0; i < ports.count; i++)
    if (!strcmp(ports.items[i].name, name)) return &ports.items[i];
  /* A config may have given the port one of its aliases for a name. */
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++)
    if (port->tensor && port->tensor->alias_count && kiln_tensor_answers_to(port->tensor, name))
      return port;
  return NULL;
}

kiln_label kiln_ports_label(kiln_ports ports) {
  kiln_label label = {"none"};
  size_t size = 0;
  for (size_t i = 0; i < ports.count && size < sizeof label.text; i++)
    size += (size_t)snprintf(label.text + size, sizeof label.text - size, "%s'%s'", i ? ", " : "",
                             ports.items[i].name);
  if (size >= sizeof label.text)
    memcpy(label.text + sizeof label.text - sizeof "...", "...", sizeof "...");
  return label;
}

bool kiln_pattern_admits(const kiln_pattern *pattern, const int64_t *dims, int rank) {
  if (pattern->rank < 0) return true;
  if (pattern->rank != rank) return false;
  for (int i = 0; i < rank; i++)
    if (pattern->dims[i] >= 0 && dims[i] >= 0 && pattern->dims[i] != dims[i]) return false;
  return true;
}

static bool count_elements(const int64_t *dims, int rank, size_t *count) {
  *count = 1;
  for (int i = 0; i < rank; i++)
    if (dims[i] < 0 || !kiln_size_mul(*count, (size_t)dims[i], count)) return false;
  return rank >= 0;
}

bool kiln_same_element_count(const int64_t *a, int a_rank, const int64_t *b, int b_rank) {
  size_t in_a, in_b;
  return count_elements(a, a_rank, &in_a) && count_elements(b, b_rank, &in_b) && in_a == in_b;
}

void kiln_pattern_reshape(kiln_tensor *tensor, const kiln_pattern *from, const kiln_pattern *to) {
  kiln_pattern result = *to;
  for (int i = 0, source = 0; i < to->rank; i++) {
    if (to->dims[i] >= 0) continue;
    while (from->dims[source] >= 0) source++;
    result.dims[i] = tensor->shape[source++];
  }
  tensor->rank = result.rank;
  memcpy(tensor->shape, result.dims, sizeof result.dims);
}

kiln_label kiln_pattern_label(const kiln_pattern *pattern) {
  return pattern->rank < 0 ? (kiln_label){"[...]"} : kiln_dims_label(pattern->dims, pattern->rank);
}
