#include "serve/config/pipeline.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/suggestion.h"
#include "serve/datatype.h"
#include "serve/hint.h"

kiln_link_end kiln_link_end_of(const kiln_interface *interface, const kiln_port *port) {
  return (kiln_link_end){port->type, port->shape, interface->batched && !port->unbatched,
                         port->reshape == KILN_RESHAPE_IMPLIED};
}

/* Adds (1) or drops (-1) a size of one at either end of the shape, if it then fits. */
static bool fit_with(const kiln_pattern *to, int front, int back, int64_t *shape, int *rank) {
  const int fitted_rank = *rank + front + back;
  if (fitted_rank < 0 || fitted_rank != to->rank) return false;
  if (front < 0 || back < 0) {
    const int64_t dropped = shape[front < 0 ? 0 : *rank - 1];
    if (dropped != 1 && dropped != -1) return false;
  }
  int64_t fitted[KILN_MAX_RANK];
  for (int axis = 0; axis < fitted_rank; axis++)
    fitted[axis] = axis - front >= 0 && axis - front < *rank ? shape[axis - front] : 1;
  if (!kiln_pattern_admits(to, fitted, fitted_rank)) return false;
  memcpy(shape, fitted, (size_t)fitted_rank * sizeof *shape);
  *rank = fitted_rank;
  return true;
}

bool kiln_link_fit(const kiln_link_end *from, const kiln_link_end *to, int64_t *shape, int *rank) {
  return kiln_pattern_admits(&to->shape, shape, *rank) ||
         fit_with(&to->shape, 0, to->padded - from->padded, shape, rank) ||
         fit_with(&to->shape, to->batched - from->batched, 0, shape, rank);
}

/* Where a link comes from. */
typedef struct source {
  size_t link;
  kiln_link_end end;
  const char *who;       /* such as "step 2 (model 'x')" */
  const kiln_port *port; /* of that step's model */
} source;

typedef struct builder {
  const kiln_config *config;
  kiln_repository *repository;
  kiln_interface *interface;
  kiln_pipeline *pipeline;
  kiln_arena *scratch; /* holds the steps' models; it has no guard */
  Kiln__Ensemble__Step *const *blocks;
  const kiln_served **models;
  const char **step_names;
  kiln_map sources; /* by the link's name */
  kiln_map stateful;
} builder;

static const source *source_of(const builder *b, const char *name) {
  return kiln_map_get(&b->sources, name, strlen(name));
}

static size_t add_link(builder *b, const char *name, size_t maker, source made) {
  kiln_pipeline *p = b->pipeline;
  made.link = p->link_count;
  KILN_APPEND(b->config->arena, p->links, p->link_count, ((kiln_link){name, maker}));
  kiln_map_put(&b->sources, name, strlen(name),
               kiln_arena_copy(b->config->arena, &made, sizeof made));
  return made.link;
}

/* Users often swap a map's two sides, since both maps have the model's tensor as their key. */
static kiln_status *find_port(const builder *b, size_t step, bool is_input, const void *entry,
                              const char *key, const char *value, const kiln_port **out) {
  const kiln_interface *interface = &b->models[step]->interface;
  const kiln_ports ports = is_input ? interface->inputs : interface->outputs;
  const char *word = is_input ? "input" : "output";
  if ((*out = kiln_ports_find(ports, key))) return NULL;
  if (kiln_ports_find(ports, value))
    return kiln_config_error(b->config, entry,
                             "%s has no %s '%s'; the key is the model's tensor, so write: %s_map { "
                             "key: \"%s\" value: \"%s\" }",
                             b->step_names[step], word, key, word, value, key);
  return kiln_config_error(b->config, entry, "%s has no %s '%s'; %s", b->step_names[step], word,
                           key, kiln_ports_hint(ports, key).text);
}

static bool is_mapped(const kiln_step_port *ports, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(ports[i].name, name)) return true;
  return false;
}

