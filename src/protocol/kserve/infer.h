/* What an inference call means on either protocol: its parameters, shared memory and outputs.
 * A call has one user at a time. Unless it says otherwise, each function needs a guard on the
 * call's arena. */
#ifndef KILN_PROTOCOL_KSERVE_INFER_H
#define KILN_PROTOCOL_KSERVE_INFER_H

#include "protocol/kserve/parameters.h"
#include "serve/inference.h"
#include "serve/server.h"

/* How an output travels. */
typedef struct kiln_kserve_output {
  bool as_text;            /* the protocol writes its elements one by one */
  kiln_shared_span shared; /* `region` is NULL unless it goes to shared memory */
  kiln_string raw;         /* once collected, its bytes, if it does neither */
} kiln_kserve_output;

typedef struct kiln_kserve_call {
  kiln_server *server;
  kiln_inference *inference;
  kiln_kserve_output *outputs; /* one for each of the model's, in the order of those wanted */
} kiln_kserve_call;

/* Finds the model, which has its highest version if `version` is NULL or empty. */
kiln_status *kiln_kserve_begin(kiln_kserve_call *call, kiln_server *server, kiln_arena *arena,
                               const char *name, const char *version);
kiln_status *kiln_kserve_set_parameters(const kiln_kserve_call *call, kiln_parameters parameters);

/* Sets the type and shape of `*out`. Needs no guard. */
kiln_status *kiln_kserve_describe(const char *datatype, const int64_t *shape, size_t rank,
                                  kiln_tensor *out);
bool kiln_kserve_is_shared(kiln_parameters parameters);
/* Sets the data of an input that has been added, and whose parameters name a region. */
kiln_status *kiln_kserve_read_shared(const kiln_kserve_call *call, kiln_parameters parameters,
                                     kiln_tensor *tensor);

/* An output that is asked for twice in the same way is given once. */
kiln_status *kiln_kserve_add_output(const kiln_kserve_call *call, const char *name,
                                    kiln_parameters parameters, bool as_text);

/* A cancel callback for a kiln_inference. Needs no guard. */
void kiln_kserve_cancel(void *inference);
/* Once it is done: roughly the bytes of text that take as long as the reply will. Needs no guard.
 */
size_t kiln_kserve_reply_work(const kiln_kserve_call *call);
/* Returns how it ended, and after a success fills the results, `raw` and shared memory. */
kiln_status *kiln_kserve_collect(const kiln_kserve_call *call);

#endif
