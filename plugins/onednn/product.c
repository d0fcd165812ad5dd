#include "onednn/product.h"

#include <dnnl_debug.h>
#include <dnnl_threadpool.h>
#include <math.h>
#include <stdlib.h>

#include "common/error.h"

typedef struct product {
  onednn_primitive primitive;
  /* Optional. Scales and shifts the input into the scratch, from `prologue_offset`. */
  onednn_primitive prologue;
  size_t prologue_offset;
  const void *packed; /* NULL if the weights are read where they lie */
} product;

/* ---- Running ---- */

static const void *input_data(const kiln_plugin_node *node, size_t index) {
  return onednn_has_input(node, index) ? node->inputs[index].data : NULL;
}

static dnnl_status_t execute(product *p, const kiln_plugin_work *work) {
  const kiln_plugin_node *node = work->node;
  const void *x = node->inputs[INPUT].data, *residual = input_data(node, RESIDUAL);
  void *y = node->outputs->data;
  if (p->prologue.handle) {
    const void *scaled = (char *)work->scratch + p->prologue_offset;
    const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS] = {
        {DNNL_ARG_SRC_0, x},
        {DNNL_ARG_SRC_1, node->inputs[INPUT_SCALE].data},
        {DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, node->inputs[INPUT_SHIFT].data},
        {DNNL_ARG_DST, scaled},
        {DNNL_ARG_SCRATCHPAD, work->scratch}};
    ONEDNN_TRY(onednn_execute(&p->prologue, work, arguments));
    x = scaled;
  }
  /* oneDNN adds to the output, which Kiln puts over the residual unless that is read again. */
  if (residual && residual != y) memcpy(y, residual, node->outputs->bytes);
  const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS] = {
      {DNNL_ARG_SRC, x},
      {DNNL_ARG_WEIGHTS, p->packed ? p->packed : node->inputs[WEIGHTS].data},
      {DNNL_ARG_BIAS, input_data(node, BIAS)},
      {DNNL_ARG_DST, y},
      {DNNL_ARG_SCRATCHPAD, work->scratch}};
  return onednn_execute(&p->primitive, work, arguments);
}

static bool run(void *state, const kiln_plugin_work *work, kiln_plugin_error *error) {
  const dnnl_status_t status = execute(state, work);
  return !status || onednn_fail(error, status);
}

static void release(void *state) {
  product *p = state;
  onednn_destroy(&p->primitive);
  onednn_destroy(&p->prologue);
  free(p);
}

/* ---- Preparing ---- */

/* What is needed only until a primitive is made. */
typedef struct draft {
  onednn_operands operands;
  dnnl_memory_desc_t plain_weights;
  dnnl_post_ops_t post_ops;
  dnnl_primitive_attr_t attributes;
  dnnl_primitive_desc_t descriptor;
} draft;

static void discard(draft *d) {
  dnnl_memory_desc_destroy(d->operands.x);
  dnnl_memory_desc_destroy(d->operands.w);
  dnnl_memory_desc_destroy(d->operands.bias);
  dnnl_memory_desc_destroy(d->operands.y);
  dnnl_memory_desc_destroy(d->plain_weights);
  dnnl_post_ops_destroy(d->post_ops);
  dnnl_primitive_attr_destroy(d->attributes);
  dnnl_primitive_desc_destroy(d->descriptor);
}

static float real(const kiln_plugin_node *node, const char *name) {
  const kiln_plugin_attribute *found = kiln_plugin_find(node, name);
  return found ? *found->floats : 0;
}

static dnnl_status_t append_activation(dnnl_post_ops_t post_ops, const kiln_plugin_node *node) {
  const kiln_plugin_attribute *kind = kiln_plugin_find(node, "activation");
  if (!kind || strcmp(kind->text, "none") == 0) return dnnl_success;
  const float alpha = real(node, "activation_alpha"), beta = real(node, "activation_beta");
  const bool is_relu = alpha == 0 && beta == INFINITY;
  const struct {
    const char *name;
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
  } activations[] = {
      {"clamp", is_relu ? dnnl_eltwise_relu : dnnl_eltwise_clip, alpha, is_relu ? 0 : beta},
      {"leaky_relu", dnnl_eltwise_relu, alpha},
      {"sigmoid", dnnl_eltwise_logistic},
      {"tanh", dnnl_eltwise_tanh},
      {"swish", dnnl_eltwise_swish, alpha},
      {"hard_sigmoid", dnnl_eltwise_hardsigmoid, alpha, beta},
      {"hard_swish", dnnl_eltwise_hardswish, 1.0f / 6, 0.5f},
      {"gelu", dnnl_eltwise_gelu_erf},
      {"gelu_tanh", dnnl_eltwise_gelu_tanh},
  };
  for (size_t i = 0; i < sizeof activations / sizeof *activations; i++)
    if (strcmp(kind->text, activations[i].name) == 0)
      return dnnl_post_ops_append_eltwise(post_ops, activations[i].algorithm, activations[i].alpha,
                                          activations[i].beta);
  return dnnl_unimplemented;
}

/* Such as "brg_conv_fwd:avx512_core". */
static const char *implementation_of(const_dnnl_primitive_desc_t descriptor) {
  const char *name = NULL;
  dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
  return name ? name : "";
}

