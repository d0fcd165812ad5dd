/* A model's config, as far as it can be understood without the model. It lives in an arena, on
 * which these functions need a guard, and does not change once its model is loaded. */
#ifndef KILN_SERVE_CONFIG_CONFIG_H
#define KILN_SERVE_CONFIG_CONFIG_H

#include "formats/proto_text.h"
#include "serve/model_config.pb-c.h"

/* How the server fills in what configs leave out. Zero suits `kiln serve`. */
typedef struct kiln_completion {
  bool disabled;    /* --disable-auto-complete-config */
  bool like_triton; /* by each backend's own rules, and holding clients to the batch size */
  bool has_batch_size;
  int batch_size; /* --backend-config=default-max-batch-size */
} kiln_completion;

typedef enum kiln_verdict {
  KILN_VERDICT_RUNS,
  KILN_VERDICT_FAULTY, /* its config or its files need mending */
  KILN_VERDICT_NEEDS_PLUGIN,
  KILN_VERDICT_UNSUPPORTED,
} kiln_verdict;

/* What loading one model needs at every step. */
typedef struct kiln_config {
  /* The loader sets these. */
  kiln_arena *arena;
  const kiln_log_sink *log;
  const char *name;   /* of the model */
  const char *folder; /* which holds the config and the label files */
  bool standalone;    /* outside a repository, so that no client expects Triton's quirks */
  bool declared;      /* by name and folder, which may get its first version later */
  bool in_background; /* the server is at work, and its requests go first */
  kiln_context *context;
  kiln_model_options options; /* the server's, until parameters override them */
  kiln_completion completion;

  /* Where it comes from. With none, it is empty. */
  const char *origin; /* as messages call it */
  kiln_string source;
  bool is_json;
  bool from_amd; /* it is the translation of a config of AMD Inference Server's */

  kiln_proto_text text;
  const Kiln__ModelConfig *written;
  const struct kiln_backend *backend; /* the model's file may narrow it down */
  int priority;
  int instances; /* runs at once, from instance_group or a backend's parameter; 0 if unset */
} kiln_config;

/* Takes configs/VARIANT.pbtxt, or else config.pbtxt, if either exists. `variant` may be NULL. */
kiln_status *kiln_config_use_file(kiln_config *config, const char *variant);
void kiln_config_use_json(kiln_config *config, const char *json);

/* Fills in the rest. Refuses settings that would change answers if ignored; with `warn`, logs each
 * other one that has no effect. */
kiln_status *kiln_config_parse(kiln_config *config, bool warn);
/* A copy of a parsed config that lives in `arena` alone. */
kiln_status *kiln_config_copy(const kiln_config *config, kiln_arena *arena, kiln_config *out);

/* NULL if the model is no ensemble. */
const Kiln__Ensemble *kiln_config_ensemble(const Kiln__ModelConfig *config);

/* Adds to `status` the file, and the line of `part` as in kiln_proto_text_line. */
kiln_status *kiln_config_locate(const kiln_config *config, const void *part, kiln_status *status);
/* A new KILN_INVALID_ARGUMENT, located in that way. */
kiln_status *kiln_config_error(const kiln_config *config, const void *part, const char *format, ...)
    KILN_PRINTF(3, 4);

/* Whether a relative path stays below the folder that it starts from. */
bool kiln_path_stays_inside(const char *path);
/* Reads a file below the model's folder into the arena, if it has no more than `limit` bytes. */
kiln_status *kiln_config_read_bounded(const kiln_config *config, const char *name, size_t limit,
                                      kiln_string *out);
/* The same, up to 64 MiB. */
kiln_status *kiln_config_read_file(const kiln_config *config, const char *name, kiln_string *out);

#endif
