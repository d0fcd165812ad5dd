/* Kiln's public C API: load a model, run it, and see what ran.
 *
 * Errors.  A function that can fail returns a kiln_status: NULL on success, otherwise an error
 *          that the caller frees. Out-parameters are NULL after a failure.
 * Threads. Any function may be called from any thread, and one model serves any number of runs at
 *          once. An object must not be used once its release or destroy call has begun.
 * Options. Structs that start with `struct_size` can grow without breaking callers. Zero the
 *          struct and set struct_size to its sizeof: zero is the default of every other field.
 */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define KILN_API __attribute__((visibility("default")))
#else
#define KILN_API
#endif

#define KILN_VERSION "0.1.0"

/* The version of the library that is linked, which may differ from KILN_VERSION. */
KILN_API const char *kiln_version(void);

/* ---- Errors ---- */

typedef struct kiln_status kiln_status;

/* Numbered as gRPC numbers them. */
typedef enum kiln_code {
  KILN_OK = 0,
  KILN_CANCELLED = 1,
  KILN_INVALID_ARGUMENT = 3,
  KILN_DEADLINE_EXCEEDED = 4,
  KILN_NOT_FOUND = 5,
  KILN_PERMISSION_DENIED = 7,
  KILN_RESOURCE_EXHAUSTED = 8,
  KILN_FAILED_PRECONDITION = 9,
  KILN_UNIMPLEMENTED = 12,
  KILN_INTERNAL = 13,
  KILN_UNAVAILABLE = 14,
} kiln_code;

/* All three accept NULL. The message lives as long as the status. */
KILN_API kiln_code kiln_status_code(const kiln_status *status);
KILN_API const char *kiln_status_message(const kiln_status *status);
KILN_API void kiln_status_free(kiln_status *status);

/* ---- Tensors ---- */

#define KILN_MAX_RANK 8

/* Numbered as ONNX numbers them. */
typedef enum kiln_type {
  KILN_UNDEFINED = 0,
  KILN_FLOAT32 = 1,
  KILN_UINT8 = 2,
  KILN_INT8 = 3,
  KILN_UINT16 = 4,
  KILN_INT16 = 5,
  KILN_INT32 = 6,
  KILN_INT64 = 7,
  KILN_STRING = 8, /* elements are kiln_string */
  KILN_BOOL = 9,   /* one byte, 0 or 1 */
  KILN_FLOAT16 = 10,
  KILN_FLOAT64 = 11,
  KILN_UINT32 = 12,
  KILN_UINT64 = 13,
  KILN_COMPLEX64 = 14,
  KILN_COMPLEX128 = 15,
  KILN_BFLOAT16 = 16,
  /* These take one byte per element, whose low bits hold the value, as in NumPy's ml_dtypes. */
  KILN_FLOAT8_E4M3FN = 17,
  KILN_FLOAT8_E4M3FNUZ = 18,
  KILN_FLOAT8_E5M2 = 19,
  KILN_FLOAT8_E5M2FNUZ = 20,
  KILN_UINT4 = 21,
  KILN_INT4 = 22,
  KILN_FLOAT4_E2M1 = 23,
  KILN_FLOAT8_E8M0 = 24,
  KILN_UINT2 = 25,
  KILN_INT2 = 26,
  KILN_FLOAT6_E2M3 = 27,
  KILN_FLOAT6_E3M2 = 28,
} kiln_type;

/* NumPy's name for the type, such as "float32". */
KILN_API const char *kiln_type_name(kiln_type type);
/* Bytes per element; 0 if `type` is not one of the above. */
KILN_API size_t kiln_type_size(kiln_type type);

/* Any bytes, not terminated. */
typedef struct kiln_string {
  const char *data;
  size_t size;
} kiln_string;

/* A sequence passes to and from a model as one tensor for each item, in order and all under its
 * name. An empty one is a single entry with this rank and no data. */
#define KILN_NO_ITEMS (-1)

/* A dense, row-major tensor. It borrows `name` and `data`; `data` is aligned for its type. */
typedef struct kiln_tensor {
  const char *name;
  kiln_type type;
  int rank;
  int64_t shape[KILN_MAX_RANK];
  void *data;
  size_t bytes;
} kiln_tensor;

/* ---- Contexts: the worker threads, allocator and log that models share ---- */

typedef struct kiln_context kiln_context;

