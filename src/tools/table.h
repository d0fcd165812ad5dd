/* Aligned columns for a terminal. Everything here needs a guard on the arena that it is given. */
#ifndef KILN_TOOLS_TABLE_H
#define KILN_TOOLS_TABLE_H

#include <stdio.h>

#include "base/arena.h"
#include "formats/plain_text.h"

/* Start from `{arena, alignments}`. Cells are added row by row. */
typedef struct kiln_table {
  kiln_arena *arena;
  const char *alignments; /* a character per column: '<' or '>' */
  const char **cells;
  size_t cell_count;
} kiln_table;

/* Adds a cell, with its control characters escaped. */
void kiln_table_cell(kiln_table *table, const char *format, ...) KILN_PRINTF(2, 3);
/* Adds a cell for each part of `titles` between '|' characters. */
void kiln_table_titles(kiln_table *table, const char *titles);
/* Adds three cells: its name, its type and its shape. */
void kiln_table_tensor(kiln_table *table, const kiln_tensor *tensor);
void kiln_table_print(const kiln_table *table, FILE *stream);

/* Writes `text` and a line break, unless it ran out of memory. */
kiln_status *kiln_print_text(const kiln_text *text, FILE *stream);

/* `text` with control characters escaped, so that a model's names cannot steer the terminal. */
const char *kiln_printable(kiln_arena *arena, const char *text);

/* Three significant digits and a unit, such as "1.25 ms" or "97.5 MB". */
kiln_label kiln_duration_label(double nanoseconds);
kiln_label kiln_bytes_label(double bytes);

#endif
