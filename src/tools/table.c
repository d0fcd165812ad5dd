#include "tools/table.h"

#include <string.h>

kiln_status *kiln_print_text(const kiln_text *text, FILE *stream) {
  if (text->failed) return kiln_out_of_memory();
  fprintf(stream, "%s\n", kiln_text_string(text));
  return NULL;
}

const char *kiln_printable(kiln_arena *arena, const char *text) {
  kiln_text *escaped = kiln_arena_text(arena);
  kiln_text_append_escaped(escaped, text);
  return kiln_text_string(escaped);
}

void kiln_table_cell(kiln_table *table, const char *format, ...) {
  kiln_text *text = kiln_arena_text(table->arena);
  va_list arguments;
  va_start(arguments, format);
  kiln_text_vprintf(text, format, arguments);
  va_end(arguments);
  const char *cell = kiln_printable(table->arena, kiln_text_string(text));
  KILN_APPEND(table->arena, table->cells, table->cell_count, cell);
}

void kiln_table_titles(kiln_table *table, const char *titles) {
  for (;; titles++) {
    const int size = (int)strcspn(titles, "|");
    kiln_table_cell(table, "%.*s", size, titles);
    titles += size;
    if (!*titles) return;
  }
}

void kiln_table_tensor(kiln_table *table, const kiln_tensor *tensor) {
  kiln_table_cell(table, "%s", tensor->name);
  kiln_table_cell(table, "%s", kiln_type_name(tensor->type));
  kiln_table_cell(table, "%s", kiln_dims_label(tensor->shape, tensor->rank).text);
}

static int characters(const char *utf8) {
  int count = 0;
  for (; *utf8; utf8++) count += (*utf8 & 0xc0) != 0x80;
  return count;
}

void kiln_table_print(const kiln_table *table, FILE *stream) {
  const size_t columns = strlen(table->alignments);
  int *widths = KILN_NEW(table->arena, int, columns);
  for (size_t i = 0; i < table->cell_count; i++)
    widths[i % columns] = KILN_MAX(widths[i % columns], characters(table->cells[i]));

  for (size_t row = 0; row < table->cell_count; row += columns) {
    int owed = 0; /* spaces are written only before text, so that no line ends in them */
    for (size_t column = 0; column < columns; column++) {
      const char *cell = table->cells[row + column];
      const int slack = widths[column] - characters(cell);
      const int before = table->alignments[column] == '>' ? slack : 0;
      if (widths[column]) owed += 2 + before;
      if (*cell) {
        fprintf(stream, "%*s%s", owed, "", cell);
        owed = 0;
      }
      owed += slack - before;
    }
    fputc('\n', stream);
  }
}

static kiln_label scaled_label(double value, const char *const units[4]) {
  int unit = 0;
  for (; unit < 3 && value >= 999.5; unit++) value /= 1000;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  kiln_label label;
  snprintf(label.text, sizeof label.text, "%.*f %s", decimals, value, units[unit]);
  return label;
}

kiln_label kiln_duration_label(double nanoseconds) {
  return scaled_label(nanoseconds, (const char *const[]){"ns", "µs", "ms", "s"});
}

kiln_label kiln_bytes_label(double bytes) {
  return scaled_label(bytes, (const char *const[]){"B", "kB", "MB", "GB"});
}
