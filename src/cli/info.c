#include "base/cpu.h"
#include "cli/cli.h"

static kiln_status *info(kiln_invocation *invocation) {
  kiln_context *context;
  KILN_TRY(kiln_context_create(&invocation->context_options, &context));
  printf("Version          %s\nCPU              %s\nInstruction set  %s\nThreads          %d\n",
         kiln_version(), kiln_cpu_info()->name, kiln_context_isa(context),
         kiln_context_threads(context));
  kiln_context_destroy(context);
  return NULL;
}

const kiln_command kiln_command_info = {
    .name = "info",
    .summary = "Show what Kiln uses of this machine",
    .usage = "",
    .description = "Prints Kiln's version, the CPU, the instruction set and the threads in use.",
    .examples = "kiln info\n",
    .run = info,
};
