/* A comparison of engines as text and as JSON. */
#include <math.h>
#include <string.h>

#include "tools/compare.h"
#include "tools/table.h"

static const kiln_entrant *baseline_of(const kiln_comparison *c) {
  return &c->entrants[c->baseline];
}

static bool agrees(const kiln_entrant *e) { return e->difference <= KILN_AGREEMENT; }

static void print_engines(const kiln_comparison *c, FILE *stream) {
  const kiln_entrant *baseline = baseline_of(c);
  kiln_table table = {c->arena, "<>>><<"};
  kiln_table_titles(&table, "Engine|Time|Speed|Load|Difference|What runs where");
  for (const kiln_entrant *e = c->entrants; e < c->entrants + c->count; e++) {
    kiln_table_cell(&table, "%s", e->engine);
    if (e->error) {
      kiln_table_titles(&table, "||||did not run");
      continue;
    }
    kiln_table_cell(&table, "%s", kiln_duration_label((double)e->median_ns).text);
    kiln_table_cell(&table, "%.2fx", (double)baseline->median_ns / (double)e->median_ns);
    kiln_table_cell(&table, "%s", kiln_duration_label((double)e->load_ns).text);
    if (e == baseline)
      kiln_table_titles(&table, "");
    else if (isinf(e->difference))
      kiln_table_titles(&table, "disagrees");
    else
      kiln_table_cell(&table, "%.2g%s", e->difference, agrees(e) ? "" : ", disagrees");
    kiln_table_cell(&table, "%s", e->providers);
  }
  fprintf(stream, "\nEngines (speed, and the relative error of the answer, are against %s)\n",
          baseline->engine);
  kiln_table_print(&table, stream);
  for (const kiln_entrant *e = c->entrants; e < c->entrants + c->count; e++)
    if (e->error)
      fprintf(stream, "\n%s did not run: %s\n", kiln_printable(c->arena, e->engine),
              kiln_printable(c->arena, e->error));
  if (c->count == 1) fputs("\nNo plugin is installed. `kiln info` lists them.\n", stream);
}

static void add_matches(kiln_table *table, const kiln_comparison *c, size_t row) {
  for (const kiln_entrant *e = c->entrants; e < c->entrants + c->count; e++) {
    if (!e->matches) continue;
    const kiln_match *match = &e->matches[row];
    if (match->layer_count)
      kiln_table_cell(table, "%s", kiln_duration_label((double)match->duration_ns).text);
    else
      kiln_table_titles(table, match->is_fused ? "fused" : "-");
  }
}

static void print_layers(const kiln_comparison *c, FILE *stream) {
  char *alignments = kiln_arena_printf(c->arena, "<<%*s", (int)c->count, "");
  size_t columns = 2;
  kiln_table table = {c->arena, alignments};
  kiln_table_titles(&table, "Layer|Operator");
  for (const kiln_entrant *e = c->entrants; e < c->entrants + c->count; e++) {
    if (!e->matches) continue;
    kiln_table_cell(&table, "%s", e->engine);
    alignments[columns++] = '>';
  }
  alignments[columns] = '\0';
  if (columns < 4) return;
  for (size_t i = 0; i < c->profile.layer_count; i++) {
    kiln_profile_add_layer_cells(&table, &c->profile, i);
    add_matches(&table, c, i);
  }
  kiln_table_titles(&table, "(others)|");
  add_matches(&table, c, c->profile.layer_count);
  fputs("\nLayers, matched by the file's nodes (fused: it counts in another row)\n", stream);
  kiln_table_print(&table, stream);
}

void kiln_comparison_print(const kiln_comparison *comparison, FILE *stream) {
  kiln_trial_print(&comparison->trial, stream);
  print_layers(comparison, stream);
  print_engines(comparison, stream);
}

static void write_engine(const kiln_entrant *e, kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "engine", e->engine);
  kiln_json_string(json, "error", e->error);
  if (!e->error) {
    kiln_json_double(json, "median_ms", (double)e->median_ns / 1e6);
    kiln_json_double(json, "load_ms", (double)e->load_ns / 1e6);
    kiln_json_double(json, "difference", e->difference);
    kiln_json_bool(json, "agrees", agrees(e));
    kiln_json_string(json, "providers", e->providers);
  }
  kiln_json_end_object(json);
}

static void write_matches(const kiln_comparison *c, size_t row, const char *key,
                          kiln_json_writer *json) {
  kiln_json_begin_object(json, key);
  for (const kiln_entrant *e = c->entrants; e < c->entrants + c->count; e++)
    if (e->matches && e->matches[row].layer_count)
      kiln_json_double(json, e->engine, (double)e->matches[row].duration_ns / 1e6);
  kiln_json_end_object(json);
}

void kiln_comparison_write_json(const kiln_comparison *c, kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_trial_write_json(&c->trial, json);
  kiln_json_begin_array(json, "engines");
  for (size_t i = 0; i < c->count; i++) write_engine(&c->entrants[i], json);
  kiln_json_end_array(json);
  kiln_json_begin_array(json, "layers");
  for (size_t i = 0; i < c->profile.layer_count; i++) {
    kiln_json_begin_object(json, NULL);
    kiln_layer_write_identity(&c->profile.layers[i].layer, json);
    write_matches(c, i, "time_ms", json);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  write_matches(c, c->profile.layer_count, "other_layers_ms", json);
  kiln_json_end_object(json);
}
