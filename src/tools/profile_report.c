/* A profile as text and as JSON. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/profile.h"
#include "tools/table.h"

enum { NAME_WIDTH = 36, BAR_WIDTH = 20 };

static double share_of(const kiln_profile *profile, const kiln_layer *layer) {
  return (double)layer->duration_ns / (double)KILN_MAX(profile->total.sum.duration_ns, 1);
}

/* Exporters' names are paths, whose ends tell them apart. */
static void add_name(kiln_table *table, const char *name, int depth) {
  const size_t size = strlen(name);
  const char *tail = size > NAME_WIDTH ? name + size - (NAME_WIDTH - 1) : name;
  while ((*tail & 0xc0) == 0x80) tail++;
  kiln_table_cell(table, "%*s%s%s", 2 * depth, "", tail == name ? "" : "…", tail);
}

static void add_kernel(kiln_table *table, const kiln_layer *layer) {
  kiln_table_cell(table, "%s", layer->kernel);
  kiln_table_cell(table, "%s %s", layer->isa, layer->precision);
}

/* Time, share and rate. */
static void add_cost(kiln_table *table, const kiln_profile *profile, const kiln_layer *layer) {
  const double time = (double)layer->duration_ns;
  kiln_table_cell(table, "%s", kiln_duration_label(time).text);
  kiln_table_cell(table, "%.1f%%", 100 * share_of(profile, layer));
  if (time < 1000) /* mostly the clock's own cost */
    kiln_table_cell(table, "%s", "");
  else if (layer->multiply_adds)
    kiln_table_cell(table, "%.1f GFLOP/s", 2 * (double)layer->multiply_adds / time);
  else
    kiln_table_cell(table, "%.1f GB/s   ", (double)layer->bytes / time);
}

typedef struct notes {
  const char **reasons;
  size_t count;
} notes;

static size_t note_number(kiln_arena *arena, notes *list, const char *reason) {
  for (size_t i = 0; i < list->count; i++)
    if (!strcmp(list->reasons[i], reason)) return i + 1;
  KILN_APPEND(arena, list->reasons, list->count, reason);
  return list->count;
}

/* How many branches and loops layer `index` is in. Each is listed before the layers of its body. */
static int depth_of(const kiln_profile *profile, size_t index) {
  int depth = 0;
  for (const char *within = profile->layers[index].within; within && index-- > 0;) {
    if (profile->layers[index].name != within) continue;
    within = profile->layers[index].within;
    depth++;
  }
  return depth;
}

static void add_operator(kiln_table *table, const kiln_layer *layer) {
  kiln_text *text = kiln_arena_text(table->arena);
  kiln_text_puts(text, layer->op);
  if (layer->source_count > 1) kiln_text_printf(text, " +%zu", layer->source_count - 1);
  if (layer->calls > 1) kiln_text_printf(text, " x%" PRIu64, layer->calls);
  kiln_table_cell(table, "%s", kiln_text_string(text));
}

static void print_layers(const kiln_profile *profile, FILE *stream) {
  kiln_arena *arena = profile->trial->arena;
  notes list = {0};
  kiln_table table = {arena, "<<<<<<>>>"};
  bool has_bodies = false;
  kiln_table_titles(&table, "Layer|Operator|Output|Kernel|Uses||Time|Share|Rate   ");
  for (size_t i = 0; i < profile->layer_count; i++) {
    const kiln_layer *layer = &profile->layers[i];
    has_bodies |= layer->within != NULL;
    add_name(&table, layer->name, depth_of(profile, i));
    add_operator(&table, layer);
    kiln_table_cell(&table, "%s", kiln_dims_label(layer->shape, layer->rank).text);
    add_kernel(&table, layer);
    if (layer->reason)
      kiln_table_cell(&table, "[%zu]", note_number(arena, &list, layer->reason));
    else
      kiln_table_cell(&table, "%s", "");
    add_cost(&table, profile, layer);
  }
  fputs("\nLayers, in order (+N: so many more nodes of the file are fused in)\n", stream);
  if (has_bodies)
    fputs("Those in a branch or loop are indented (xN: the time is that of N calls)\n", stream);
  kiln_table_print(&table, stream);
  if (list.count) fputs("\nWhy no faster kernel\n", stream);
  for (size_t i = 0; i < list.count; i++)
    fprintf(stream, "  [%zu] %s\n", i + 1, kiln_printable(arena, list.reasons[i]));
}

