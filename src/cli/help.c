/* Prints --help from the commands' tables. */
#include <string.h>

#include "cli/cli.h"

enum { LINE_WIDTH = 80, HELP_COLUMN = 28 };

/* The cursor is at `indent`. Line breaks in `text` are kept. */
static void print_wrapped(FILE *stream, const char *text, int indent) {
  for (int column = indent; *text;) {
    const int word = (int)strcspn(text, " \n");
    if (column > indent && column + 1 + word > LINE_WIDTH)
      column = fprintf(stream, "\n%*s", indent, "") - 1;
    column += fprintf(stream, "%s%.*s", column > indent ? " " : "", word, text);
    text += word;
    if (*text && *text++ == '\n') column = fprintf(stream, "\n%*s", indent, "") - 1;
  }
  fputc('\n', stream);
}

static void print_options(FILE *stream, const char *heading, const kiln_option *options) {
  if (!options) return;
  fprintf(stream, "\n%s:\n", heading);
  for (const kiln_option *option = options; option->name; option++) {
    if (!option->help) continue;
    const int used = fprintf(stream, "  --%s %s", option->name, option->value ? option->value : "");
    if (used + 2 > HELP_COLUMN)
      fprintf(stream, "\n%*s", HELP_COLUMN, "");
    else
      fprintf(stream, "%*s", HELP_COLUMN - used, "");
    print_wrapped(stream, option->help, HELP_COLUMN);
  }
}

static void print_examples(FILE *stream, const char *examples) {
  fputs("\nExamples:\n", stream);
  while (*examples) {
    const int line = (int)strcspn(examples, "\n");
    fprintf(stream, "%s%.*s\n", line ? "  " : "", line, examples);
    examples += line + (examples[line] == '\n');
  }
}

void kiln_cli_print_overview(FILE *stream, const kiln_command *const *commands) {
  fputs("Kiln serves and runs trained models.\n\nUsage: kiln COMMAND [MODEL] [OPTIONS]\n", stream);
  fputs("\nCommands:\n", stream);
  for (; *commands; commands++)
    fprintf(stream, "  %-9s %s\n", (*commands)->name, (*commands)->summary);
  print_examples(stream,
                 "kiln info model.onnx       # what it takes, and how to call it\n"
                 "kiln serve model.onnx      # answer requests on port 8000\n"
                 "kiln explain model.onnx    # where the time goes\n");
  fputs("\n'kiln COMMAND --help' shows a command's options; 'kiln --version' the version.\n",
        stream);
}

void kiln_cli_print_help(FILE *stream, const kiln_command *command) {
  fprintf(stream, "Usage: %s%s %s\n\n", command->is_program ? "" : "kiln ", command->name,
          command->usage);
  print_wrapped(stream, command->description, 0);
  print_options(stream, "Options", command->options);
  print_options(stream, "Options of every command", kiln_common_options);
  print_examples(stream, command->examples);
}
