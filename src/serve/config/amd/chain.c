/* A chain of AMD's as an ensemble. An input reads the earlier output that has its id. The chain's
 * own inputs are those that have none to read, and its outputs those that no input reads. */
#include <string.h>

#include "serve/config/amd/amd.h"

typedef struct linker {
  kiln_arena *arena;
  Kiln__ModelConfig *ensemble;
  kiln_map made, read; /* by id */
} linker;

static bool has(const kiln_map *ids, const char *id) {
  return *id && kiln_map_get(ids, id, strlen(id));
}

/* Kept apart from the names that clients use. */
static char *inner_name(const linker *l, const char *id) {
  return kiln_arena_printf(l->arena, "id:%s", id);
}

static bool takes(const Kiln__ModelConfig *ensemble, const char *name) {
  for (size_t i = 0; i < ensemble->n_input; i++)
    if (!strcmp(ensemble->input[i]->name, name)) return true;
  return false;
}

static kiln_status *link_inputs(linker *l, const Amd__Model *stage, const Kiln__ModelConfig *config,
                                Kiln__Ensemble__Step *step) {
  for (size_t i = 0; i < stage->n_inputs; i++) {
    const Amd__Tensor *input = stage->inputs[i];
    Kiln__Ensemble__Step__InputMapEntry *entry =
        kiln_proto_new(l->arena, &kiln__ensemble__step__input_map_entry__descriptor);
    entry->key = entry->value = input->name;
    if (has(&l->made, input->id))
      entry->value = inner_name(l, input->id);
    else if (*input->id && l->ensemble->ensemble_scheduling->n_step)
      return kiln_invalid(
          "input '%.200s' has the id \"%.200s\", which no output of an earlier model has",
          input->name, input->id);
    else if (!takes(l->ensemble, input->name))
      KILN_APPEND(l->arena, l->ensemble->input, l->ensemble->n_input, config->input[i]);
    KILN_APPEND(l->arena, step->input_map, step->n_input_map, entry);
  }
  return NULL;
}

static kiln_status *link_outputs(linker *l, const Amd__Model *stage,
                                 const Kiln__ModelConfig *config, bool is_last,
                                 Kiln__Ensemble__Step *step) {
  for (size_t i = 0; i < stage->n_outputs; i++) {
    const Amd__Tensor *output = stage->outputs[i];
    if (has(&l->made, output->id))
      return kiln_invalid("two outputs have the id \"%.200s\"", output->id);
    Kiln__Ensemble__Step__OutputMapEntry *entry =
        kiln_proto_new(l->arena, &kiln__ensemble__step__output_map_entry__descriptor);
    entry->key = output->name;
    entry->value = inner_name(l, output->id);
    if (is_last || !has(&l->read, output->id)) {
      /* An ensemble's tensors share one set of names. */
      entry->value = config->output[i]->name =
          takes(l->ensemble, output->name) ? kiln_arena_printf(l->arena, "%s_out", output->name)
                                           : output->name;
      KILN_APPEND(l->arena, l->ensemble->output, l->ensemble->n_output, config->output[i]);
    }
    kiln_map_put(&l->made, output->id, strlen(output->id), entry);
    KILN_APPEND(l->arena, step->output_map, step->n_output_map, entry);
  }
  return NULL;
}

kiln_status *kiln_amd_link(kiln_arena *arena, const Amd__Model *chain,
                           Kiln__ModelConfig *const *stages, Kiln__ModelConfig **out) {
  linker l = {arena, kiln_proto_new(arena, &kiln__model_config__descriptor), {arena}, {arena}};
  Kiln__Ensemble *steps = kiln_proto_new(arena, &kiln__ensemble__descriptor);
  l.ensemble->platform = "ensemble";
  l.ensemble->max_batch_size = 1;
  l.ensemble->version_policy = stages[0]->version_policy;
  l.ensemble->scheduler_case = KILN__MODEL_CONFIG__SCHEDULER_ENSEMBLE_SCHEDULING;
  l.ensemble->ensemble_scheduling = steps;
  for (size_t s = 1; s < chain->n_models; s++)
    for (size_t i = 0; i < chain->models[s]->n_inputs; i++) {
      char *id = chain->models[s]->inputs[i]->id;
      kiln_map_put(&l.read, id, strlen(id), id);
    }
  for (size_t s = 0; s < chain->n_models; s++) {
    const Amd__Model *stage = chain->models[s];
    Kiln__Ensemble__Step *step = kiln_proto_new(arena, &kiln__ensemble__step__descriptor);
    step->model_name = stages[s]->name;
    kiln_status *status = link_inputs(&l, stage, stages[s], step);
    if (!status) status = link_outputs(&l, stage, stages[s], s + 1 == chain->n_models, step);
    KILN_TRY_IN(status, "model %zu ('%.200s')", s + 1, stage->name);
    KILN_APPEND(arena, steps->step, steps->n_step, step);
  }
  *out = l.ensemble;
  return NULL;
}
