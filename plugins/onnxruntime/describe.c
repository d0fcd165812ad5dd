/* A session's inputs and outputs. */
#include <stdlib.h>

#include "onnxruntime/session.h"

/* What the session says of one side. `infos` points into `names` and `types`. */
typedef struct side {
  OrtStatus *(*count_of)(const OrtSession *, size_t *);
  OrtStatus *(*name_of)(const OrtSession *, size_t, OrtAllocator *, char **);
  OrtStatus *(*type_of)(const OrtSession *, size_t, OrtTypeInfo **);
  size_t count;
  kiln_tensor_info *infos;
  OrtTypeInfo **types;
} side;

static bool read_type(const OrtTypeInfo *type, kiln_tensor_info *info, kiln_plugin_error *error) {
  const OrtTensorTypeAndShapeInfo *tensor = NULL;
  ONNXTensorElementDataType element;
  size_t rank;
  if (!ort_ok(ort->CastTypeInfoToTensorInfo(type, &tensor), error)) return false;
  if (!tensor)
    return plugin_fail(error, KILN_UNIMPLEMENTED,
                       "'%s' is a sequence, a map or an optional, and a plugin passes only tensors",
                       info->name);
  if (!ort_ok(ort->GetTensorElementType(tensor, &element), error) ||
      !ort_ok(ort->GetDimensionsCount(tensor, &rank), error))
    return false;
  info->type = (kiln_type)element;
  if (rank > KILN_MAX_RANK || !ort_passes(info->type))
    return plugin_fail(error, KILN_UNIMPLEMENTED,
                       "'%s' has over %d axes, or elements narrower than a byte", info->name,
                       KILN_MAX_RANK);
  info->rank = ort->TensorTypeAndShape_HasShape(tensor) ? (int)rank : -1;
  if (!ort_ok(ort->GetDimensions(tensor, info->shape, rank), error) ||
      !ort_ok(ort->GetSymbolicDimensions(tensor, info->dim_names, rank), error))
    return false;
  for (size_t axis = 0; axis < rank; axis++)
    if (info->dim_names[axis] && !*info->dim_names[axis]) info->dim_names[axis] = NULL;
  return true;
}

static bool read_side(const OrtSession *session, side *s, kiln_plugin_error *error) {
  size_t count;
  if (!ort_ok(s->count_of(session, &count), error)) return false;
  s->infos = calloc(count + 1, sizeof *s->infos);
  s->types = calloc(count + 1, sizeof *s->types);
  if (!s->infos || !s->types) return plugin_out_of_memory(error);
  s->count = count;
  for (size_t i = 0; i < count; i++)
    if (!ort_ok(s->name_of(session, i, ort_allocator, (char **)&s->infos[i].name), error) ||
        !ort_ok(s->type_of(session, i, &s->types[i]), error) ||
        !read_type(s->types[i], &s->infos[i], error))
      return false;
  return true;
}

static void free_side(side *s) {
  for (size_t i = 0; i < s->count; i++) {
    ort_allocator->Free(ort_allocator, (char *)s->infos[i].name);
    ort->ReleaseTypeInfo(s->types[i]);
  }
  free(s->infos);
  free(s->types);
}

bool ort_describe(ort_model *model, const kiln_plugin_source *source, kiln_plugin_error *error) {
  side inputs = {ort->SessionGetInputCount, ort->SessionGetInputName, ort->SessionGetInputTypeInfo};
  side outputs = {ort->SessionGetOutputCount, ort->SessionGetOutputName,
                  ort->SessionGetOutputTypeInfo};
  const bool is_read =
      read_side(model->session, &inputs, error) && read_side(model->session, &outputs, error);
  /* Kiln's has the same names, and also knows the caller's hints and the optional inputs. */
  const kiln_signature theirs = {"serving_default", inputs.infos, inputs.count, outputs.infos,
                                 outputs.count};
  if (is_read)
    plugin_signature_copy(&model->signature, source->signature ? source->signature : &theirs);
  free_side(&inputs);
  free_side(&outputs);
  return is_read && (!model->signature.is_incomplete || plugin_out_of_memory(error));
}
