/* Gives oneDNN Kiln's threads. Its interface for that is a C++ class. */
#ifndef KILN_ONEDNN_THREADS_H
#define KILN_ONEDNN_THREADS_H

#include <dnnl.h>

#include "kiln/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Executes a primitive that was made for `threads`. If `work` is NULL, this thread does it all. */
dnnl_status_t onednn_execute_on(const kiln_plugin_work *work, int threads, dnnl_engine_t engine,
                                const_dnnl_primitive_t primitive, int count,
                                const dnnl_exec_arg_t *arguments);

#ifdef __cplusplus
}
#endif

#endif
