/* kiln run: one inference, from .npy files to .npy files. */
#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "cli/trial_options.h"
#include "formats/npy.h"
#include "tools/table.h"

enum { LONGEST_FILE_STEM = 240, ELEMENTS_SHOWN = 6 };

static char *file_stem(kiln_arena *arena, const char *name) {
  char *stem = kiln_arena_printf(arena, "%.*s", LONGEST_FILE_STEM, name);
  for (char *c = stem; *c; c++)
    if (*c == '/' || (unsigned char)*c < ' ') *c = '_';
  if (strcmp(stem, "..") == 0) *stem = '_'; /* a sequence's stem names a folder */
  return stem;
}

/* The stems of the files of all of a model's outputs, by output name. A name that is a valid stem
 * is never changed; one that would become another's gets a number. */
static kiln_map file_stems(kiln_arena *arena, const kiln_signature *signature) {
  kiln_map stems = {.arena = arena}, taken = {.arena = arena};
  for (size_t i = 0; i < signature->output_count; i++) {
    const char *name = signature->outputs[i].name;
    kiln_map_put(&taken, name, strlen(name), arena);
  }
  for (size_t i = 0; i < signature->output_count; i++) {
    const char *name = signature->outputs[i].name;
    char *const plain = file_stem(arena, name);
    char *stem = plain;
    for (int n = 2; strcmp(plain, name) != 0 && kiln_map_get(&taken, stem, strlen(stem)); n++)
      stem = kiln_arena_printf(arena, "%s-%d", plain, n);
    kiln_map_put(&taken, stem, strlen(stem), arena);
    kiln_map_put(&stems, name, strlen(name), stem);
  }
  return stems;
}

static void add_first_elements(kiln_table *table, const kiln_tensor *tensor) {
  const size_t count = tensor->bytes / kiln_type_size(tensor->type);
  kiln_json_writer json = {.text = kiln_arena_text(table->arena)};
  kiln_json_elements(&json, NULL, tensor->type, tensor->data, KILN_MIN(count, ELEMENTS_SHOWN));
  kiln_table_cell(table, "%.*s%s", (int)json.text->size - 1, kiln_text_string(json.text),
                  count > ELEMENTS_SHOWN ? ",…]" : "]");
}

static bool is_sequence(const kiln_signature *signature, const char *name) {
  for (size_t i = 0; i < signature->output_count; i++)
    if (strcmp(signature->outputs[i].name, name) == 0) return signature->outputs[i].sequence;
  return false;
}

static kiln_status *run_model(kiln_invocation *invocation) {
  const kiln_trial_settings *settings = invocation->settings;
  kiln_arena *arena = invocation->arena;
  kiln_trial trial;
  KILN_TRY(kiln_cli_open_trial(invocation, &trial));
  const kiln_request request = kiln_trial_request(&trial);
  kiln_run *run;
  KILN_TRY(kiln_trial_run(&trial, &request, &run));

  if (settings->output_dir) KILN_TRY(kiln_folder_create(settings->output_dir));
  const kiln_map stems = file_stems(arena, trial.inputs.signature);
  kiln_table table = {arena, "<<<<"};
  size_t count;
  const kiln_tensor *outputs = kiln_run_outputs(run, &count);
  for (size_t i = 0, item = 0; i < count; i++) {
    const kiln_tensor *output = &outputs[i];
    const bool is_item = is_sequence(trial.inputs.signature, output->name);
    item = i && strcmp(output->name, outputs[i - 1].name) == 0 ? item + 1 : 0;
    if (is_item && output->rank != KILN_NO_ITEMS)
      kiln_table_cell(&table, "%s[%zu]", output->name, item);
    else
      kiln_table_cell(&table, "%s", output->name);
    kiln_table_cell(&table, "%s", kiln_type_name(output->type));
    if (output->rank == KILN_NO_ITEMS) {
      kiln_table_cell(&table, "%s", "");
      kiln_table_cell(&table, "%s", "an empty sequence");
      continue;
    }
    kiln_table_cell(&table, "%s", kiln_dims_label(output->shape, output->rank).text);
    if (!settings->output_dir) {
      add_first_elements(&table, output);
      continue;
    }
    const char *stem = kiln_map_get(&stems, output->name, strlen(output->name));
    const char *path = kiln_arena_printf(arena, "%s/%s", settings->output_dir, stem);
    if (is_item) KILN_TRY(kiln_folder_create(path));
    path = is_item ? kiln_arena_printf(arena, "%s/%zu.npy", path, item)
                   : kiln_arena_printf(arena, "%s.npy", path);
    KILN_TRY(kiln_npy_write(arena, path, output));
    kiln_table_cell(&table, "%s", path);
  }
  kiln_table_print(&table, stdout);
  return NULL;
}

static const kiln_option options[] = {
    {KILN_INPUT_OPTION},
    {KILN_TRIAL_OPTION("output-dir", "DIR",
                       "write each output to DIR/NAME.npy, where '/' in a name becomes '_' "
                       "(default: only print the first values)",
                       KILN_OPTION_TEXT, output_dir)},
    {KILN_OUTPUT_OPTION},
    {KILN_SIGNATURE_OPTION},
    {KILN_TAGS_OPTION},
    {0},
};

const kiln_command kiln_command_run = {
    .name = "run",
    .summary = "Run a model once, on .npy files",
    .usage = "MODEL --input NAME=FILE.npy ... [--output-dir DIR]",
    .description =
        "Runs MODEL once and lists its outputs. Each file must have the type and shape that the "
        "model declares; 'kiln info MODEL' shows them. For a sequence, give --input once for each "
        "item; "
        "the items of an output are written to DIR/NAME/0.npy and on.",
    .examples =
        "# In Python: numpy.save('cat.npy', pixels.astype('float32'))\n"
        "kiln run resnet50.onnx --input cat.npy --output-dir out\n"
        "\n"
        "# Several inputs, each by name\n"
        "kiln run bert.onnx --input input_ids=ids.npy --input attention_mask=mask.npy\n",
    .needs_model = true,
    .options = options,
    .settings_size = sizeof(kiln_trial_settings),
    .run = run_model,
};
