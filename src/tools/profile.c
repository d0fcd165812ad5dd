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

static kiln_status *add_floors(kiln_profile *profile) {
  uint64_t weight_bytes = 0;
  for (size_t i = 0; i < profile->layer_count; i++)
    weight_bytes += profile->layers[i].layer.weight_bytes / profile->layers[i].layer.calls;
  for (size_t i = 0; i < profile->layer_count; i++) {
    kiln_profile_row *row = &profile->layers[i];
    const kiln_layer *layer = &row->layer;
    row->has_floor = layer->bytes || layer->multiply_adds || !strcmp(layer->provider, "kiln");
    if (!row->has_floor) continue;
    KILN_TRY(kiln_floor_of(&profile->peaks, layer, weight_bytes, &row->floors));
    row->floor_ns = KILN_MAX(row->floors.compute_ns, row->floors.memory_ns);
    row->gap_ns = KILN_MAX((double)layer->duration_ns - row->floor_ns, 0);
  }
  return NULL;
}

static void add_row(kiln_profile_row *total, const kiln_profile_row *row) {
  total->layer_count++;
  total->has_floor |= row->has_floor;
  total->layer.duration_ns += row->layer.duration_ns;
  total->layer.multiply_adds += row->layer.multiply_adds;
  total->layer.saved_multiply_adds += row->layer.saved_multiply_adds;
  total->layer.bytes += row->layer.bytes;
  total->floors.compute_ns += row->floors.compute_ns;
  total->floors.memory_ns += row->floors.memory_ns;
  total->floor_ns += row->floor_ns;
  total->gap_ns += row->gap_ns;
}

static kiln_profile_row *total_of_kernel(kiln_profile *profile, const kiln_layer *layer) {
  for (size_t i = 0; i < profile->kernel_count; i++) {
    const kiln_layer *sum = &profile->kernels[i].layer;
    if (!strcmp(sum->provider, layer->provider) && !strcmp(sum->kernel, layer->kernel) &&
        !strcmp(sum->isa, layer->isa) && !strcmp(sum->precision, layer->precision))
      return &profile->kernels[i];
  }
  const kiln_profile_row added = {{.provider = layer->provider,
                                   .kernel = layer->kernel,
                                   .isa = layer->isa,
                                   .precision = layer->precision}};
  KILN_APPEND(profile->trial->arena, profile->kernels, profile->kernel_count, added);
  return &profile->kernels[profile->kernel_count - 1];
}

static int slowest_first(const void *a, const void *b) {
  const kiln_profile_row *left = a, *right = b;
  return (left->layer.duration_ns < right->layer.duration_ns) -
         (left->layer.duration_ns > right->layer.duration_ns);
}

kiln_status *kiln_profile_time_layers(const kiln_trial *trial, double seconds, kiln_profile *out) {
  *out = (kiln_profile){trial, .peaks = {trial->arena, trial->context}};
  kiln_request request = kiln_trial_request(trial);
  request.profile = true;
  kiln_run *warm_up;
  for (int i = 0; i < KILN_WARM_UP_RUNS; i++) KILN_TRY(kiln_trial_run(trial, &request, &warm_up));
  for (const kiln_layer *layer; (layer = kiln_run_layer(warm_up, out->layer_count));)
    KILN_APPEND(trial->arena, out->layers, out->layer_count, ((kiln_profile_row){*layer, 1}));

  uint64_t *durations = KILN_NEW(trial->arena, uint64_t, out->layer_count * MOST_RUNS);
  const uint64_t end = kiln_now_ns() + (uint64_t)(seconds * 1e9);
  do {
    KILN_TRY(time_layers(out, &request, durations));
  } while (out->runs < MOST_RUNS && kiln_now_ns() < end);

  for (size_t i = 0; i < out->layer_count; i++) {
    kiln_sort_durations(durations + i * MOST_RUNS, out->runs);
    out->layers[i].layer.duration_ns = kiln_percentile(durations + i * MOST_RUNS, out->runs, 50);
  }
  return NULL;
}

kiln_status *kiln_profile_measure(const kiln_trial *trial, double seconds, kiln_profile *out) {
  KILN_TRY(kiln_profile_time_layers(trial, seconds, out));
  KILN_TRY(add_floors(out));
  for (size_t i = 0; i < out->layer_count; i++) {
    add_row(total_of_kernel(out, &out->layers[i].layer), &out->layers[i]);
    add_row(&out->total, &out->layers[i]);
  }
  if (out->kernels) qsort(out->kernels, out->kernel_count, sizeof *out->kernels, slowest_first);
  return NULL;
}
