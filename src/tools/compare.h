/* One model on each engine, side by side. Everything needs a guard on the comparison's arena. */
#ifndef KILN_TOOLS_COMPARE_H
#define KILN_TOOLS_COMPARE_H

#include "tools/profile.h"

/* The time that an engine gives to one of the baseline's layers. */
typedef struct kiln_match {
  uint64_t duration_ns;
  size_t layer_count; /* of the engine's */
  bool is_fused;      /* a layer that counts in another row has some of its nodes */
} kiln_match;

typedef struct kiln_entrant {
  const char *engine;
  const char *error; /* why it did not run; then nothing else is set */
  const char *providers;
  uint64_t load_ns, median_ns;
  double difference; /* the largest of any output, as kiln_tensor_difference */
  /* For each of the baseline's layers, and last for the engine's layers that match none. NULL if
   * none matches. */
  kiln_match *matches;
} kiln_entrant;

typedef struct kiln_comparison {
  kiln_arena *arena;
  /* The first engine that ran, whose inputs the others get and whose answer they should give. */
  size_t baseline;
  kiln_trial trial;
  kiln_profile profile;
  kiln_run *answer;

  kiln_entrant *entrants; /* Kiln's own, and then those that are installed */
  size_t count;
} kiln_comparison;

/* Opens the model on `engine`, with inputs, in `arena`, which is guarded. */
typedef kiln_status *kiln_trial_opener(void *user, kiln_arena *arena, const char *engine,
                                       kiln_trial *out);

/* Times each engine for about `seconds`, and its layers for as long. Fails only if none ran. */
kiln_status *kiln_compare_engines(kiln_arena *arena, kiln_trial_opener *open, void *user,
                                  double seconds, kiln_comparison *out);

void kiln_comparison_print(const kiln_comparison *comparison, FILE *stream);
void kiln_comparison_write_json(const kiln_comparison *comparison, kiln_json_writer *json);

#endif
