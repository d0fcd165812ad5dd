/* The program: picks a command, runs it, and turns its status into an exit code. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/cli.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static const kiln_command *const commands[] = {
    &kiln_command_serve,
    &kiln_command_run,
    &kiln_command_bench,
    &kiln_command_explain,
    &kiln_command_info,
    &kiln_command_check,
    NULL,
};

typedef struct program {
  int argc; /* of the arguments still to be read; at least 1 until there is a command */
  char **argv;
  const kiln_command *command;
  kiln_invocation invocation;
  bool understood; /* a failure is then not one of usage */
} program;

static kiln_status *find_command(const char *name, const kiln_command **out) {
  kiln_suggestion suggestion = {.typed = name};
  for (const kiln_command *const *command = commands; *command; command++) {
    if (!strcmp(name, (*command)->name)) {
      *out = *command;
      return NULL;
    }
    kiln_suggestion_offer(&suggestion, (*command)->name);
  }
  if (!suggestion.best) return kiln_invalid("unknown command '%s'", name);
  return kiln_invalid("unknown command '%s'; did you mean '%s'?", name, suggestion.best);
}

static bool is_help_flag(const char *argument) {
  return !strcmp(argument, "--help") || !strcmp(argument, "-h");
}

static kiln_status *dispatch(void *argument) {
  program *p = argument;
  if (p->argc && !strcmp(p->argv[0], "--version")) {
    printf("kiln %s\n", kiln_version());
    return NULL;
  }
  bool help_first = false;
  if (!p->command) {
    help_first = !strcmp(p->argv[0], "help") || is_help_flag(p->argv[0]);
    if (help_first && p->argc == 1) {
      kiln_cli_print_overview(stdout, commands);
      return NULL;
    }
    KILN_TRY(find_command(p->argv[help_first], &p->command));
    p->argc--;
    p->argv++;
  }
  for (int i = 0; i < p->argc && strcmp(p->argv[i], "--") != 0; i++) {
    if (help_first || is_help_flag(p->argv[i])) {
      kiln_cli_print_help(stdout, p->command);
      return NULL;
    }
  }
  KILN_TRY(kiln_cli_parse(p->command, p->argc, p->argv, &p->invocation));
  p->understood = true;
  KILN_TRY(p->command->run(&p->invocation));
  if (fflush(stdout) != 0 || ferror(stdout))
    return kiln_errorf(KILN_UNAVAILABLE, "cannot write to standard output: %s", strerror(errno));
  return NULL;
}

/* The command that the program is, when it is started under another server's name; or NULL. */
static const kiln_command *command_of_name(const char *path) {
  const char *slash = strrchr(path, '/');
  static const kiln_command *const programs[] = {
      &kiln_command_tritonserver, &kiln_command_tensorflow_model_server, &kiln_command_amdinfer};
  for (size_t i = 0; i < KILN_COUNT(programs); i++)
    if (!strcmp(slash ? slash + 1 : path, programs[i]->name)) return programs[i];
  return NULL;
}

int main(int argc, char **argv) {
  const kiln_command *named = argc ? command_of_name(argv[0]) : NULL;
  if (argc < 2 && !named) {
    kiln_cli_print_overview(stderr, commands);
    return EXIT_USAGE;
  }
  program p = {argc - 1, argv + 1, named, .invocation.context_options.log = kiln_stderr_log};
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &p.invocation.arena);
  if (!status) status = kiln_arena_guard(p.invocation.arena, dispatch, &p);
  kiln_arena_destroy(p.invocation.arena);
  if (!status) return 0;

  kiln_log(&kiln_stderr_log, KILN_LOG_ERROR, "%s", kiln_status_message(status));
  kiln_status_free(status);
  if (p.understood) return EXIT_FAILED;
  fprintf(stderr, "Try '%s%s%s--help'.\n", named ? "" : "kiln ", p.command ? p.command->name : "",
          p.command ? " " : "");
  return EXIT_USAGE;
}
