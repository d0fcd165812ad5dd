/* kiln info: what Kiln uses of this machine, or what a model takes and how to call it. */
#include <inttypes.h>

#include "base/cpu.h"
#include "cli/trial_options.h"
#include "serve/config/config_text.h"
#include "tools/curl.h"
#include "tools/table.h"

static void print_tensors(kiln_arena *arena, const char *heading, const kiln_tensor_info *tensors,
                          size_t count) {
  kiln_table table = {arena, "<<<<"};
  for (const kiln_tensor_info *info = tensors; info < tensors + count; info++) {
    kiln_text *sizes = kiln_arena_text(arena);
    for (int axis = 0; axis < info->rank; axis++) {
      if (axis) kiln_text_puts(sizes, ", ");
      if (info->shape[axis] >= 0)
        kiln_text_printf(sizes, "%" PRId64, info->shape[axis]);
      else
        kiln_text_puts(sizes, info->dim_names[axis] ? info->dim_names[axis] : "?");
    }
    kiln_table_cell(&table, "%s", info->name);
    kiln_table_cell(&table, "%s", kiln_type_name(info->type));
    kiln_table_cell(&table, info->rank < 0 ? "any shape%s" : "[%s]", kiln_text_string(sizes));
    kiln_text *remarks = kiln_arena_text(arena);
    if (info->optional) kiln_text_puts(remarks, "optional");
    if (info->sequence) kiln_text_printf(remarks, "%ssequence", info->optional ? " " : "");
    for (size_t i = 0; i < info->alias_count; i++)
      kiln_text_printf(remarks, "%s%s%s", remarks->size ? ", " : "", i ? "" : "also named ",
                       info->aliases[i]);
    kiln_table_cell(&table, "%s", kiln_text_string(remarks));
  }
  printf("\n%s\n", heading);
  kiln_table_print(&table, stdout);
}

static void print_signatures(const kiln_trial *trial) {
  if (!kiln_model_signature(trial->model, 1)) return;
  fputs("\nSignatures (--signature NAME shows another)\n ", stdout);
  const kiln_signature *signature;
  for (size_t i = 0; (signature = kiln_model_signature(trial->model, i)); i++)
    printf("%s %s%s", i ? "," : "", kiln_printable(trial->arena, signature->name),
           i ? "" : " (shown)");
  putchar('\n');
}

static kiln_status *print_request(kiln_trial *trial) {
  kiln_text *name = kiln_arena_text(trial->arena), *command = kiln_arena_text(trial->arena);
  kiln_status *no_shape = kiln_inputs_add_default_shapes(&trial->inputs);
  if (no_shape) {
    printf("No example request: %s\n", kiln_printable(trial->arena, kiln_status_message(no_shape)));
    kiln_status_free(no_shape);
    return NULL;
  }
  kiln_served_name(trial->path, name);
  kiln_curl_command(&trial->inputs, kiln_text_string(name), command);
  puts("A request, once 'kiln serve MODEL' is running\n");
  return kiln_print_text(command, stdout);
}

static void print_engine(void *user, const char *name, bool installed) {
  (void)user;
  printf(installed ? "  %-14s installed; `kiln check --engine %s` tries it\n"
                   : "  %-14s not installed; `make plugin-%s` installs it\n",
         name, name);
}

static kiln_status *info(kiln_invocation *invocation) {
  kiln_arena *arena = invocation->arena;
  kiln_trial trial;
  KILN_TRY(kiln_cli_open_trial(invocation, &trial));
  if (!trial.model) {
    printf("Version          %s\nCPU              %s\nInstruction set  %s\nThreads          %d\n",
           kiln_version(), kiln_cpu_info()->name, kiln_context_isa(trial.context),
           kiln_context_threads(trial.context));
    puts("\nEngines\n  kiln           built in");
    return kiln_engine_list(print_engine, NULL);
  }
  const kiln_signature *signature = trial.inputs.signature;
  kiln_memory memory = {.struct_size = sizeof memory};
  kiln_model_memory(trial.model, &memory);
  printf("%s: %s, %s of weights\n", kiln_printable(arena, trial.path),
         kiln_model_format(trial.model), kiln_bytes_label((double)memory.weight_bytes).text);
  print_signatures(&trial);
  print_tensors(arena, "Inputs", signature->inputs, signature->input_count);
  print_tensors(arena, "Outputs", signature->outputs, signature->output_count);

  kiln_text *config = kiln_arena_text(arena);
  KILN_TRY(kiln_config_text(kiln_model_format(trial.model), signature, config));
  puts("\nA config.pbtxt (the model is also served without one)\n");
  KILN_TRY(kiln_print_text(config, stdout));
  return print_request(&trial);
}

static const kiln_option options[] = {
    {KILN_SHAPE_OPTION}, {KILN_OUTPUT_OPTION}, {KILN_SIGNATURE_OPTION}, {KILN_TAGS_OPTION}, {0},
};

const kiln_command kiln_command_info = {
    .name = "info",
    .summary = "Show a model's tensors and how to call it, or this machine",
    .usage = "[MODEL]",
    .description =
        "With MODEL, prints its inputs and outputs, a config.pbtxt for it, and a curl command that "
        "sends it a request. Without, prints Kiln's version, the CPU, and the instruction set and "
        "threads that Kiln uses on it, and the engines.",
    .examples =
        "kiln info resnet50.onnx\n"
        "\n"
        "# Send the example request to a running 'kiln serve bert.onnx'\n"
        "kiln info bert.onnx --shape input_ids=1,8 | tail -n 1 | sh\n"
        "\n"
        "# What an older CPU would get\n"
        "KILN_MAX_ISA=portable kiln info\n",
    .options = options,
    .settings_size = sizeof(kiln_trial_settings),
    .run = info,
};
