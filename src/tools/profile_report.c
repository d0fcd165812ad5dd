/* A profile as text and as JSON. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/profile.h"

enum { NAME_WIDTH = 36, BAR_WIDTH = 20, MOST_SOURCES = 4 };

static double share_of(const kiln_profile *profile, const kiln_layer *layer) {
  return (double)layer->duration_ns / (double)KILN_MAX(profile->total.layer.duration_ns, 1);
}

/* Which floor is the higher, or NULL for a layer that does no work. */
static const char *bound_of(const kiln_profile_row *row) {
  if (row->floor_ns <= 0) return NULL;
  return row->floors.compute_ns >= row->floors.memory_ns ? "compute" : "memory";
}

/* Exporters' names are paths, whose ends tell them apart. */
static void add_name(kiln_table *table, const char *name, int depth) {
  const size_t size = strlen(name);
  const char *tail = size > NAME_WIDTH ? name + size - (NAME_WIDTH - 1) : name;
  while ((*tail & 0xc0) == 0x80) tail++;
  kiln_table_cell(table, "%*s%s%s", 2 * depth, "", tail == name ? "" : "…", tail);
}

#define KERNEL_TITLES "Provider|Kernel|Uses"

static void add_kernel(kiln_table *table, const kiln_layer *layer) {
  kiln_table_cell(table, "%s", layer->provider);
  kiln_table_cell(table, "%s", layer->kernel);
  kiln_table_cell(table, "%s%s%s", layer->isa, *layer->isa ? " " : "", layer->precision);
}

#define COST_ALIGNMENTS ">>>><>"

static void add_cost_titles(kiln_table *table, const kiln_profile *profile) {
  kiln_table_titles(table, "Time|Share");
  kiln_table_titles(table, profile->total.has_floor ? "Rate   |Floor|Bound|Gap" : "|||");
}

static void add_cost(kiln_table *table, const kiln_profile *profile, const kiln_profile_row *row) {
  const kiln_layer *layer = &row->layer;
  const double time = (double)layer->duration_ns;
  kiln_table_cell(table, "%s", kiln_duration_label(time).text);
  kiln_table_cell(table, "%.1f%%", 100 * share_of(profile, layer));
  if (!row->has_floor) {
    kiln_table_titles(table, "|||");
    return;
  }
  if (time < 1000) /* mostly the clock's own cost */
    kiln_table_cell(table, "%s", "");
  else if (layer->multiply_adds)
    kiln_table_cell(table, "%.1f GFLOP/s", 2 * (double)layer->multiply_adds / time);
  else
    kiln_table_cell(table, "%.1f GB/s   ", (double)layer->bytes / time);
  const char *bound = bound_of(row);
  kiln_table_cell(table, "%s", bound ? kiln_duration_label(row->floor_ns).text : "");
  kiln_table_cell(table, "%s", bound ? bound : "");
  const bool is_below = bound && row->gap_ns <= 0;
  kiln_table_cell(table, "%s", is_below ? "below" : kiln_duration_label(row->gap_ns).text);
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
  for (const char *within = profile->layers[index].layer.within; within && index-- > 0;) {
    if (profile->layers[index].layer.name != within) continue;
    within = profile->layers[index].layer.within;
    depth++;
  }
  return depth;
}

void kiln_profile_add_layer_cells(kiln_table *table, const kiln_profile *profile, size_t index) {
  const kiln_layer *layer = &profile->layers[index].layer;
  add_name(table, layer->name, depth_of(profile, index));
  kiln_text *text = kiln_arena_text(table->arena);
  kiln_text_puts(text, layer->op);
  if (layer->source_count > 1) kiln_text_printf(text, " +%zu", layer->source_count - 1);
  if (layer->calls > 1) kiln_text_printf(text, " x%" PRIu64, layer->calls);
  kiln_table_cell(table, "%s", kiln_text_string(text));
}

