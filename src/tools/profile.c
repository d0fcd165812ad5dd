#include "tools/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

enum { MOST_RUNS = 1001 };

/* `durations` holds MOST_RUNS for each layer. */
static kiln_status *time_layers(kiln_profile *profile, const kiln_request *request,
                                uint64_t *durations) {
  kiln_run *run;
  KILN_TRY(kiln_model_run(profile->trial->model, request, &run));
  for (size_t i = 0; i < profile->layer_count; i++) {
    const kiln_layer *layer = kiln_run_layer(run, i);
    durations[i * MOST_RUNS + profile->runs] = layer ? layer->duration_ns : 0;
  }
  kiln_run_release(run);
  profile->runs++;
  return NULL;
}

static void add_layer(kiln_kernel_total *total, const kiln_layer *layer) {
  total->layer_count++;
  total->sum.duration_ns += layer->duration_ns;
  total->sum.multiply_adds += layer->multiply_adds;
  total->sum.bytes += layer->bytes;
}

static kiln_kernel_total *total_of_kernel(kiln_profile *profile, const kiln_layer *layer) {
  for (size_t i = 0; i < profile->kernel_count; i++) {
    const kiln_layer *sum = &profile->kernels[i].sum;
    if (!strcmp(sum->kernel, layer->kernel) && !strcmp(sum->isa, layer->isa) &&
        !strcmp(sum->precision, layer->precision))
      return &profile->kernels[i];
  }
  const kiln_kernel_total added = {
      {.kernel = layer->kernel, .isa = layer->isa, .precision = layer->precision}};
  KILN_APPEND(profile->trial->arena, profile->kernels, profile->kernel_count, added);
  return &profile->kernels[profile->kernel_count - 1];
}

static int slowest_first(const void *a, const void *b) {
  const kiln_kernel_total *left = a, *right = b;
  return (left->sum.duration_ns < right->sum.duration_ns) -
         (left->sum.duration_ns > right->sum.duration_ns);
}

kiln_status *kiln_profile_measure(const kiln_trial *trial, double seconds, kiln_profile *out) {
  *out = (kiln_profile){trial};
  kiln_request request = kiln_trial_request(trial);
  request.profile = true;
  /* The first run plans, the second keeps what follows from shapes alone, and the third is typical.
   */
  kiln_run *warm_up;
  for (int i = 0; i < 3; i++) KILN_TRY(kiln_trial_run(trial, &request, &warm_up));
  for (const kiln_layer *layer; (layer = kiln_run_layer(warm_up, out->layer_count));)
    KILN_APPEND(trial->arena, out->layers, out->layer_count, *layer);

  uint64_t *durations = KILN_NEW(trial->arena, uint64_t, out->layer_count * MOST_RUNS);
  const uint64_t end = kiln_now_ns() + (uint64_t)(seconds * 1e9);
  do {
    KILN_TRY(time_layers(out, &request, durations));
  } while (out->runs < MOST_RUNS && kiln_now_ns() < end);

  for (size_t i = 0; i < out->layer_count; i++) {
    kiln_layer *layer = &out->layers[i];
    kiln_sort_durations(durations + i * MOST_RUNS, out->runs);
    layer->duration_ns = kiln_percentile(durations + i * MOST_RUNS, out->runs, 50);
    add_layer(total_of_kernel(out, layer), layer);
    add_layer(&out->total, layer);
  }
  if (out->kernels) qsort(out->kernels, out->kernel_count, sizeof *out->kernels, slowest_first);
  return NULL;
}
