/* What every use of a oneDNN primitive needs. Thread-safe once the engine is started. */
#ifndef KILN_ONEDNN_PRIMITIVE_H
#define KILN_ONEDNN_PRIMITIVE_H

#include <dnnl.h>

#include "kiln/plugin.h"

#define ONEDNN_TRY(call)                  \
  do {                                    \
    const dnnl_status_t status_ = (call); \
    if (status_) return status_;          \
  } while (0)

extern dnnl_engine_t onednn_engine;

/* A float32 tensor's sizes, and where its elements lie. */
typedef struct onednn_layout {
  int rank;
  dnnl_dims_t sizes, strides;
} onednn_layout;

onednn_layout onednn_dense(int rank, const int64_t *sizes);
/* The caller destroys `*out`. */
dnnl_status_t onednn_describe(const onednn_layout *layout, dnnl_memory_desc_t *out);

/* Strict float32, with the caller's scratch. The caller destroys `*out`, even on failure. */
dnnl_status_t onednn_attributes(const_dnnl_post_ops_t post_ops, dnnl_primitive_attr_t *out);

/* It may be executed by several threads at once. */
typedef struct onednn_primitive {
  dnnl_primitive_t handle;
  int threads;                            /* that it was made for */
  _Atomic(struct onednn_binding *) spare; /* what the last execution left to the next */
} onednn_primitive;

/* Accepts one that is zeroed. */
void onednn_destroy(onednn_primitive *primitive);

const_dnnl_primitive_desc_t onednn_descriptor_of(const onednn_primitive *primitive);
/* How the primitive lays out an argument, such as DNNL_ARG_WEIGHTS. It lives with the primitive. */
const_dnnl_memory_desc_t onednn_argument_of(const onednn_primitive *primitive, int id);

enum { ONEDNN_MOST_ARGUMENTS = 5 };

typedef struct onednn_argument {
  int id;
  const void *data; /* NULL if it is left out, as it then must be every time */
} onednn_argument;

/* If `work` is NULL, this thread does it all. */
dnnl_status_t onednn_execute(onednn_primitive *primitive, const kiln_plugin_work *work,
                             const onednn_argument arguments[ONEDNN_MOST_ARGUMENTS]);

/* Constant input `input`, which is laid out as `plain`, in the layout `wanted`. NULL on failure. */
const void *onednn_pack(const kiln_plugin_preparation *preparation, size_t input,
                        const_dnnl_memory_desc_t plain, const_dnnl_memory_desc_t wanted);

/* Fills in `error` and returns false. */
bool onednn_fail(kiln_plugin_error *error, dnnl_status_t status);

#endif
