#include "tools/load/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/type.h"
#include "tools/inputs.h"

enum { MOST_SAMPLES = 16, MOST_INPUT_BYTES = 16 << 20, MOST_OUTPUT_BYTES = 64 << 20 };

static bool is_discrete(kiln_type type) {
  return type == KILN_STRING || kiln_type_is_integer(type);
}

static kiln_status *bound(kiln_samples *samples, size_t index, kiln_bounds bounds) {
  const kiln_tensor *input = &samples->inputs.tensors[index];
  if (index < samples->inputs.file_count)
    return kiln_invalid("input '%s' comes from a file", input->name);
  const kiln_type type = input->type == KILN_STRING ? KILN_INT64 : input->type;
  if (!kiln_type_is_real(type) || bounds.low < kiln_type_lowest(type) ||
      bounds.high > kiln_type_largest(type) ||
      (!kiln_type_is_float(type) &&
       (bounds.low != floor(bounds.low) || bounds.high != floor(bounds.high))))
    return kiln_invalid("input '%s' takes %s, which cannot hold its ends", input->name,
                        kiln_type_name(type));
  samples->bounds[index] = bounds;
  return NULL;
}

static kiln_status *apply_range(kiln_samples *samples, const char *text) {
  const char *equals = strrchr(text, '='), *low = equals ? equals + 1 : text;
  char *comma, *end;
  kiln_bounds bounds = {strtod(low, &comma), .origin = KILN_BOUNDS_GIVEN};
  bounds.high = strtod(comma + (*comma == ','), &end);
  if (comma == low || *comma != ',' || end == comma + 1 || *end || !(bounds.low <= bounds.high))
    return kiln_invalid("expected [NAME=]LOW,HIGH, as in input_ids=0,29999");
  const kiln_inputs *inputs = &samples->inputs;
  if (equals) {
    const char *name = kiln_arena_printf(inputs->arena, "%.*s", (int)(equals - text), text);
    const kiln_tensor *input = kiln_inputs_find(inputs, name);
    return input ? bound(samples, (size_t)(input - inputs->tensors), bounds)
                 : kiln_invalid("the model has no input '%s'", name);
  }
  size_t count = 0;
  for (size_t i = inputs->file_count; i < inputs->count; i++) {
    if (!is_discrete(inputs->tensors[i].type) || kiln_input_is_fixed(&inputs->tensors[i])) continue;
    KILN_TRY(bound(samples, i, bounds));
    count++;
  }
  return count ? NULL : kiln_invalid("no integers or strings are generated; start it with NAME=");
}

kiln_status *kiln_samples_init(const kiln_inputs *inputs, const char *const *ranges,
                               size_t range_count, kiln_samples *out) {
  *out = (kiln_samples){*inputs, KILN_NEW(inputs->arena, kiln_bounds, inputs->count)};
  size_t bytes = 0;
  for (size_t i = 0; i < inputs->count; i++) {
    const kiln_tensor *input = &inputs->tensors[i];
    bytes += input->bytes;
    if (i < inputs->file_count || kiln_input_is_fixed(input)) continue;
    if (is_discrete(input->type) || kiln_type_is_real(input->type))
      out->bounds[i] = (kiln_bounds){0, 1, KILN_BOUNDS_CHOSEN};
  }
  /* Those with a name come last, and so win. */
  for (int named = 0; named < 2; named++)
    for (size_t i = 0; i < range_count; i++)
      if (named == !!strchr(ranges[i], '='))
        KILN_TRY_IN(apply_range(out, ranges[i]), "--range %s", ranges[i]);
  bool varies = false;
  for (size_t i = 0; i < inputs->count; i++) varies |= out->bounds[i].origin != KILN_BOUNDS_NONE;
  const size_t fitting = MOST_INPUT_BYTES / KILN_MAX(bytes, 1);
  out->count = varies ? KILN_MIN(KILN_MAX(fitting, 2), MOST_SAMPLES) : 1;
  return NULL;
}

