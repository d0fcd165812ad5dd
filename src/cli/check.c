/* Loads each model of a repository as the server would, and says how that went. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cli/check_engine.h"
#include "formats/plain_text.h"
#include "serve/config/layout.h"
#include "serve/control/repository.h"

typedef struct settings {
  bool strict;
} settings;

typedef struct checker {
  kiln_arena *arena;
  kiln_repository *repository;
  const char *topic; /* how warnings about the model at hand start; "" takes them all */
  kiln_text *warnings;
  size_t verdicts[KILN_VERDICT_UNSUPPORTED + 1];
} checker;

static const char *const verdict_names[] = {
    [KILN_VERDICT_RUNS] = "runs",
    [KILN_VERDICT_FAULTY] = "has an error",
    [KILN_VERDICT_NEEDS_PLUGIN] = "needs a plugin",
    [KILN_VERDICT_UNSUPPORTED] = "unsupported",
};

/* Errors come from the index, and an ensemble's steps have their own turn. */
static void keep_warning(void *user, kiln_log_level level, const char *line) {
  checker *c = user;
  if (level == KILN_LOG_WARNING && !strncmp(line, c->topic, strlen(c->topic)))
    kiln_text_printf(c->warnings, "  warning: %s\n", line + strlen(c->topic));
}

static void print_warnings(checker *c) {
  fputs(kiln_text_string(c->warnings), stdout);
  kiln_text_free(c->warnings);
}

static void print_line(const char *start, const char *text, const char *end) {
  kiln_text escaped = {0};
  kiln_text_append_escaped(&escaped, text);
  printf("%s%s%s\n", start, kiln_text_string(&escaped), end);
  kiln_text_free(&escaped);
}

/* One model is loaded at a time, so a repository need not fit in memory. */
static kiln_status *check_model(checker *c, const char *root, const char *name) {
  c->topic = kiln_arena_printf(c->arena, "model '%s': ", name);
  kiln_status *status = kiln_repository_load(c->repository, name, NULL);
  if (kiln_status_code(status) != KILN_INVALID_ARGUMENT) KILN_TRY(status);
  kiln_status_free(status);
  kiln_index_row *rows;
  size_t count;
  KILN_TRY(kiln_repository_describe(c->repository, c->arena, name, &rows, &count));

  kiln_verdict verdict = KILN_VERDICT_RUNS;
  for (size_t i = 0; i < count; i++) verdict = KILN_MAX(verdict, rows[i].verdict);
  c->verdicts[verdict]++;
  print_line("", kiln_arena_printf(c->arena, "%s/%s: ", root, name), verdict_names[verdict]);
  for (size_t i = 0; i < count; i++)
    if (rows[i].verdict) print_line("  ", rows[i].reason, "");
  print_warnings(c);
  fflush(stdout);
  c->topic = "\n";
  return kiln_repository_unload(c->repository, name, true);
}

static kiln_status *summarise(const checker *c, size_t count) {
  const size_t *n = c->verdicts;
  if (!count) return kiln_errorf(KILN_NOT_FOUND, "there is no model to check");
  if (n[KILN_VERDICT_RUNS] == count) {
    printf("\n%zu of %zu models run\n", count, count);
    return NULL;
  }
  return kiln_errorf(KILN_FAILED_PRECONDITION,
                     "%zu of %zu models run; %zu with an error, %zu needing a plugin, %zu "
                     "unsupported",
                     n[KILN_VERDICT_RUNS], count, n[KILN_VERDICT_FAULTY],
                     n[KILN_VERDICT_NEEDS_PLUGIN], n[KILN_VERDICT_UNSUPPORTED]);
}

/* A model's folder has a config or model files of its own; a repository has only folders. */
static bool is_model_folder(kiln_arena *arena, const char *path) {
  char **names;
  size_t count;
  kiln_status *status = kiln_folder_list(arena, path, &names, &count);
  bool found = false;
  for (size_t i = 0; !status && i < count; i++)
    found |= !strcmp(names[i], "config.pbtxt") || !strcmp(names[i], "config.toml") ||
             (kiln_version_parse(names[i], &(int64_t){0}) &&
              kiln_file_kind_of(kiln_arena_printf(arena, "%s/%s/model.onnx", path, names[i])));
  kiln_status_free(status);
  return found;
}

/* The folder around it is the repository, where an ensemble's steps are. */
static kiln_status *check_one(checker *c, const char *folder) {
  char *root = realpath(folder, NULL);
  if (!root) return kiln_out_of_memory();
  kiln_arena_defer(c->arena, free, root);
  char *name = strrchr(root, '/');
  *name++ = '\0';
  KILN_TRY(kiln_repository_add_root(c->repository, *root ? root : "/"));
  kiln_text_free(c->warnings);
  KILN_TRY(check_model(c, root, name));
  return summarise(c, 1);
}

static void destroy_context(void *context) { kiln_context_destroy(context); }

static kiln_status *check(kiln_invocation *invocation) {
  kiln_arena *arena = invocation->arena;
  if (!invocation->model && invocation->model_options.engine) return kiln_check_engine(invocation);
  if (!invocation->model)
    return kiln_invalid(
        "give the repository's folder, or an engine: kiln check DIR, or kiln check --engine NAME");
  kiln_context *context;
  KILN_TRY(kiln_context_create(&invocation->context_options, &context));
  kiln_arena_defer(arena, destroy_context, context);
  checker *c = KILN_NEW(arena, checker, 1);
  *c = (checker){arena, .topic = "", .warnings = kiln_arena_text(arena)};

  const kiln_repository_options options = {
      invocation->model_options,
      {keep_warning, c},
      {.disabled = ((const settings *)invocation->settings)->strict},
      KILN_CONTROL_EXPLICIT};
  /* With a cache, so that no config that asks for one is told that the server has none. */
  kiln_engine *engine = kiln_engine_create(arena, context, 1 << 20);
  KILN_TRY(kiln_repository_create(arena, engine, &options, &c->repository));
  if (is_model_folder(arena, invocation->model)) return check_one(c, invocation->model);
  KILN_TRY(kiln_repository_add_root(c->repository, invocation->model));
  print_warnings(c);

  char *root = kiln_arena_printf(arena, "%s", invocation->model);
  for (size_t size = strlen(root); size && root[size - 1] == '/';) root[--size] = '\0';
  kiln_index_row *models;
  size_t count;
  KILN_TRY(kiln_repository_index(c->repository, arena, false, &models, &count));
  for (size_t i = 0; i < count; i++) KILN_TRY(check_model(c, root, models[i].name));
  return summarise(c, count);
}

static const kiln_option options[] = {
    {"disable-auto-complete-config", NULL,
     "Require a complete config for each model, as the server does with this flag.",
     KILN_OPTION_SWITCH, offsetof(settings, strict)},
    {0},
};

const kiln_command kiln_command_check = {
    .name = "check",
    .summary = "Say which models of a repository will run, and how to mend the rest",
    .usage = "DIR | --engine NAME",
    .description =
        "Loads and warms up each model of a Triton repository as 'kiln serve' would, one at a "
        "time, with no port open. DIR may also be one model's folder. Each gets a verdict: it "
        "runs, has an error, needs a plugin, or is "
        "unsupported. Errors give the file, the line and the corrected text. Exits with 0 only if "
        "every model runs. With --engine and no DIR, runs a small example model on that engine, in "
        "each format that it reads, and checks the answer.",
    .examples = "kiln check models\nkiln check models/resnet50\nkiln check --engine openvino\n",
    .options = options,
    .defaults = &(const settings){0},
    .settings_size = sizeof(settings),
    .run = check,
};
