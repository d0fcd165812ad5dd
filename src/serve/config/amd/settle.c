/* What a translated config learns from the version at hand. Each version parses a copy of its own,
 * which is changed in place here, before anything else has read these parts. */
#include <string.h>

#include "serve/config/amd/amd.h"
#include "serve/config/interface.h"

/* One tensor of the config. */
typedef struct item {
  const char *word, *name;
  const int64_t *dims;
  int rank;
  Kiln__Reshape **reshape;
  const kiln_tensor_info *tensor; /* the model's, or NULL */
  bool under_batch;               /* the model's first axis counts such items */
} item;

static const kiln_tensor_info *find_tensor(const kiln_tensor_info *tensors, size_t count,
                                           const char *name, size_t position, size_t listed) {
  for (size_t i = 0; i < count; i++)
    if (kiln_tensor_answers_to(&tensors[i], name)) return &tensors[i];
  return listed == count ? &tensors[position] : NULL;
}

static kiln_pattern past_batch(const kiln_tensor_info *tensor) {
  kiln_pattern rest = {tensor->rank - 1};
  memcpy(rest.dims, tensor->shape + 1, (size_t)rest.rank * sizeof *rest.dims);
  return rest;
}

static void reshape_to(kiln_arena *arena, const item *it, const kiln_pattern *shape) {
  Kiln__Reshape *reshape = *it->reshape = kiln_proto_new(arena, &kiln__reshape__descriptor);
  reshape->n_shape = (size_t)shape->rank;
  reshape->shape = kiln_arena_copy(arena, shape->dims, reshape->n_shape * sizeof *shape->dims);
}

/* AMD's server goes by the count of elements, so [1000] also stands for [-1,1,1,1000]. */
static kiln_status *fit(const kiln_config *config, item *it) {
  const kiln_tensor_info *tensor = it->tensor;
  it->under_batch = true;
  if (!tensor || tensor->rank < 0) return NULL;
  const kiln_pattern whole = kiln_port_of(tensor).shape;
  if (tensor->rank && (tensor->shape[0] < 0 || tensor->shape[0] == 1)) {
    const kiln_pattern rest = past_batch(tensor);
    if (kiln_pattern_admits(&rest, it->dims, it->rank)) return NULL;
    if (!kiln_pattern_admits(&whole, it->dims, it->rank) &&
        kiln_same_element_count(rest.dims, rest.rank, it->dims, it->rank)) {
      reshape_to(config->arena, it, &rest);
      return NULL;
    }
  }
  it->under_batch = false;
  if (kiln_pattern_admits(&whole, it->dims, it->rank)) return NULL;
  return kiln_config_error(config, NULL,
                           "%s '%s' has shape %s here, but %s in the model; a shape here leaves "
                           "out the batch dimension",
                           it->word, it->name, kiln_dims_label(it->dims, it->rank).text,
                           kiln_pattern_label(&whole).text);
}

/* For a tensor with a batch dimension in a model that cannot be batched as a whole. */
static void hide_batch(kiln_arena *arena, const item *it) {
  const Kiln__Reshape *inner = *it->reshape;
  const size_t rank = inner ? inner->n_shape : (size_t)it->rank;
  if (rank >= KILN_MAX_RANK) return;
  kiln_pattern shape = {(int)rank + 1, {1}};
  for (size_t i = 0; i < rank; i++) shape.dims[i + 1] = inner ? inner->shape[i] : it->dims[i];
  reshape_to(arena, it, &shape);
}

#define ITEM(word, m, tensor) \
  (item) { word, (m)->name, (m)->dims, (int)(m)->n_dims, &(m)->reshape, tensor }

kiln_status *kiln_amd_fit_shapes(kiln_config *config, const kiln_signature *s) {
  Kiln__ModelConfig *written = config->text.message;
  const size_t inputs = written->n_input, count = inputs + written->n_output;
  item *items = KILN_NEW(config->arena, item, count);
  for (size_t i = 0; i < inputs; i++)
    items[i] = ITEM("input", written->input[i],
                    find_tensor(s->inputs, s->input_count, written->input[i]->name, i, inputs));
  for (size_t i = 0; i < written->n_output; i++)
    items[inputs + i] = ITEM(
        "output", written->output[i],
        find_tensor(s->outputs, s->output_count, written->output[i]->name, i, written->n_output));
  for (item *it = items; it < items + count; it++) {
    KILN_TRY(fit(config, it));
    if (!it->under_batch)
      written->max_batch_size = 0;
    else if (it->tensor && it->tensor->rank > 0 && it->tensor->shape[0] == 1)
      written->max_batch_size = KILN_MIN(written->max_batch_size, 1);
  }
  for (item *it = items; !written->max_batch_size && it < items + count; it++)
    if (it->under_batch) hide_batch(config->arena, it);
  return NULL;
}

void kiln_amd_pin_stages(const kiln_config *config, int64_t version) {
  const Kiln__Ensemble *ensemble = kiln_config_ensemble(config->written);
  for (size_t i = 0; i < ensemble->n_step; i++) ensemble->step[i]->model_version = version;
}