/* Called from several threads at once. `allocate` returns NULL when it cannot. */
typedef struct kiln_allocator {
  void *(*allocate)(void *user, size_t bytes, size_t alignment);
  void (*release)(void *user, void *memory, size_t bytes);
  void *user;
} kiln_allocator;

typedef enum kiln_log_level {
  KILN_LOG_DEBUG,
  KILN_LOG_INFO,
  KILN_LOG_WARNING,
  KILN_LOG_ERROR,
} kiln_log_level;

/* Called from several threads at once, with one line and no line break. */
typedef struct kiln_log_sink {
  void (*write)(void *user, kiln_log_level level, const char *line);
  void *user;
} kiln_log_sink;

/* CPUs by the system's numbers, from 0 to 1023. */
typedef struct kiln_cpu_set {
  const int *cpus;
  size_t count;
} kiln_cpu_set;

typedef struct kiln_context_options {
  size_t struct_size;
  int threads; /* most threads that compute at once; 0: what affinity and quota allow */
  /* "avx512", "avx2", "sve", "neon", "portable", or "reference" for no tuned kernels at all; NULL:
   * $KILN_MAX_ISA, or the best. */
  const char *max_isa;
  kiln_allocator allocator; /* zero: the system's */
  kiln_log_sink log;        /* zero: nothing is logged, or with $KILN_VERBOSE all goes to stderr */
  /* The CPUs of each NUMA node. The threads are shared out among the sets and stay on them, a run
   * keeps to one set, and each set packs its own copy of the weights. None: threads are free. */
  const kiln_cpu_set *cpu_sets;
  size_t cpu_set_count;
  /* The folder in which large models are kept ready to run, or "off"; NULL: $KILN_WEIGHT_CACHE, or
   * kiln/ in the user's cache folder. A model loads without it too. */
  const char *weight_cache;
  size_t weight_cache_bytes; /* its limit; 0: $KILN_WEIGHT_CACHE_BYTES, or 8 GiB */
} kiln_context_options;

/* `options` may be NULL. */
KILN_API kiln_status *kiln_context_create(const kiln_context_options *options, kiln_context **out);
/* Joins the workers. Release the context's runs and models first. Accepts NULL. */
KILN_API void kiln_context_destroy(kiln_context *context);
KILN_API int kiln_context_threads(const kiln_context *context);
/* How many of the CPU sets have threads; at least 1. */
KILN_API int kiln_context_cpu_sets(const kiln_context *context);
/* The instruction set whose kernels are in use, spelled as for `max_isa`. */
KILN_API const char *kiln_context_isa(const kiln_context *context);
/* Measure, for a few milliseconds each, the most that the calling thread can do in a second with
 * those kernels: float32 multiply-adds, and bytes read when it reads `bytes` over and over. */
KILN_API double kiln_context_peak_multiply_adds(const kiln_context *context);
KILN_API kiln_status *kiln_context_peak_bandwidth(const kiln_context *context, size_t bytes,
                                                  double *out);

/* ---- Engines other than Kiln's own: see plugin.h ---- */

/* Reports the plugins that Kiln can build, and then any others that are installed. Loads none. */
typedef void kiln_engine_visitor(void *user, const char *name, bool installed);
KILN_API kiln_status *kiln_engine_list(kiln_engine_visitor *visit, void *user);
/* Loads a plugin, and gives the formats that it reads, as a static list that ends with NULL; or
 * NULL if it takes operators, and so works with every format. */
KILN_API kiln_status *kiln_engine_formats(const char *name, const char *const **formats);

/* ---- Models ---- */

typedef struct kiln_model kiln_model;

/* What a model declares about one input or output. */
typedef struct kiln_tensor_info {
  const char *name;
  kiln_type type;
  int rank;                             /* -1 if any rank will do */
  int64_t shape[KILN_MAX_RANK];         /* -1 where the size is free */
  const char *dim_names[KILN_MAX_RANK]; /* of free sizes, or NULL; equal names are equal sizes */
  bool optional;                        /* a request, or a run's outputs, may leave it out */
  bool sequence;                        /* of any number of tensors, each of this type and shape */
  const char *const *aliases;           /* other names that a request may use for it */
  size_t alias_count;
} kiln_tensor_info;

