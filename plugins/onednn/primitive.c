#include "onednn/primitive.h"

#include <dnnl_debug.h>
#include <dnnl_threadpool.h>
#include <stdatomic.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/error.h"
#include "onednn/threads.h"

dnnl_engine_t onednn_engine;

onednn_layout onednn_dense(int rank, const int64_t *sizes) {
  onednn_layout layout = {rank};
  int64_t stride = 1;
  for (int axis = rank; axis-- > 0; stride *= sizes[axis]) {
    layout.sizes[axis] = sizes[axis];
    layout.strides[axis] = stride;
  }
  return layout;
}

dnnl_status_t onednn_describe(const onednn_layout *layout, dnnl_memory_desc_t *out) {
  return dnnl_memory_desc_create_with_strides(out, layout->rank, layout->sizes, dnnl_f32,
                                              layout->strides);
}

dnnl_status_t onednn_attributes(const_dnnl_post_ops_t post_ops, dnnl_primitive_attr_t *out) {
  ONEDNN_TRY(dnnl_primitive_attr_create(out));
  ONEDNN_TRY(dnnl_primitive_attr_set_fpmath_mode(*out, dnnl_fpmath_mode_strict));
  ONEDNN_TRY(dnnl_primitive_attr_set_scratchpad_mode(*out, dnnl_scratchpad_mode_user));
  return dnnl_primitive_attr_set_post_ops(*out, post_ops);
}

const_dnnl_primitive_desc_t onednn_descriptor_of(const onednn_primitive *primitive) {
  const_dnnl_primitive_desc_t descriptor = NULL;
  dnnl_primitive_get_primitive_desc(primitive->handle, &descriptor);
  return descriptor;
}

const_dnnl_memory_desc_t onednn_argument_of(const onednn_primitive *primitive, int id) {
  return dnnl_primitive_desc_query_md(onednn_descriptor_of(primitive), dnnl_query_exec_arg_md, id);
}

/* ---- Executing ---- */

/* Memory objects hold addresses, so executions that overlap cannot share them. */
typedef struct onednn_binding {
  dnnl_exec_arg_t arguments[ONEDNN_MOST_ARGUMENTS];
  int count;
} binding;

static void free_binding(binding *b) {
  for (int i = 0; b && i < b->count; i++) dnnl_memory_destroy(b->arguments[i].memory);
  free(b);
}

static dnnl_status_t bind(const onednn_primitive *primitive, const onednn_argument *arguments,
                          binding *b) {
  dnnl_exec_arg_t *bound = b->arguments;
  for (const onednn_argument *a = arguments; a < arguments + ONEDNN_MOST_ARGUMENTS; a++) {
    if (!a->data) continue;
    if (bound == b->arguments + b->count) {
      bound->arg = a->id;
      ONEDNN_TRY(dnnl_memory_create(&bound->memory, onednn_argument_of(primitive, a->id),
                                    onednn_engine, DNNL_MEMORY_NONE));
      b->count++;
    }
    ONEDNN_TRY(dnnl_memory_set_data_handle(bound++->memory, (void *)a->data));
  }
  return dnnl_success;
}

dnnl_status_t onednn_execute(onednn_primitive *primitive, const kiln_plugin_work *work,
                             const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS]) {
  binding *b = atomic_exchange(&primitive->spare, NULL);
  if (!b && !(b = calloc(1, sizeof *b))) return dnnl_out_of_memory;
  dnnl_status_t status = bind(primitive, arguments, b);
  if (!status)
    status = onednn_execute_on(work, primitive->threads, onednn_engine, primitive->handle, b->count,
                               b->arguments);
  free_binding(atomic_exchange(&primitive->spare, b));
  return status;
}

void onednn_destroy(onednn_primitive *primitive) {
  free_binding(primitive->spare);
  dnnl_primitive_destroy(primitive->handle);
}

/* ---- Weights ---- */

static uint64_t hash_list(const_dnnl_memory_desc_t layout, dnnl_query_t list, dnnl_query_t length,
                          uint64_t seed) {
  int count = 0;
  const dnnl_dims_t *items = NULL;
  dnnl_memory_desc_query(layout, length, &count);
  dnnl_memory_desc_query(layout, list, (void *)&items);
  return items ? XXH64(*items, (size_t)count * sizeof **items, seed) : seed;
}

static uint64_t hash_layout(const_dnnl_memory_desc_t layout, uint64_t seed) {
  seed = hash_list(layout, dnnl_query_padded_dims, dnnl_query_ndims_s32, seed);
  seed = hash_list(layout, dnnl_query_strides, dnnl_query_ndims_s32, seed);
  seed = hash_list(layout, dnnl_query_inner_blks, dnnl_query_inner_nblks_s32, seed);
  return hash_list(layout, dnnl_query_inner_idxs, dnnl_query_inner_nblks_s32, seed);
}

typedef struct reordering {
  const void *data;
  const_dnnl_memory_desc_t from, to;
} reordering;

static bool reorder(void *user, void *packed) {
  const reordering *r = user;
  dnnl_primitive_desc_t descriptor = NULL;
  onednn_primitive primitive = {.threads = 1};
  const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS] = {{DNNL_ARG_FROM, r->data},
                                                            {DNNL_ARG_TO, packed}};
  const bool failed = dnnl_threadpool_interop_set_max_concurrency(1) ||
                      dnnl_reorder_primitive_desc_create(&descriptor, r->from, onednn_engine, r->to,
                                                         onednn_engine, NULL) ||
                      dnnl_primitive_create(&primitive.handle, descriptor) ||
                      onednn_execute(&primitive, NULL, arguments);
  onednn_destroy(&primitive);
  dnnl_primitive_desc_destroy(descriptor);
  return !failed;
}

const void *onednn_pack(const kiln_plugin_preparation *preparation, size_t input,
                        const_dnnl_memory_desc_t plain, const_dnnl_memory_desc_t wanted) {
  reordering r = {preparation->node->inputs[input].data, plain, wanted};
  const kiln_plugin_packing packing = {input, hash_layout(wanted, hash_layout(plain, 0)),
                                       dnnl_memory_desc_get_size(wanted), reorder, &r};
  return preparation->pack(preparation, &packing);
}

bool onednn_fail(kiln_plugin_error *error, dnnl_status_t status) {
  if (status == dnnl_out_of_memory) return plugin_out_of_memory(error);
  if (status == dnnl_unimplemented || status == dnnl_invalid_arguments)
    return plugin_fail(error, KILN_UNIMPLEMENTED, "it has no optimised kernel for these shapes");
  return plugin_fail(error, KILN_INTERNAL, "oneDNN failed with %s", dnnl_status2str(status));
}
