#include "protocol/amdinfer/worker.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/plain_text.h"
#include "formats/proto_json.h"
#include "serve/config/amd/amd.h"
#include "serve/config/backend.h"

typedef struct worker_kind {
  const char *name, *platform, *suffix;
} worker_kind;

static const worker_kind tensorflow = {"tfzendnn", "tensorflow_graphdef", ".pb"};
static const worker_kind pytorch = {"ptzendnn", "pytorch_torchscript", ".pt"};

typedef struct worker {
  const worker_kind *kind;
  const char *model, *input_node, *output_node;
  int64_t input_size, image_channels, output_classes, batch_size;
  bool share;
} worker;

const char *kiln_amdinfer_lower_case(kiln_arena *arena, const char *name) {
  char *lower = kiln_arena_printf(arena, "%s", name);
  for (char *c = lower; *c; c++) *c = (char)tolower((uint8_t)*c);
  return lower;
}

kiln_status *kiln_amdinfer_check_load(const kiln_server *server, size_t parameter_count) {
  enum { MOST_PARAMETERS = 64 }; /* each may be a line of the log */
  KILN_TRY(kiln_server_may_control(server, KILN_AS_AMDINFER));
  if (parameter_count <= MOST_PARAMETERS) return NULL;
  return kiln_invalid("a load takes at most %d parameters", MOST_PARAMETERS);
}

kiln_status *kiln_amdinfer_pass_over(const kiln_server *server, const char *name, const char *key) {
  if (!strcmp(key, "next"))
    return kiln_unsupported(
        "'next' is not supported; list the chain's models as [[models]] in a config.toml of the "
        "repository");
  kiln_log(&server->log->sink, KILN_LOG_WARNING, "model '%.200s': parameter '%.60s' has no effect",
           name, key);
  return NULL;
}

static kiln_status *find_kind(const char *name, const worker_kind **out) {
  *out = strcmp(name, tensorflow.name) ? &pytorch : &tensorflow;
  if (!strcmp(name, (*out)->name)) return NULL;
  if (!strcmp(name, "xmodel")) return kiln_backend_refuse(name, ".xmodel");
  if (!strcmp(name, "cplusplus")) return kiln_backend_refuse(name, ".so");
  if (!strcmp(name, "migraphx"))
    return kiln_unsupported(
        "the worker 'migraphx' is not supported; put the model's ONNX file in the repository as "
        "NAME/1/model.onnx, with platform = \"onnx_onnxv1\" in NAME/config.toml, and load NAME");
  return kiln_unsupported(
      "the worker '%.200s' is not supported; the workers are tfzendnn and ptzendnn, and the "
      "repository serves any TensorFlow, PyTorch, ONNX or OpenVINO model",
      name);
}

/* ---- Parameters ---- */