static dnnl_status_t make_prologue(draft *d, const kiln_plugin_node *node, const onednn_layout *x,
                                   product *p) {
  dnnl_dims_t sizes;
  for (int axis = 0; axis < x->rank; axis++) sizes[axis] = axis == 1 ? x->sizes[1] : 1;
  const onednn_layout per_channel = onednn_dense(x->rank, sizes);
  onednn_operands *o = &d->operands;
  ONEDNN_TRY(onednn_describe(x, &o->x));
  ONEDNN_TRY(onednn_describe(&per_channel, &o->w));
  ONEDNN_TRY(dnnl_post_ops_create(&d->post_ops));
  ONEDNN_TRY(dnnl_post_ops_append_binary(d->post_ops, dnnl_binary_add, o->w));
  if (onednn_int(node, "input_relu", 0, 0))
    ONEDNN_TRY(dnnl_post_ops_append_eltwise(d->post_ops, dnnl_eltwise_relu, 0, 0));
  ONEDNN_TRY(onednn_attributes(d->post_ops, &d->attributes));
  ONEDNN_TRY(dnnl_binary_primitive_desc_create(&d->descriptor, onednn_engine, dnnl_binary_mul, o->x,
                                               o->w, o->x, d->attributes));
  return dnnl_primitive_create(&p->prologue.handle, d->descriptor);
}

static dnnl_status_t make_primitive(draft *d, const kiln_plugin_preparation *preparation,
                                    const onednn_geometry *g, product *p) {
  const kiln_plugin_node *node = preparation->node;
  const bool packs = preparation->constant_inputs >> WEIGHTS & 1;
  onednn_operands *o = &d->operands;
  ONEDNN_TRY(onednn_describe(&g->x, &o->x));
  ONEDNN_TRY(onednn_describe(&g->y, &o->y));
  ONEDNN_TRY(onednn_describe(&g->w, packs ? &d->plain_weights : &o->w));
  if (packs)
    ONEDNN_TRY(dnnl_memory_desc_create_with_tag(&o->w, g->w.rank, g->w.sizes, dnnl_f32,
                                                dnnl_format_tag_any));
  if (onednn_has_input(node, BIAS)) ONEDNN_TRY(onednn_describe(&g->bias, &o->bias));

  ONEDNN_TRY(dnnl_post_ops_create(&d->post_ops));
  if (onednn_has_input(node, RESIDUAL))
    ONEDNN_TRY(dnnl_post_ops_append_sum(d->post_ops, 1, 0, dnnl_data_type_undef));
  ONEDNN_TRY(append_activation(d->post_ops, node));
  ONEDNN_TRY(onednn_attributes(d->post_ops, &d->attributes));
  ONEDNN_TRY(onednn_find_operator(node->op)->describe(node, o, d->attributes, &d->descriptor));
  if (strncmp(implementation_of(d->descriptor), "ref", 3) == 0) return dnnl_unimplemented;
  ONEDNN_TRY(dnnl_primitive_create(&p->primitive.handle, d->descriptor));
  if (!packs) return dnnl_success;
  p->packed = onednn_pack(preparation, WEIGHTS, d->plain_weights,
                          onednn_argument_of(&p->primitive, DNNL_ARG_WEIGHTS));
  return p->packed ? dnnl_success : dnnl_runtime_error;
}

static size_t scratchpad_bytes(const onednn_primitive *primitive) {
  return primitive->handle
             ? dnnl_memory_desc_get_size(onednn_argument_of(primitive, DNNL_ARG_SCRATCHPAD))
             : 0;
}

/* Most implementations end their names in it. The rest call whichever is best. */
static const char *isa_of(const char *implementation) {
  const char *last = strrchr(implementation, ':');
  if (last && strcmp(last, ":jit") != 0 && strcmp(last, ":any") != 0) return last + 1;
  const char *best = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return strncmp(best, "cpu_isa_", 8) == 0 ? best + 8 : best;
}

bool onednn_prepare(const kiln_plugin_preparation *preparation, kiln_plugin_kernel *kernel,
                    kiln_plugin_error *error) {
  const kiln_plugin_node *node = preparation->node;
  if (!node->inputs[INPUT].bytes || !node->inputs[WEIGHTS].bytes)
    return plugin_fail(error, KILN_UNIMPLEMENTED, "it takes no empty input");
  const onednn_geometry geometry = onednn_find_operator(node->op)->measure(node);
  product *p = calloc(1, sizeof *p);
  if (!p) return plugin_out_of_memory(error);
  p->primitive.threads = p->prologue.threads = preparation->threads;

  draft before = {0}, itself = {0};
  dnnl_status_t status = dnnl_threadpool_interop_set_max_concurrency(preparation->threads);
  if (!status && onednn_has_input(node, INPUT_SCALE))
    status = make_prologue(&before, node, &geometry.x, p);
  if (!status) status = make_primitive(&itself, preparation, &geometry, p);
  discard(&before);
  discard(&itself);
  if (status) {
    release(p);
    return onednn_fail(error, status);
  }

  p->prologue_offset =
      (scratchpad_bytes(&p->primitive) + scratchpad_bytes(&p->prologue) + 63) / 64 * 64;
  const char *name = implementation_of(onednn_descriptor_of(&p->primitive));
  *kernel = (kiln_plugin_kernel){
      .run = run,
      .release = release,
      .state = p,
      .name = name,
      .isa = isa_of(name),
      .precision = "f32",
      .multiply_adds = geometry.multiply_adds,
      .scratch_bytes = p->prologue_offset + (p->prologue.handle ? node->inputs[INPUT].bytes : 0),
      .is_parallel = true,
      .overwritten_inputs = 1u << RESIDUAL};
  return true;
}