static void draw_values(kiln_arena *arena, kiln_bounds bounds, unsigned short seed[3],
                        kiln_tensor *tensor) {
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  const double width = bounds.high - bounds.low;
  for (size_t i = 0; i < tensor->bytes / kiln_type_size(tensor->type); i++) {
    const double part = erand48(seed);
    const double value = kiln_type_is_float(tensor->type) ? bounds.high - part * width
                                                          : bounds.low + floor(part * (width + 1));
    if (tensor->type == KILN_STRING) {
      const char *text = kiln_arena_printf(arena, "%.0f", value);
      ((kiln_string *)tensor->data)[i] = (kiln_string){text, strlen(text)};
    } else {
      kiln_store_real(tensor->type, tensor->data, i, value);
    }
  }
}

static kiln_status *send_sample(kiln_target *target, kiln_inputs inputs, size_t index) {
  const kiln_remote *remote = &target->remote;
  /* Two servers may each have their own name for a model's only input. */
  kiln_tensor only;
  if (inputs.count == 1 && remote->signature.input_count == 1) {
    only = inputs.tensors[0];
    only.name = remote->signature.inputs[0].name;
    inputs.tensors = &only;
  }
  KILN_TRY(kiln_remote_encode(remote, &inputs, &target->requests[index]));
  return kiln_remote_infer(remote, target->requests[index], &target->outputs[index]);
}

/* The same each time. Large answers to the first server cut the samples short. */
static kiln_status *send_samples(kiln_samples *samples, kiln_target *target, bool is_first) {
  size_t output_bytes = 0;
  kiln_arena *arena = samples->inputs.arena;
  unsigned short seed[3] = {0x330e, 0xabcd, 0x1234};
  for (size_t index = 0; index < samples->count; index++) {
    kiln_inputs inputs = samples->inputs;
    inputs.tensors = KILN_NEW(arena, kiln_tensor, inputs.count);
    for (size_t i = 0; i < inputs.count; i++) {
      inputs.tensors[i] = samples->inputs.tensors[i];
      if (samples->bounds[i].origin)
        draw_values(arena, samples->bounds[i], seed, &inputs.tensors[i]);
    }
    KILN_TRY_IN(send_sample(target, inputs, index), "%s", target->remote.url.text);
    const kiln_outputs outputs = target->outputs[index];
    for (size_t i = 0; i < outputs.count; i++) output_bytes += outputs.tensors[i].bytes;
    if (is_first && index && output_bytes > MOST_OUTPUT_BYTES) samples->count = index + 1;
  }
  return NULL;
}

/* Returns whether any input is left to `chosen`. */
static bool choose_bounds(kiln_samples *samples, kiln_bounds chosen) {
  bool any = false;
  for (size_t i = 0; i < samples->inputs.count; i++) {
    const kiln_type type = samples->inputs.tensors[i].type;
    if (samples->bounds[i].origin != KILN_BOUNDS_CHOSEN || !is_discrete(type)) continue;
    samples->bounds[i].low = chosen.low;
    samples->bounds[i].high = chosen.high;
    any = true;
  }
  return any;
}

static kiln_status *settle_ranges(kiln_samples *samples, kiln_target *target) {
  static const kiln_bounds ladder[] = {{0, 99}, {0, 9}, {0, 1}, {1, 1}};
  for (const kiln_bounds *rung = ladder;; rung++) {
    const bool can_narrow = choose_bounds(samples, *rung) && rung + 1 < ladder + KILN_COUNT(ladder);
    kiln_status *status = send_samples(samples, target, true);
    if (!status || kiln_driver_has_ended(target->remote.driver)) return status;
    if (!can_narrow) return kiln_inputs_blame(&samples->inputs, status);
    kiln_status_free(status);
  }
}

kiln_status *kiln_samples_draw(kiln_samples *samples, kiln_target *targets, size_t target_count) {
  for (kiln_target *target = targets; target < targets + target_count; target++) {
    target->requests = KILN_NEW(samples->inputs.arena, kiln_client_request, samples->count);
    target->outputs = KILN_NEW(samples->inputs.arena, kiln_outputs, samples->count);
    /* What only a later server refuses is a difference to report. */
    KILN_TRY(target == targets ? settle_ranges(samples, target)
                               : send_samples(samples, target, false));
  }
  return NULL;
}