static void add_stateful(builder *b, kiln_model_name model) {
  kiln_arena *arena = b->config->arena;
  char *key = kiln_arena_printf(arena, "%s/%s", model.name, model.version ? model.version : "");
  if (kiln_map_get(&b->stateful, key, strlen(key))) return;
  kiln_map_put(&b->stateful, key, strlen(key), key);
  model.name = kiln_arena_printf(arena, "%s", model.name);
  if (model.version) model.version = kiln_arena_printf(arena, "%s", model.version);
  KILN_APPEND(arena, b->pipeline->stateful, b->pipeline->stateful_count, model);
}

static kiln_status *find_model(builder *b, size_t index) {
  const kiln_config *config = b->config;
  const Kiln__Ensemble__Step *block = b->blocks[index];
  kiln_pipeline_step *step = &b->pipeline->steps[index];
  step->model.name = block->model_name;
  b->step_names[index] =
      kiln_arena_printf(config->arena, "step %zu (model '%s')", index + 1, step->model.name);
  if (block->model_version >= 0)
    step->model.version = kiln_arena_printf(config->arena, "%" PRId64, block->model_version);
  kiln_status *status = kiln_repository_find(b->repository, b->scratch, step->model.name,
                                             step->model.version, &b->models[index]);
  /* A step that states no version reads as version 0. */
  if (status && !block->model_version &&
      !kiln_proto_text_line(&config->text, &block->model_version)) {
    kiln_status_free(status);
    step->model.version = NULL;
    status =
        kiln_repository_find(b->repository, b->scratch, step->model.name, NULL, &b->models[index]);
  }
  if (status) {
    kiln_status *located = kiln_config_error(config, block, "%s: %s", b->step_names[index],
                                             kiln_status_message(status));
    kiln_status_free(status);
    return located;
  }

  const kiln_served *model = b->models[index];
  const bool has_sequences =
      model->report->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING;
  const size_t nested = model->pipeline ? model->pipeline->stateful_count : 0;
  step->keeps_state = has_sequences || nested;
  if (has_sequences) add_stateful(b, step->model);
  for (size_t i = 0; i < nested; i++) add_stateful(b, model->pipeline->stateful[i]);
  const int64_t limit = model->interface.batch_limit;
  if (!limit || limit >= b->interface->batch_limit) return NULL;
  return kiln_config_error(config, &config->written->max_batch_size,
                           "max_batch_size is %" PRId64 ", but %s takes at most %" PRId64
                           "; write: max_batch_size: %" PRId64,
                           b->interface->batch_limit, b->step_names[index], limit, limit);
}

static kiln_status *map_outputs(builder *b, size_t index) {
  const Kiln__Ensemble__Step *block = b->blocks[index];
  const kiln_interface *interface = &b->models[index]->interface;
  const char *who = b->step_names[index];
  kiln_pipeline_step *step = &b->pipeline->steps[index];
  if (!block->n_output_map)
    return kiln_config_error(b->config, block, "%s has no output_map; the model gives %s", who,
                             kiln_ports_label(interface->outputs).text);
  step->outputs = KILN_NEW(b->config->arena, kiln_step_port, block->n_output_map);
  for (size_t i = 0; i < block->n_output_map; i++) {
    const Kiln__Ensemble__Step__OutputMapEntry *entry = block->output_map[i];
    const kiln_port *port;
    KILN_TRY(find_port(b, index, false, entry, entry->key, entry->value, &port));
    if (is_mapped(step->outputs, i, entry->key))
      return kiln_config_error(b->config, entry, "%s maps output '%s' twice", who, entry->key);
    const source *other = source_of(b, entry->value);
    if (other)
      return kiln_config_error(b->config, entry, "tensor '%s' comes both from %s and from %s",
                               entry->value, other->who, who);
    const source made = {.end = kiln_link_end_of(interface, port), .who = who, .port = port};
    step->outputs[step->output_count++] =
        (kiln_step_port){entry->key, add_link(b, entry->value, index, made)};
  }
  return NULL;
}

