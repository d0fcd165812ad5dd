/* The results of a load test, for a terminal, a program or a spreadsheet. Everything here needs a
 * guard on the samples' arena. */
#ifndef KILN_TOOLS_LOAD_REPORT_H
#define KILN_TOOLS_LOAD_REPORT_H

#include <stdio.h>

#include "tools/load/compare.h"
#include "tools/load/samples.h"

typedef struct kiln_load_row {
  const kiln_remote *remote;
  kiln_measurement measured;
} kiln_load_row;

typedef struct kiln_load_report {
  const kiln_samples *samples;
  const kiln_target *targets; /* one, or two with a comparison */
  size_t target_count;
  kiln_comparison comparison;
  kiln_load_row *rows;
  size_t row_count;
} kiln_load_report;

/* What is known before any load: the servers, the inputs and the comparison. */
void kiln_load_print_start(const kiln_load_report *report, FILE *stream);
void kiln_load_print_rows(const kiln_load_report *report, FILE *stream);
void kiln_load_write_json(const kiln_load_report *report, kiln_text *out);
/* A line for each row. */
void kiln_load_write_csv(const kiln_load_report *report, kiln_text *out);

#endif
