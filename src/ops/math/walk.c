#include "ops/math/walk.h"

/* Tensor 0 is the output. Axes are listed innermost first, merged wherever every tensor allows.
 * Strides count elements, and those of axis 0 are 0 or 1. */
typedef struct layout {
  int tensors, rank;
  const kiln_view *views[1 + KILN_WALK_INPUTS];
  struct axis {
    size_t size, strides[1 + KILN_WALK_INPUTS];
  } axes[KILN_MAX_RANK + 2];
} layout;

static void add_axis(layout *l, const struct axis *outer) {
  struct axis *inner = &l->axes[l->rank - 1];
  bool continues = true, adjacent = true;
  for (int t = 0; t < l->tensors; t++) {
    continues &= outer->strides[t] == inner->strides[t] * inner->size;
    adjacent &= outer->strides[t] <= 1;
  }
  if (inner->size == 1 && adjacent) {
    *inner = *outer;
  } else if (continues) {
    inner->size *= outer->size;
  } else {
    l->axes[l->rank++] = *outer;
  }
}

/* Pitches are settled after planning, so this is done by each tile. */
static void merge_axes(const kiln_call *call, int inputs, layout *l) {
  const kiln_view *out = &call->out[0];
  l->tensors = 1 + inputs;
  l->rank = 1;
  l->views[0] = out;
  for (int i = 0; i < inputs; i++) l->views[1 + i] = &call->in[i];
  l->axes[0] = (struct axis){1, {1, 1, 1, 1}};

  size_t strides[] = {1, 1, 1, 1};
  for (int back = 1; back <= out->rank; back++) {
    struct axis axis = {(size_t)out->shape[out->rank - back]};
    for (int t = 0; t < l->tensors; t++) {
      const kiln_view *view = l->views[t];
      const size_t size = back <= view->rank ? (size_t)view->shape[view->rank - back] : 1;
      axis.strides[t] = size == 1 ? 0 : strides[t];
      strides[t] *= back == 1 ? view->pitch : size;
    }
    if (axis.size > 1) add_axis(l, &axis);
  }
  if (l->rank == 1) l->axes[l->rank++] = (struct axis){1};
}

/* The largest block that starts at element `at` of the output and has at most `most` elements.
 * Returns how many like it follow each other along axis 2, itself included. */
static size_t find_block(const layout *l, size_t at, size_t most, kiln_block *block) {
  size_t place[KILN_COUNT(l->axes)] = {0};
  for (int a = 0; a < l->rank && at; a++) {
    place[a] = at % l->axes[a].size;
    at /= l->axes[a].size;
  }
  const size_t width = l->axes[0].size;
  block->columns = KILN_MIN(width - place[0], most);
  block->rows = block->columns == width ? KILN_MIN(l->axes[1].size - place[1], most / width) : 1;

  for (int t = 0; t < l->tensors; t++) {
    size_t offset = 0;
    for (int a = 0; a < l->rank; a++) offset += place[a] * l->axes[a].strides[t];
    const kiln_view *view = l->views[t];
    *(t ? &block->in[t - 1] : &block->out) =
        (kiln_block_part){(char *)view->data + offset * kiln_type_size(view->type),
                          l->axes[1].strides[t], !l->axes[0].strides[t]};
  }
  const bool whole = l->rank > 2 && block->columns == width && block->rows == l->axes[1].size;
  return whole ? l->axes[2].size - place[2] : 1;
}

void kiln_walk(const kiln_tile *tile, int inputs, size_t limit, kiln_block_visitor *visit) {
  layout l;
  merge_axes(tile->call, inputs, &l);

  /* Tiles meet between cache lines of a dense output. */
  const size_t count = kiln_view_count(l.views[0]), unit = KILN_CACHE_LINE;
  const kiln_range share = kiln_tile_range(tile, kiln_div_up(count, unit));
  const size_t end = KILN_MIN(share.end * unit, count);
  for (size_t at = share.begin * unit; at < end;) {
    kiln_block block;
    size_t blocks = find_block(&l, at, KILN_MIN(end - at, limit), &block);
    const size_t size = block.rows * block.columns;
    size_t steps[1 + KILN_WALK_INPUTS] = {0};
    for (int t = 0; blocks > 1 && t < l.tensors; t++)
      steps[t] = l.axes[2].strides[t] * kiln_type_size(l.views[t]->type);
    for (;;) {
      visit(tile, &block);
      at += size;
      if (--blocks == 0 || size > end - at) break;
      block.out.data = (char *)block.out.data + steps[0];
      for (int i = 0; i < inputs; i++) block.in[i].data = (char *)block.in[i].data + steps[1 + i];
    }
  }
}
