/* The options of the commands that try a model out: run, bench, explain and info. */
#ifndef KILN_CLI_TRIAL_OPTIONS_H
#define KILN_CLI_TRIAL_OPTIONS_H

#include "cli/cli.h"
#include "tools/trial.h"

/* Each command's table names the fields that it uses. */
typedef struct kiln_trial_settings {
  kiln_arguments inputs, shapes, outputs;
  const char *output_dir, *signature, *tags, *html;
  size_t batch;
  double seconds;
  bool json;
  bool free_batch; /* where --input and --shape declare an input, its first axis stays free */
} kiln_trial_settings;

/* Rows for those tables. */
#define KILN_TRIAL_OPTION(name, value, help, kind, field) \
  name, value, help, kind, offsetof(kiln_trial_settings, field)
#define KILN_INPUT_OPTION                                                                    \
  KILN_TRIAL_OPTION("input", "NAME=FILE.npy",                                                \
                    "an input, saved by numpy.save; repeat for each. If the model has only " \
                    "one, NAME= may be left out",                                            \
                    KILN_OPTION_LIST, inputs)
#define KILN_SHAPE_OPTION                                                                     \
  KILN_TRIAL_OPTION("shape", "NAME=1,128",                                                    \
                    "the shape of a generated input. Other free sizes follow those of the "   \
                    "same name, or else are 1 on the first axis, 3x224x224 for an image and " \
                    "128 elsewhere",                                                          \
                    KILN_OPTION_LIST, shapes)
#define KILN_BATCH_OPTION                                                                         \
  KILN_TRIAL_OPTION("batch", "N", "the size of a free first axis (default: 1)", KILN_OPTION_SIZE, \
                    batch),                                                                       \
      1, INT32_MAX
#define KILN_OUTPUT_OPTION                                                               \
  KILN_TRIAL_OPTION("output", "NAME",                                                    \
                    "an output to compute; repeat for more (default: all). In a frozen " \
                    "TensorFlow graph it may be any tensor",                             \
                    KILN_OPTION_LIST, outputs)
#define KILN_SIGNATURE_OPTION                                                          \
  KILN_TRIAL_OPTION("signature", "NAME", "of a SavedModel (default: serving_default)", \
                    KILN_OPTION_TEXT, signature)
#define KILN_TAGS_OPTION                                                                         \
  KILN_TRIAL_OPTION("tags", "A,B", "of a SavedModel's graph (default: serve)", KILN_OPTION_TEXT, \
                    tags)
#define KILN_JSON_OPTION \
  KILN_TRIAL_OPTION("json", NULL, "print one JSON object", KILN_OPTION_SWITCH, json)

/* Loads the model, if one is named, and applies --input and --shape. */
kiln_status *kiln_cli_open_trial(const kiln_invocation *invocation, kiln_trial *out);
/* The same, and generates every required input that no file gave. */
kiln_status *kiln_cli_open_full_trial(const kiln_invocation *invocation, kiln_trial *out);
/* Those inputs alone, for a model that is elsewhere. `*inputs` starts empty. */
kiln_status *kiln_cli_make_inputs(const kiln_trial_settings *settings, kiln_inputs *inputs);

#endif
