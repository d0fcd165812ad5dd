/* From a config of AMD's to one of Triton's. */
#include <ctype.h>
#include <string.h>

#include "formats/plain_text.h"
#include "serve/config/amd/amd.h"
#include "serve/config/backend.h"
#include "serve/datatype.h"

/* For Triton's clients: AMD's send one item at a time. */
enum { LARGEST_BATCH = 256 };

static const struct {
  const char *name;
  const char *platform; /* Triton's; or NULL, and then the suffix of its files */
  const char *suffix;
} platforms[] = {
    {"tensorflow_graphdef", "tensorflow_graphdef"},
    {"pytorch_torchscript", "pytorch_libtorch"},
    {"onnx_onnxv1", "onnxruntime_onnx"},
    {"vitis_xmodel", NULL, ".xmodel"},
    {"migraphx_mxr", NULL, ".mxr"},
    {"amdinfer_cpp", NULL, ".so"},
    {"rocal_cpp", NULL, ".so"},
};

static kiln_status *choose_platform(const char *name, char **out) {
  for (size_t i = 0; i < KILN_COUNT(platforms); i++) {
    if (strcmp(name, platforms[i].name) != 0) continue;
    *out = (char *)platforms[i].platform;
    return *out ? NULL : kiln_backend_refuse(name, platforms[i].suffix);
  }
  return kiln_invalid(
      "the platform is \"%.60s\"; expected tensorflow_graphdef, pytorch_torchscript or onnx_onnxv1",
      name);
}

static kiln_status *read_datatype(kiln_arena *arena, const Amd__Tensor *tensor,
                                  Kiln__DataType *out) {
  char *name = kiln_arena_printf(arena, "%s", tensor->datatype);
  for (char *c = name; *c; c++) *c = (char)toupper((uint8_t)*c);
  kiln_type type;
  KILN_TRY_IN(kiln_datatype_parse(strcmp(name, "STRING") ? name : "BYTES", &type), "'%.200s'",
              tensor->name);
  *out = kiln_datatype_in_config(type);
  return NULL;
}

/* For an input or output message, whose types differ. */
#define TRANSLATE(arena, tensor, message)                          \
  do {                                                             \
    (message)->name = (tensor)->name;                              \
    (message)->dims = (tensor)->shape;                             \
    (message)->n_dims = (tensor)->n_shape;                         \
    KILN_TRY(read_datatype(arena, tensor, &(message)->data_type)); \
  } while (0)

/* AMD's server feeds TorchScript 3x224x224 whatever the config says, so this shape works there. */
static void put_channels_first(kiln_arena *arena, Kiln__Input *input) {
  static const int64_t last[] = {224, 224, 3}, first[] = {3, 224, 224};
  if (input->n_dims == KILN_COUNT(last) && !memcmp(input->dims, last, sizeof last))
    input->dims = kiln_arena_copy(arena, first, sizeof first);
}

/* Clients choose among them. */
static Kiln__VersionPolicy *any_version(kiln_arena *arena) {
  Kiln__VersionPolicy *policy = kiln_proto_new(arena, &kiln__version_policy__descriptor);
  policy->choice_case = KILN__VERSION_POLICY__CHOICE_ALL;
  policy->all = kiln_proto_new(arena, &kiln__version_policy__all__descriptor);
  return policy;
}

kiln_status *kiln_amd_translate(kiln_arena *arena, const Amd__Model *model,
                                Kiln__ModelConfig **out) {
  Kiln__ModelConfig *config = *out = kiln_proto_new(arena, &kiln__model_config__descriptor);
  KILN_TRY(choose_platform(model->platform, &config->platform));
  if (!model->n_inputs || !model->n_outputs)
    return kiln_invalid("it lists no %s; each needs a name, a datatype and a shape",
                        model->n_inputs ? "outputs" : "inputs");
  config->default_model_filename = model->id;
  config->max_batch_size = LARGEST_BATCH;
  config->version_policy = any_version(arena);
  for (size_t i = 0; i < model->n_inputs; i++) {
    Kiln__Input *input = kiln_proto_new(arena, &kiln__input__descriptor);
    TRANSLATE(arena, model->inputs[i], input);
    if (!strcmp(model->platform, "pytorch_torchscript")) put_channels_first(arena, input);
    KILN_APPEND(arena, config->input, config->n_input, input);
  }
  for (size_t i = 0; i < model->n_outputs; i++) {
    Kiln__Output *output = kiln_proto_new(arena, &kiln__output__descriptor);
    TRANSLATE(arena, model->outputs[i], output);
    KILN_APPEND(arena, config->output, config->n_output, output);
  }
  return NULL;
}

static kiln_status *check_name(const kiln_config *config, const Amd__Model *first) {
  const int size = (int)strcspn(config->name, "/");
  if (!*first->name || config->standalone) return NULL;
  if (!strncasecmp(first->name, config->name, (size_t)size) && !first->name[size]) return NULL;
  return kiln_invalid("the name is \"%.200s\", but the folder is '%.*s'; they must be the same",
                      first->name, size, config->name);
}

static kiln_status *translate_stage(kiln_arena *arena, const Amd__Model *chain, size_t index,
                                    Kiln__ModelConfig **out) {
  const Amd__Model *stage = chain->models[index];
  if (!*stage->name || !*stage->id)
    return kiln_invalid("it needs a name, and its file's name as its id");
  for (size_t i = 0; i < index; i++)
    if (!strcmp(stage->name, chain->models[i]->name))
      return kiln_invalid("model %zu has that name too", i + 1);
  return kiln_amd_translate(arena, stage, out);
}

static kiln_status *translate_chain(const kiln_config *config, const Amd__Model *chain,
                                    Kiln__ModelConfig **out) {
  enum { MOST_STAGES = 64 };
  kiln_arena *arena = config->arena;
  if (chain->n_models > MOST_STAGES)
    return kiln_invalid("a chain has at most %d models", MOST_STAGES);
  Kiln__ModelConfig **stages = KILN_NEW(arena, Kiln__ModelConfig *, chain->n_models);
  const char *separator = strchr(config->name, KILN_STAGE_SEPARATOR);
  for (size_t i = 0; i < chain->n_models; i++) {
    const char *name = chain->models[i]->name;
    KILN_TRY_IN(translate_stage(arena, chain, i, &stages[i]), "model %zu ('%.200s')", i + 1, name);
    *out = stages[i];
    if (separator && !strcmp(separator + 1, name)) return NULL;
    stages[i]->name = kiln_arena_printf(arena, "%s%c%s", config->name, KILN_STAGE_SEPARATOR, name);
  }
  if (separator) return kiln_invalid("the chain has no model '%s'", separator + 1);
  return kiln_amd_link(arena, chain, stages, out);
}

kiln_status *kiln_amd_config_use(kiln_config *config, const Amd__Model *model) {
  const Amd__Model *first = model->n_models ? model->models[0] : model;
  Kiln__ModelConfig *translated;
  kiln_status *status = check_name(config, first);
  if (!status)
    status = model->n_models > 1 ? translate_chain(config, model, &translated)
                                 : kiln_amd_translate(config->arena, first, &translated);
  KILN_TRY_IN(status, "%s", config->origin);
  kiln_text *text = kiln_arena_text(config->arena);
  kiln_proto_text_print(text, &translated->base);
  config->source = (kiln_string){kiln_text_string(text), text->size};
  config->from_amd = true;
  return text->failed ? kiln_out_of_memory() : NULL;
}
