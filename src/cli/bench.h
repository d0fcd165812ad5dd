/* What the files of `kiln bench` share: bench.c times a model file, bench_url.c a server, and
 * bench_sweep.c the ways to serve a file. */
#ifndef KILN_CLI_BENCH_H
#define KILN_CLI_BENCH_H

#include "cli/trial_options.h"

typedef struct kiln_bench_settings {
  kiln_trial_settings trial; /* first, so that each converts to the other */

  bool sweep;
  double p99_ms; /* 0 unless it is given */

  const char *url, *protocol, *against, *against_protocol;
  const char *concurrency, *rate, *csv;
  kiln_arguments ranges;
  int version; /* -1 unless it is given, as are these two: */
  double timeout, tolerance;
} kiln_bench_settings;

kiln_status *kiln_bench_url(const kiln_invocation *invocation);
kiln_status *kiln_bench_sweep(kiln_invocation *invocation);

#endif
