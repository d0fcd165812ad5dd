/* The layers of a chain share its time as they shared its first tile's. */
#include "runtime/run.h"

static kiln_layer *layer_of(kiln_run *run, const kiln_node *node) {
  return &run->layers[run->frame->layers[node->outputs[0]->id] - 1];
}

void kiln_profile_leave_step(kiln_run *run, const kiln_plan_step *step, const char *block) {
  const uint64_t before_ns = run->layer->duration_ns;
  kiln_profile_leave(run);
  if (!step->earlier_links || run->layer->duration_ns == before_ns) return;
  const uint64_t *link_ns = (const uint64_t *)(block + step->workspace_offset);
  double tile_ns = 1;
  for (size_t i = 0; i <= step->earlier_links; i++) tile_ns += (double)link_ns[i];
  const double scale = (double)(run->layer->duration_ns - before_ns) / tile_ns;
  for (const kiln_plan_step *link = step - step->earlier_links; link < step; link++) {
    kiln_layer *layer = layer_of(run, link->node), *next = layer_of(run, link[1].node);
    const uint64_t ns = (uint64_t)((double)link_ns[step - link] * scale);
    layer->duration_ns += ns;
    run->layer->duration_ns -= ns;
    if (next->calls == 1) next->start_ns = layer->start_ns + layer->duration_ns;
    const uint64_t unstored = kiln_view_bytes(&link[1].operands->view);
    layer->bytes -= unstored;
    next->bytes -= unstored;
  }
}