typedef struct kiln_model_options {
  size_t struct_size;
  /* "kiln", the name of a plugin, or "fastest" for the winner of a race between those installed.
   * NULL: Kiln's own, or else a plugin that can run the model. */
  const char *engine;
  const char *precision; /* "f32", or "auto", which today also means float32 */
  const char *device;    /* "cpu" */
  size_t max_run_bytes;  /* a run that needs more memory is refused; 0: the machine's memory */
  int max_threads;       /* the most threads that one run uses; 0: all of the context's */
  /* Inputs for which the file also holds a value, as ONNX does with an initializer, are constants.
   * Those named here stay inputs, with that value as the default. Other names are passed over. */
  const char *const *optional_inputs;
  size_t optional_input_count;
  /* What the caller knows of the inputs, for files that say too little: TorchScript has no types or
   * shapes, and a GraphDef may be fed at any node. Only `name` is required: `type` may be
   * KILN_UNDEFINED and `rank` -1, and "" names a model's only input. What the file does say wins.
   */
  const kiln_tensor_info *inputs;
  size_t input_count;
  /* The outputs, for a format that does not name its own: GraphDef and TorchScript. */
  const char *const *outputs;
  size_t output_count;
  const char *signature; /* load only this one, as the default; NULL: all */
  const char *tags;      /* the graph of a SavedModel, with commas between tags; NULL: "serve" */
} kiln_model_options;

/* `path` is a file, whose format is told from its contents, or the folder of a SavedModel. The
 * model keeps no hold on files or on `data`. `options` may be NULL. */
KILN_API kiln_status *kiln_model_load(kiln_context *context, const char *path,
                                      const kiln_model_options *options, kiln_model **out);
KILN_API kiln_status *kiln_model_load_memory(kiln_context *context, const void *data, size_t bytes,
                                             const kiln_model_options *options, kiln_model **out);
/* The model's memory is returned once its runs are released too. Accepts NULL. */
KILN_API void kiln_model_release(kiln_model *model);

/* One way to call a model. Only a SavedModel has several; other formats have one, named
 * "serving_default". */
typedef struct kiln_signature {
  const char *name;
  const kiln_tensor_info *inputs;
  size_t input_count;
  const kiln_tensor_info *outputs;
  size_t output_count;
  /* NULL if requests may be joined along the first axis of each input that has a free one, while
   * they share the other inputs: Kiln has proven that row i of every output depends only on row i
   * of those inputs, and not on the batch's size or the row's place in it. Otherwise a phrase that
   * says what stands in the way, such as "node 'sum' (CumSum) may mix the rows of a batch". */
  const char *batch_dependence;
  const char *method; /* a SavedModel's, such as "tensorflow/serving/classify"; otherwise NULL */
} kiln_signature;

/* Signature 0 is the default; past the last one this returns NULL. It lives with the model. */
KILN_API const kiln_signature *kiln_model_signature(const kiln_model *model, size_t index);
/* The format that the model was read from, such as "onnx". */
KILN_API const char *kiln_model_format(const kiln_model *model);
/* The engine that was chosen for it, such as "kiln" or "onednn". */
KILN_API const char *kiln_model_engine(const kiln_model *model);
/* What runs where, such as "onednn runs 54 layers, kiln 4". */
KILN_API const char *kiln_model_providers(const kiln_model *model);
/* What loading did with the weight cache: "hit", "stored", "off", or "not used: " and a reason. */
KILN_API const char *kiln_model_weight_cache(const kiln_model *model);

typedef struct kiln_memory {
  size_t struct_size;
  size_t weight_bytes;     /* constants as the model file gave them */
  size_t packed_bytes;     /* constants rearranged for kernels */
  size_t plan_bytes;       /* cached plans */
  size_t activation_bytes; /* blocks in use by runs, or kept for the next */
  size_t cached_bytes;     /* those of packed_bytes that came from the weight cache */
} kiln_memory;

/* Fills as much of `*memory` as its struct_size covers. */
KILN_API void kiln_model_memory(kiln_model *model, kiln_memory *memory);

/* ---- Runs ---- */

/* One inference: in flight at first, and then the holder of its outputs. */
typedef struct kiln_run kiln_run;