/* Finds the link that `who` reads, and checks that its two ends agree. */
static kiln_status *connect(const builder *b, const void *part, const char *name, const char *who,
                            const kiln_link_end *to, const source **out) {
  const source *from = *out = source_of(b, name);
  if (!from) {
    kiln_suggestion near = {name};
    for (size_t i = 0; i < b->pipeline->link_count; i++)
      kiln_suggestion_offer(&near, b->pipeline->links[i].name);
    return kiln_config_error(
        b->config, part, "%s needs tensor '%s', which is no input, and which no step makes%s%s%s",
        who, name, near.best ? "; did you mean '" : "", near.best ? near.best : "",
        near.best ? "'?" : "");
  }
  kiln_pattern shape = from->end.shape;
  if (from->end.type == to->type &&
      (shape.rank < 0 || kiln_link_fit(&from->end, to, shape.dims, &shape.rank)))
    return NULL;
  return kiln_config_error(
      b->config, part, "tensor '%s' comes from %s as %s %s, but %s takes %s %s", name, from->who,
      kiln_datatype_name(from->end.type), kiln_pattern_label(&from->end.shape).text, who,
      kiln_datatype_name(to->type), kiln_pattern_label(&to->shape).text);
}

static kiln_status *map_inputs(builder *b, size_t index) {
  const Kiln__Ensemble__Step *block = b->blocks[index];
  const kiln_interface *interface = &b->models[index]->interface;
  const char *who = b->step_names[index];
  kiln_pipeline_step *step = &b->pipeline->steps[index];
  step->inputs = KILN_NEW(b->config->arena, kiln_step_port, block->n_input_map);
  for (size_t i = 0; i < block->n_input_map; i++) {
    const Kiln__Ensemble__Step__InputMapEntry *entry = block->input_map[i];
    const kiln_port *port;
    const source *from;
    KILN_TRY(find_port(b, index, true, entry, entry->key, entry->value, &port));
    if (is_mapped(step->inputs, i, entry->key))
      return kiln_config_error(b->config, entry, "%s maps input '%s' twice", who, entry->key);
    const kiln_link_end to = kiln_link_end_of(interface, port);
    KILN_TRY(connect(b, entry, entry->value, who, &to, &from));
    step->inputs[step->input_count++] = (kiln_step_port){entry->key, from->link};
    kiln_link *link = &b->pipeline->links[from->link];
    KILN_APPEND(b->config->arena, link->readers, link->reader_count, index);
  }
  for (size_t i = 0; i < interface->inputs.count; i++) {
    const kiln_port *port = &interface->inputs.items[i];
    if (!port->optional && !is_mapped(step->inputs, step->input_count, port->name))
      return kiln_config_error(
          b->config, block, "%s also needs input '%s'; add: input_map { key: \"%s\" value: ... }",
          who, port->name, port->name);
  }
  return NULL;
}

/* The first step that `step` reads from and that is still blocked. */
static size_t blocker(const kiln_pipeline *p, const size_t *blocked, size_t step) {
  const kiln_step_port *input = p->steps[step].inputs;
  for (;; input++) {
    const size_t maker = p->links[input->link].maker;
    if (maker != KILN_FROM_CLIENT && blocked[maker]) return maker;
  }
}

static kiln_status *describe_cycle(const builder *b, const size_t *blocked) {
  enum { MOST_NAMED = 8 };
  const kiln_pipeline *p = b->pipeline;
  size_t first = 0;
  while (!blocked[first]) first++;
  for (size_t i = 0; i < p->step_count; i++) first = blocker(p, blocked, first);
  const char *text = b->step_names[first];
  size_t step = first;
  for (int i = 0; i < MOST_NAMED && (!i || step != first); i++) {
    step = blocker(p, blocked, step);
    text = kiln_arena_printf(b->config->arena, "%s%s waits for %s", text, i ? ", which" : "",
                             b->step_names[step]);
  }
  return kiln_config_error(b->config, b->blocks[first], "the steps form a cycle: %s%s", text,
                           step == first ? "" : ", and so on");
}

