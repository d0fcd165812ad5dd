/* A model's config.pbtxt, as far as it can be understood without the model. It lives in an arena,
 * on which these functions need a guard, and does not change once it has been read. */
#ifndef KILN_SERVE_CONFIG_H
#define KILN_SERVE_CONFIG_H

#include "formats/proto_text.h"
#include "serve/model_config.pb-c.h"

/* How the server fills in what configs leave out. Zero suits `kiln serve`. */
typedef struct kiln_completion {
  bool disabled;    /* --disable-auto-complete-config */
  bool like_triton; /* by each backend's own rules, and holding clients to the batch size */
  bool has_batch_size;
  int batch_size; /* --backend-config=default-max-batch-size */
} kiln_completion;

/* What loading one model needs at every step. */
typedef struct kiln_config {
  kiln_arena *arena;
  const kiln_log_sink *log;
  const char *name;           /* of the model */
  const char *folder;         /* which holds the config and the label files */
  bool standalone;            /* outside a repository, so that no client expects Triton's quirks */
  kiln_model_options options; /* the server's, overridden by `kiln.*` parameters */
  kiln_completion completion;
  int priority;
  int instances; /* runs at once, from instance_group or a backend's parameter; 0 if unset */
  kiln_proto_text text;
  const Kiln__ModelConfig *written; /* empty if there is no file */
} kiln_config;

/* Fills in the rest of a config whose fields up to `options` are set. Refuses settings that would
 * change answers if ignored, and logs each other one that has no effect. */
kiln_status *kiln_config_read(kiln_config *config, bool has_file);

/* An error that gives the line of `part`, as in kiln_proto_text_line. */
kiln_status *kiln_config_error(const kiln_config *config, const void *part, const char *format, ...)
    KILN_PRINTF(3, 4);

/* Reads a small file of the model's folder into the arena. */
kiln_status *kiln_config_read_file(const kiln_config *config, const char *name, kiln_string *out);

/* A backend whose models Kiln takes over, with its platform ("" if none) and usual file. */
typedef struct kiln_backend {
  const char *name, *platform, *file;
} kiln_backend;

/* The backends that the config allows, one by one from `*cursor` = 0; NULL after the last. */
const kiln_backend *kiln_config_next_backend(const kiln_config *config, size_t *cursor);

#endif