/* A layer that is just the node of its name is left out. */
static void print_sources(const kiln_profile *profile, FILE *stream) {
  kiln_table table = {profile->trial->arena, "<<"};
  for (size_t i = 0; i < profile->layer_count; i++) {
    const kiln_layer *layer = &profile->layers[i].layer;
    if (!layer->source_count || (layer->source_count == 1 && !strcmp(*layer->sources, layer->name)))
      continue;
    kiln_text *nodes = kiln_arena_text(table.arena);
    for (size_t k = 0; k < KILN_MIN(layer->source_count, MOST_SOURCES); k++)
      kiln_text_printf(nodes, "%s%s", k ? ", " : "", layer->sources[k]);
    if (layer->source_count > MOST_SOURCES)
      kiln_text_printf(nodes, " and %zu more", layer->source_count - MOST_SOURCES);
    add_name(&table, layer->name, 0);
    kiln_table_cell(&table, "%s", kiln_text_string(nodes));
  }
  if (table.cell_count) fputs("\nThe nodes of the file that became each layer\n", stream);
  kiln_table_print(&table, stream);
}

static void print_layers(const kiln_profile *profile, FILE *stream) {
  kiln_arena *arena = profile->trial->arena;
  notes list = {0};
  kiln_table table = {arena, "<<<<<<<" COST_ALIGNMENTS};
  bool has_bodies = false;
  kiln_table_titles(&table, "Layer|Operator|Output|" KERNEL_TITLES "|");
  add_cost_titles(&table, profile);
  for (size_t i = 0; i < profile->layer_count; i++) {
    const kiln_layer *layer = &profile->layers[i].layer;
    has_bodies |= layer->within != NULL;
    kiln_profile_add_layer_cells(&table, profile, i);
    const bool has_shape = layer->rank || profile->layers[i].has_floor;
    kiln_table_cell(&table, "%s", has_shape ? kiln_dims_label(layer->shape, layer->rank).text : "");
    add_kernel(&table, layer);
    if (layer->reason)
      kiln_table_cell(&table, "[%zu]", note_number(arena, &list, layer->reason));
    else
      kiln_table_cell(&table, "%s", "");
    add_cost(&table, profile, &profile->layers[i]);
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
  kiln_table table = {profile->trial->arena, "<<<>" COST_ALIGNMENTS "<"};
  kiln_table_titles(&table, KERNEL_TITLES "|Layers");
  add_cost_titles(&table, profile);
  kiln_table_titles(&table, "");
  for (size_t i = 0; i < profile->kernel_count; i++) {
    const kiln_profile_row *total = &profile->kernels[i];
    add_kernel(&table, &total->layer);
    kiln_table_cell(&table, "%zu", total->layer_count);
    add_cost(&table, profile, total);
    static const char bar[] = "████████████████████";
    const long blocks = lround(share_of(profile, &total->layer) * BAR_WIDTH);
    kiln_table_cell(&table, "%.*s", (int)(blocks * (sizeof bar - 1) / BAR_WIDTH), bar);
  }
  kiln_table_titles(&table, "Total||");
  kiln_table_cell(&table, "%zu", profile->layer_count);
  add_cost(&table, profile, &profile->total);
  kiln_table_cell(&table, "%s", "");
  fputs("\nKernels, slowest first\n", stream);
  kiln_table_print(&table, stream);
}

static void print_peaks(const kiln_peaks *peaks, FILE *stream) {
  kiln_table table = {peaks->arena, "<>"};
  kiln_table_cell(&table, "Multiply-adds in float32");
  kiln_table_cell(&table, "%.1f GFLOP/s", 2 * peaks->multiply_adds / 1e9);
  for (int i = 0; i < KILN_LEVEL_COUNT; i++) {
    if (peaks->bytes[i] <= 0) continue;
    kiln_table_cell(&table, "Reading %s", kiln_bytes_label(ldexp(KILN_FIRST_LEVEL_BYTES, i)).text);
    kiln_table_cell(&table, "%.1f GB/s   ", peaks->bytes[i] / 1e9);
  }
  fputs("\nPeaks of this machine, which set the floors\n", stream);
  kiln_table_print(&table, stream);
}

void kiln_profile_print(const kiln_profile *profile, FILE *stream) {
  kiln_trial_print(profile->trial, stream);
  print_sources(profile, stream);
  print_layers(profile, stream);
  if (profile->total.has_floor) print_peaks(&profile->peaks, stream);
  print_kernels(profile, stream);
  fprintf(stream, "\nTimes are medians of %zu run%s. ", profile->runs,
          profile->runs > 1 ? "s" : "");
  fputs(
      profile->total.has_floor
          ? "Gap is the time above the floor, summed layer by layer.\n"
            "Rates count the direct algorithm's operations, and floors those of the one that ran.\n"
          : "There are no floors, as the engine does not count its work.\n",
      stream);
}

static void write_floor(const kiln_profile_row *row, kiln_json_writer *json) {
  kiln_json_double(json, "floor_ms", row->has_floor ? row->floor_ns / 1e6 : NAN);
  kiln_json_double(json, "gap_ms", row->has_floor ? row->gap_ns / 1e6 : NAN);
}

static void write_peaks(const kiln_peaks *peaks, kiln_json_writer *json) {
  kiln_json_double(json, "peak_multiply_adds_per_second",
                   peaks->multiply_adds > 0 ? peaks->multiply_adds : NAN);
  kiln_json_begin_array(json, "bandwidths");
  for (int i = 0; i < KILN_LEVEL_COUNT; i++) {
    if (peaks->bytes[i] <= 0) continue;
    kiln_json_begin_object(json, NULL);
    kiln_json_uint(json, "bytes", (uint64_t)KILN_FIRST_LEVEL_BYTES << i);
    kiln_json_double(json, "bytes_per_second", peaks->bytes[i]);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
}

static void write_cost(const kiln_profile *profile, const kiln_profile_row *row,
                       kiln_json_writer *json) {
  const kiln_layer *layer = &row->layer;
  kiln_json_string(json, "provider", layer->provider);
  kiln_json_string(json, "kernel", layer->kernel);
  kiln_json_string(json, "isa", layer->isa);
  kiln_json_string(json, "precision", layer->precision);
  kiln_json_double(json, "time_ms", (double)layer->duration_ns / 1e6);
  kiln_json_double(json, "share", share_of(profile, layer));
  kiln_json_uint(json, "multiply_adds", layer->multiply_adds);
  kiln_json_uint(json, "saved_multiply_adds", layer->saved_multiply_adds);
  kiln_json_uint(json, "bytes", layer->bytes);
  kiln_json_double(json, "compute_floor_ms", row->floors.compute_ns / 1e6);
  kiln_json_double(json, "memory_floor_ms", row->floors.memory_ns / 1e6);
  kiln_json_string(json, "bound", bound_of(row));
  write_floor(row, json);
}

void kiln_layer_write_identity(const kiln_layer *layer, kiln_json_writer *json) {
  kiln_json_string(json, "name", layer->name);
  kiln_json_string(json, "op", layer->op);
  kiln_json_begin_array(json, "sources");
  for (size_t i = 0; i < layer->source_count; i++) kiln_json_string(json, NULL, layer->sources[i]);
  kiln_json_end_array(json);
}

static void write_layer(const kiln_profile *profile, const kiln_profile_row *row,
                        kiln_json_writer *json) {
  const kiln_layer *layer = &row->layer;
  kiln_json_begin_object(json, NULL);
  kiln_layer_write_identity(layer, json);
  kiln_json_begin_array(json, "feeders");
  for (size_t i = 0; i < layer->feeder_count; i++) kiln_json_uint(json, NULL, layer->feeders[i]);
  kiln_json_end_array(json);
  kiln_json_elements(json, "shape", KILN_INT64, layer->shape, (size_t)layer->rank);
  kiln_json_string(json, "within", layer->within);
  kiln_json_uint(json, "calls", layer->calls);
  write_cost(profile, row, json);
  kiln_json_string(json, "reason", layer->reason);
  kiln_json_end_object(json);
}

void kiln_profile_write_json(const kiln_profile *profile, kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_trial_write_json(profile->trial, json);
  kiln_json_uint(json, "runs", profile->runs);
  kiln_json_double(json, "total_ms", (double)profile->total.layer.duration_ns / 1e6);
  write_floor(&profile->total, json);
  write_peaks(&profile->peaks, json);
  kiln_json_begin_array(json, "layers");
  for (size_t i = 0; i < profile->layer_count; i++) write_layer(profile, &profile->layers[i], json);
  kiln_json_end_array(json);
  kiln_json_begin_array(json, "kernels");
  for (size_t i = 0; i < profile->kernel_count; i++) {
    kiln_json_begin_object(json, NULL);
    write_cost(profile, &profile->kernels[i], json);
    kiln_json_uint(json, "layers", profile->kernels[i].layer_count);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  kiln_json_end_object(json);
}