/* The request and its arrays are copied. The tensors' `data` is borrowed until the run ends. */
typedef struct kiln_request {
  size_t struct_size;
  const char *signature; /* NULL: the default */
  /* Matched by name; a tensor whose name is NULL goes to the input at its own position. */
  const kiln_tensor *inputs;
  size_t input_count;
  /* The outputs wanted, or none for all. Only `name`, `data` and `bytes` are read: with `data`
   * set, the output is written there, and the run fails if it needs more than `bytes`. */
  const kiln_tensor *outputs;
  size_t output_count;
  int priority; /* higher goes first; among equals, the earlier deadline and then the older */
  uint64_t timeout_ns; /* from the call that starts the run; 0: none */
  bool profile;        /* record each kiln_layer */
  int cpu_set;         /* to run on, counting from 1; 0: the caller's own, or else the least busy */
  bool trace;          /* record each kiln_layer and each kiln_slice */
} kiln_request;

/* Runs to the end, computing on the calling thread too. */
KILN_API kiln_status *kiln_model_run(kiln_model *model, const kiln_request *request,
                                     kiln_run **out);

/* Called once, on a worker, when a run has ended. It must not block; it may wait on, read and
 * release this run, and start others. */
typedef void kiln_run_callback(void *user, kiln_run *run);

/* Checks the request and returns at once. `*out` is set before `done`, which may be NULL, can be
 * called. If this call fails, `done` is never called. */
KILN_API kiln_status *kiln_model_start(kiln_model *model, const kiln_request *request,
                                       kiln_run_callback *done, void *user, kiln_run **out);

/* Blocks until the run has ended, and returns how it ended. May be called again. */
KILN_API kiln_status *kiln_run_wait(kiln_run *run);
/* Asks the run to stop at its next tile. It then ends with KILN_CANCELLED, unless it was done. */
KILN_API void kiln_run_cancel(kiln_run *run);
/* Frees the outputs. A run in flight is first cancelled and waited for. Accepts NULL. */
KILN_API void kiln_run_release(kiln_run *run);

/* The outputs of a run that succeeded, in the order asked for. They live with the run. A sequence
 * may take several entries, and an optional output none. */
KILN_API const kiln_tensor *kiln_run_outputs(const kiln_run *run, size_t *count);

/* One step of a run: what ran, where, and for how long. A step in a loop is one layer, with the
 * work and time of all its calls, and the kernel and shape of the last. */
typedef struct kiln_layer {
  const char *name;
  const char *op;
  const char *const *sources; /* the nodes of the model file that became this layer */
  size_t source_count;
  const char *provider;  /* "kiln" */
  const char *kernel;    /* such as "winograd_f4", "view" or "reference" */
  const char *isa;       /* as kiln_context_isa */
  const char *precision; /* such as "f32" */
  const char *reason;    /* why no faster kernel was used, or NULL */
  int rank;              /* of the first output, as laid out in memory */
  int64_t shape[KILN_MAX_RANK];
  uint64_t multiply_adds; /* of the direct algorithm */
  uint64_t bytes;         /* inputs, weights and outputs; of a table, the rows looked up */
  uint64_t start_ns;      /* since the run began */
  uint64_t duration_ns;   /* that of a branch or loop leaves out the layers within it */
  uint64_t calls;
  const char *within;    /* the name of the If or Loop layer whose body has this one, or NULL */
  uint64_t weight_bytes; /* of `bytes`, the constants that it reads whole */
  uint64_t saved_multiply_adds; /* of `multiply_adds`, those that the kernel's algorithm avoids */
  /* For each input that an earlier layer computed, that layer's index. The inputs of a body come
   * from its If or Loop. None if a plugin ran the whole model. */
  const size_t *feeders;
  size_t feeder_count;
} kiln_layer;

/* Layer `index` of a profiled run that succeeded, or NULL past the last. It lives with the run. */
KILN_API const kiln_layer *kiln_run_layer(const kiln_run *run, size_t index);

/* A stretch of time in which one thread computed tiles of one layer. */
typedef struct kiln_slice {
  /* They differ for a chain, whose tiles pass through these two layers and all between, and for a
   * plugin that runs the whole model. */
  size_t first_layer, last_layer;
  uint64_t start_ns; /* by the system's monotonic clock */
  uint64_t duration_ns;
  uint64_t tiles;
  uint64_t thread; /* the system's number for it */
} kiln_slice;

/* A run records no more than these. */
#define KILN_MAX_SLICES 65536

/* Slice `index` of a traced run that succeeded, or NULL past the last. It lives with the run. */
KILN_API const kiln_slice *kiln_run_slice(const kiln_run *run, size_t index);

#ifdef __cplusplus
}
#endif

#endif