#define CHOICE(kind) INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##kind##_PARAM
#define PARAMETER(name, kind) \
  { #name, CHOICE(kind), offsetof(worker, name) }

static const struct {
  const char *key;
  Inference__InferParameter__ParameterChoiceCase choice;
  size_t offset;
} parameters[] = {
    PARAMETER(model, STRING),         PARAMETER(input_node, STRING),
    PARAMETER(output_node, STRING),   PARAMETER(input_size, INT64),
    PARAMETER(image_channels, INT64), PARAMETER(output_classes, INT64),
    PARAMETER(batch_size, INT64),     PARAMETER(share, BOOL),
};

static kiln_status *read_parameter(const kiln_server *server, const char *key,
                                   const Inference__InferParameter *value, worker *w) {
  size_t i = 0;
  while (i < KILN_COUNT(parameters) && strcmp(key, parameters[i].key) != 0) i++;
  if (i == KILN_COUNT(parameters)) return kiln_amdinfer_pass_over(server, w->kind->name, key);
  const bool fits = value && value->parameter_choice_case == parameters[i].choice;
  void *field = (char *)w + parameters[i].offset;
  if (parameters[i].choice == CHOICE(STRING)) {
    if (!fits) return kiln_invalid("parameter '%s' must be a string", key);
    *(const char **)field = value->string_param;
  } else if (parameters[i].choice == CHOICE(BOOL)) {
    if (!fits) return kiln_invalid("parameter '%s' must be true or false", key);
    *(bool *)field = value->bool_param;
  } else {
    if (!fits || value->int64_param < 1 || value->int64_param > INT32_MAX)
      return kiln_invalid("parameter '%s' must be a whole number from 1 to %d", key, INT32_MAX);
    *(int64_t *)field = value->int64_param;
  }
  return NULL;
}

/* The suffix keeps a client from learning anything of the server's other files. */
static kiln_status *find_file(const kiln_management_call *call, const worker *w, const char **out) {
  if (!w->model) return kiln_invalid("parameter 'model' is missing; it is the path of the file");
  const char *slash = strrchr(w->model, '/'), *file = slash ? slash + 1 : w->model;
  const bool bare = w->kind == &pytorch && !strchr(file, '.');
  *out = kiln_arena_printf(call->arena, "%s%s%s", slash ? "" : "./", w->model, bare ? ".pt" : "");
  KILN_TRY(kiln_backend_check_file(file));
  if (!bare && !kiln_has_suffix(file, w->kind->suffix) &&
      !(w->kind == &pytorch && kiln_has_suffix(file, ".pth")))
    return kiln_invalid("%s loads a %s file, not '%.300s'", w->kind->name, w->kind->suffix, file);
  KILN_TRY(kiln_server_may_load(call->server, KILN_AS_AMDINFER, *out));
  if (kiln_file_kind_of(*out) == KILN_FILE_REGULAR) return NULL;
  return kiln_errorf(KILN_NOT_FOUND, "the server has no file '%.300s'", *out);
}

/* The config that a repository would hold for the worker's file, as JSON. */
static kiln_status *write_config(kiln_arena *arena, const worker *w, const char **out) {
  enum { LARGEST_IMAGE = 1 << 26 }; /* the warm-up makes one, and runs it */
  if (w->input_size * w->input_size > LARGEST_IMAGE / w->image_channels)
    return kiln_invalid("input_size and image_channels make an image of more than %d elements",
                        LARGEST_IMAGE);
  const bool is_graph = w->kind == &tensorflow;
  int64_t image[] = {w->image_channels, w->input_size, w->input_size, w->image_channels};
  Amd__Tensor input = AMD__TENSOR__INIT, output = AMD__TENSOR__INIT;
  input.name = is_graph ? (char *)w->input_node : "input";
  input.shape = image + is_graph; /* TensorFlow has the channels last, and PyTorch first */
  input.n_shape = 3;
  output.name = is_graph ? (char *)w->output_node : "output";
  output.shape = (int64_t *)&w->output_classes;
  output.n_shape = 1;
  input.datatype = output.datatype = "FP32";
  Amd__Model model = AMD__MODEL__INIT;
  model.platform = (char *)w->kind->platform;
  model.inputs = &(Amd__Tensor *){&input};
  model.outputs = &(Amd__Tensor *){&output};
  model.n_inputs = model.n_outputs = 1;

  Kiln__ModelConfig *config;
  KILN_TRY(kiln_amd_translate(arena, &model, &config));
  if (w->batch_size > 1) {
    config->max_batch_size = (int32_t)w->batch_size;
    config->scheduler_case = KILN__MODEL_CONFIG__SCHEDULER_DYNAMIC_BATCHING;
    config->dynamic_batching = kiln_proto_new(arena, &kiln__dynamic_batching__descriptor);
  }
  kiln_text *json = kiln_arena_text(arena);
  kiln_proto_json(&(kiln_json_writer){json}, NULL, &config->base);
  *out = kiln_text_string(json);
  return json->failed ? kiln_out_of_memory() : NULL;
}

kiln_status *kiln_answer_worker_load(const kiln_management_call *call) {
  const Inference__WorkerLoadRequest *request = call->request;
  Inference__WorkerLoadResponse *response = call->response;
  KILN_TRY(kiln_amdinfer_check_load(call->server, request->n_parameters));
  worker w = {.input_node = "input",
              .output_node = "predict",
              .input_size = 224,
              .image_channels = 3,
              .output_classes = 1000,
              .batch_size = 1,
              .share = true};
  KILN_TRY(find_kind(kiln_amdinfer_lower_case(call->arena, request->name), &w.kind));
  for (size_t i = 0; i < request->n_parameters; i++)
    KILN_TRY(read_parameter(call->server, request->parameters[i]->key,
                            request->parameters[i]->value, &w));
  kiln_overrides overrides = {0};
  KILN_TRY(find_file(call, &w, &overrides.worker_file));
  KILN_TRY(write_config(call->arena, &w, &overrides.config));
  return kiln_repository_load_worker(call->server->repository, w.kind->name, &overrides, w.share,
                                     (const char **)&response->endpoint);
}