static kiln_status *sort_steps(const builder *b) {
  kiln_pipeline *p = b->pipeline;
  size_t *blocked = KILN_NEW(b->config->arena, size_t, p->step_count), sorted = 0;
  p->order = KILN_NEW(b->config->arena, size_t, p->step_count);
  for (size_t i = 0; i < p->step_count; i++) {
    for (size_t j = 0; j < p->steps[i].input_count; j++)
      blocked[i] += p->links[p->steps[i].inputs[j].link].maker != KILN_FROM_CLIENT;
    if (!blocked[i]) p->order[sorted++] = i;
  }
  for (size_t i = 0; i < sorted; i++) {
    const kiln_pipeline_step *step = &p->steps[p->order[i]];
    for (size_t j = 0; j < step->output_count; j++) {
      const kiln_link *link = &p->links[step->outputs[j].link];
      for (size_t k = 0; k < link->reader_count; k++)
        if (!--blocked[link->readers[k]]) p->order[sorted++] = link->readers[k];
    }
  }
  return sorted == p->step_count ? NULL : describe_cycle(b, blocked);
}

/* A copy, since the step's model may be unloaded first. */
static void inherit_labels(kiln_arena *arena, const kiln_port *from, kiln_port *to) {
  kiln_string *labels = KILN_NEW(arena, kiln_string, from->label_count);
  for (size_t i = 0; i < from->label_count; i++)
    labels[i] = (kiln_string){kiln_arena_copy(arena, from->labels[i].data, from->labels[i].size),
                              from->labels[i].size};
  to->labels = labels;
  to->label_count = from->label_count;
}

static kiln_link_end *inner_ends(const builder *b, kiln_ports ports) {
  kiln_link_end *ends = KILN_NEW(b->config->arena, kiln_link_end, ports.count);
  for (size_t i = 0; i < ports.count; i++) {
    ends[i] = kiln_link_end_of(b->interface, &ports.items[i]);
    ends[i].shape = ports.items[i].inner;
    ends[i].padded = false;
  }
  return ends;
}

static kiln_status *build(void *argument) {
  builder *b = argument;
  const kiln_config *config = b->config;
  const kiln_ports inputs = b->interface->inputs, outputs = b->interface->outputs;
  kiln_pipeline *p = b->pipeline;
  b->models = KILN_NEW(config->arena, const kiln_served *, p->step_count);
  b->step_names = KILN_NEW(config->arena, const char *, p->step_count);
  p->steps = KILN_NEW(config->arena, kiln_pipeline_step, p->step_count);
  p->inputs = inner_ends(b, inputs);
  p->outputs = inner_ends(b, outputs);
  p->output_links = KILN_NEW(config->arena, size_t, outputs.count);

  for (size_t i = 0; i < inputs.count; i++)
    add_link(b, inputs.items[i].name, KILN_FROM_CLIENT,
             (source){.end = p->inputs[i], .who = "the ensemble's input"});
  for (size_t i = 0; i < p->step_count; i++) {
    KILN_TRY(find_model(b, i));
    KILN_TRY(map_outputs(b, i));
  }
  for (size_t i = 0; i < p->step_count; i++) KILN_TRY(map_inputs(b, i));
  KILN_TRY(sort_steps(b));
  for (size_t i = 0; i < outputs.count; i++) {
    const source *from;
    KILN_TRY(connect(b, config->written->output[i], outputs.items[i].name, "the ensemble's output",
                     &p->outputs[i], &from));
    if (!from->port)
      return kiln_config_error(config, config->written->output[i],
                               "no step makes output '%s', which has the name of an input",
                               outputs.items[i].name);
    p->output_links[i] = from->link;
    inherit_labels(config->arena, from->port, &outputs.items[i]);
  }
  for (size_t i = 0; i < inputs.count; i++)
    if (!p->links[i].reader_count)
      kiln_log(config->log, KILN_LOG_WARNING, "model '%s': no step reads input '%s'", config->name,
               p->links[i].name);
  return NULL;
}

kiln_status *kiln_pipeline_build(const kiln_config *config, kiln_repository *repository,
                                 kiln_interface *interface, kiln_pipeline *out) {
  const Kiln__Ensemble *written = config->written->ensemble_scheduling;
  *out = (kiln_pipeline){.step_count = written->n_step};
  builder b = {config,
               repository,
               interface,
               out,
               .blocks = written->step,
               .sources = {config->arena},
               .stateful = {config->arena}};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &b.scratch));
  kiln_status *status = kiln_arena_guard(config->arena, build, &b);
  kiln_arena_destroy(b.scratch);
  return status;
}
