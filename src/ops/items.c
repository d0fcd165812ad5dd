#include "ops/items.h"

typedef struct loop {
  kiln_item_work *work;
  const void *params;
  size_t count;
} loop;

static kiln_status *run_share(const kiln_tile *tile) {
  const loop *l = tile->params;
  return l->work(tile->call, l->params, kiln_tile_range(tile, l->count));
}

void kiln_plan_items(const kiln_planning *planning, kiln_step *step, const char *kernel,
                     kiln_item_work *work, const void *params, size_t count, double each_ns) {
  step->kernel = kernel;
  step->params = kiln_arena_copy(planning->arena, &(loop){work, params, count}, sizeof(loop));
  step->phases[0] =
      (kiln_phase){run_share, kiln_tile_count(planning, count, (double)count * each_ns)};
}
