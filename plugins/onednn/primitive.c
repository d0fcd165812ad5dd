#include "onednn/primitive.h"

#include <dnnl_debug.h>
#include <dnnl_threadpool.h>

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

const_dnnl_primitive_desc_t onednn_descriptor_of(const_dnnl_primitive_t primitive) {
  const_dnnl_primitive_desc_t descriptor = NULL;
  dnnl_primitive_get_primitive_desc(primitive, &descriptor);
  return descriptor;
}

const_dnnl_memory_desc_t onednn_argument_of(const_dnnl_primitive_t primitive, int id) {
  return dnnl_primitive_desc_query_md(onednn_descriptor_of(primitive), dnnl_query_exec_arg_md, id);
}

/* Memory objects hold addresses, so runs that overlap cannot share them. */
dnnl_status_t onednn_execute(const_dnnl_primitive_t primitive, const kiln_plugin_work *work,
                             int threads, const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS]) {
  dnnl_exec_arg_t bound[ONEDNN_MOST_ARGUMENTS] = {0};
  int count = 0;
  dnnl_status_t status = dnnl_success;
  for (const onednn_argument *a = arguments; a < arguments + ONEDNN_MOST_ARGUMENTS && !status;
       a++) {
    if (!a->data) continue;
    bound[count].arg = a->id;
    status = dnnl_memory_create(&bound[count].memory, onednn_argument_of(primitive, a->id),
                                onednn_engine, (void *)a->data);
    count += !status;
  }
  if (!status) status = onednn_execute_on(work, threads, onednn_engine, primitive, count, bound);
  while (count--) dnnl_memory_destroy(bound[count].memory);
  return status;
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
  dnnl_primitive_t primitive = NULL;
  const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS] = {{DNNL_ARG_FROM, r->data},
                                                            {DNNL_ARG_TO, packed}};
  const bool failed = dnnl_threadpool_interop_set_max_concurrency(1) ||
                      dnnl_reorder_primitive_desc_create(&descriptor, r->from, onednn_engine, r->to,
                                                         onednn_engine, NULL) ||
                      dnnl_primitive_create(&primitive, descriptor) ||
                      onednn_execute(primitive, NULL, 1, arguments);
  dnnl_primitive_destroy(primitive);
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