static void print_kernels(const kiln_profile *profile, FILE *stream) {
  kiln_table table = {profile->trial->arena, "<<>>>><"};
  kiln_table_titles(&table, "Kernel|Uses|Layers|Time|Share|Rate   |");
  for (size_t i = 0; i < profile->kernel_count; i++) {
    const kiln_kernel_total *total = &profile->kernels[i];
    add_kernel(&table, &total->sum);
    kiln_table_cell(&table, "%zu", total->layer_count);
    add_cost(&table, profile, &total->sum);
    static const char bar[] = "████████████████████";
    const long blocks = lround(share_of(profile, &total->sum) * BAR_WIDTH);
    kiln_table_cell(&table, "%.*s", (int)(blocks * (sizeof bar - 1) / BAR_WIDTH), bar);
  }
  kiln_table_titles(&table, "Total|");
  kiln_table_cell(&table, "%zu", profile->layer_count);
  add_cost(&table, profile, &profile->total.sum);
  kiln_table_cell(&table, "%s", "");
  fputs("\nKernels, slowest first\n", stream);
  kiln_table_print(&table, stream);
}

void kiln_profile_print(const kiln_profile *profile, FILE *stream) {
  kiln_trial_print(profile->trial, stream);
  print_layers(profile, stream);
  print_kernels(profile, stream);
  fprintf(stream,
          "\nTimes are medians of %zu run%s. GFLOP/s counts the direct algorithm's operations.\n",
          profile->runs, profile->runs > 1 ? "s" : "");
}

static void write_cost(const kiln_profile *profile, const kiln_layer *layer,
                       kiln_json_writer *json) {
  kiln_json_string(json, "kernel", layer->kernel);
  kiln_json_string(json, "isa", layer->isa);
  kiln_json_string(json, "precision", layer->precision);
  kiln_json_double(json, "time_ms", (double)layer->duration_ns / 1e6);
  kiln_json_double(json, "share", share_of(profile, layer));
  kiln_json_uint(json, "multiply_adds", layer->multiply_adds);
  kiln_json_uint(json, "bytes", layer->bytes);
}

static void write_layer(const kiln_profile *profile, const kiln_layer *layer,
                        kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "name", layer->name);
  kiln_json_string(json, "op", layer->op);
  kiln_json_begin_array(json, "sources");
  for (size_t i = 0; i < layer->source_count; i++) kiln_json_string(json, NULL, layer->sources[i]);
  kiln_json_end_array(json);
  kiln_json_elements(json, "shape", KILN_INT64, layer->shape, (size_t)layer->rank);
  kiln_json_string(json, "within", layer->within);
  kiln_json_uint(json, "calls", layer->calls);
  kiln_json_string(json, "provider", layer->provider);
  write_cost(profile, layer, json);
  kiln_json_string(json, "reason", layer->reason);
  kiln_json_end_object(json);
}

void kiln_profile_write_json(const kiln_profile *profile, kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_trial_write_json(profile->trial, json);
  kiln_json_uint(json, "runs", profile->runs);
  kiln_json_double(json, "total_ms", (double)profile->total.sum.duration_ns / 1e6);
  kiln_json_begin_array(json, "layers");
  for (size_t i = 0; i < profile->layer_count; i++) write_layer(profile, &profile->layers[i], json);
  kiln_json_end_array(json);
  kiln_json_begin_array(json, "kernels");
  for (size_t i = 0; i < profile->kernel_count; i++) {
    kiln_json_begin_object(json, NULL);
    write_cost(profile, &profile->kernels[i].sum, json);
    kiln_json_uint(json, "layers", profile->kernels[i].layer_count);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  kiln_json_end_object(json);
}
