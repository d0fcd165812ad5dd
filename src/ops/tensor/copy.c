#include "ops/tensor/copy.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/move.h"

enum {
  SHORT_AXIS = 8, /* a kernel call does not repay fewer blocks */
  STRIP = 256,    /* blocks whose cache lines stay loaded from one row of a transpose to the next */
  SHARE_MULTIPLE = 16, /* keeps the tiles' shares of a long axis to whole vectors and cache lines */
};

kiln_copy kiln_copy_between(const kiln_view *to, const kiln_view *from) {
  const size_t bytes = kiln_type_size(to->type);
  kiln_copy copy = {to->data, from->data, bytes, to->rank};
  ptrdiff_t to_stride = (ptrdiff_t)bytes, from_stride = (ptrdiff_t)bytes;
  for (int axis = to->rank - 1, source = from->rank - 1; axis >= 0; axis--, source--) {
    const bool last = axis == to->rank - 1;
    copy.axes[axis] =
        (kiln_copy_axis){(size_t)to->shape[axis], to_stride, source >= 0 ? from_stride : 0};
    to_stride *= last ? (ptrdiff_t)to->pitch : to->shape[axis];
    if (source >= 0) from_stride *= last ? (ptrdiff_t)from->pitch : from->shape[source];
  }
  return copy;
}

static void copy_plainly(const kiln_copy *copy, int axis, char *to, const char *from) {
  if (axis == copy->rank) {
    memcpy(to, from, copy->bytes);
    return;
  }
  const kiln_copy_axis step = copy->axes[axis];
  for (ptrdiff_t i = 0; i < (ptrdiff_t)step.size; i++)
    copy_plainly(copy, axis + 1, to + i * step.to, from + i * step.from);
}

/* ---- The tuned copy ---- */

/* Drops axes of size 1, and joins neighbours that both sides walk as one. */
static void merge_axes(const kiln_copy *copy, kiln_copy *out) {
  out->to = copy->to;
  out->from = copy->from;
  out->bytes = copy->bytes;
  out->rank = 0;
  for (int i = 0; i < copy->rank; i++) {
    kiln_copy_axis axis = copy->axes[i];
    if (axis.size == 1) continue;
    const kiln_copy_axis *outer = out->rank ? &out->axes[out->rank - 1] : NULL;
    const ptrdiff_t size = (ptrdiff_t)axis.size;
    if (outer && outer->to == axis.to * size && outer->from == axis.from * size) {
      axis.size *= outer->size;
      out->rank--;
    }
    out->axes[out->rank++] = axis;
  }
}

static bool is_in_place(const kiln_copy *copy) {
  for (int i = 0; i < copy->rank; i++)
    if (copy->axes[i].to != copy->axes[i].from) return false;
  return copy->to == copy->from;
}

/* The outermost axis that gives even shares, or else the longest. */
static kiln_copy_axis *axis_to_share(kiln_copy *copy, size_t tiles) {
  kiln_copy_axis *longest = copy->axes;
  for (kiln_copy_axis *axis = copy->axes; axis < copy->axes + copy->rank; axis++) {
    const bool interleaved = labs(axis->from) == (long)copy->bytes;
    if (interleaved ? axis->size >= SHARE_MULTIPLE * tiles
                    : axis->size >= 4 * tiles || axis->size % tiles == 0)
      return axis;
    if (axis->size > longest->size) longest = axis;
  }
  return longest;
}

/* Narrows the copy to the tile's share. False if that is nothing. */
static bool take_share(kiln_copy *copy, const kiln_tile *tile) {
  if (tile->count == 1 || copy->rank == 0) return tile->index == 0;
  kiln_copy_axis *axis = axis_to_share(copy, tile->count);
  const size_t unit = axis->size / tile->count >= 4 * (size_t)SHARE_MULTIPLE ? SHARE_MULTIPLE : 1;
  const kiln_range units = kiln_tile_range(tile, kiln_div_up(axis->size, unit));
  if (units.begin == units.end) return false;

  const size_t begin = units.begin * unit;
  copy->to += (ptrdiff_t)begin * axis->to;
  copy->from += (ptrdiff_t)begin * axis->from;
  axis->size = KILN_MIN(units.end * unit, axis->size) - begin;
  return true;
}

/* Takes an axis out of the copy. One that it does not have is of size 1. */
static kiln_copy_axis take_axis(kiln_copy *copy, int index) {
  if (index < 0) return (kiln_copy_axis){.size = 1};
  const kiln_copy_axis axis = copy->axes[index];
  copy->rank--;
  for (int i = index; i < copy->rank; i++) copy->axes[i] = copy->axes[i + 1];
  return axis;
}

/* The two axes that kernels walk; the rest are loops around them. */
typedef struct plane {
  const kiln_move_kernels *kernels;
  kiln_copy_axis outer, inner;
  size_t bytes, strip;
} plane;

static plane take_plane(kiln_copy *copy, const kiln_move_kernels *kernels) {
  plane p = {kernels, .inner = take_axis(copy, copy->rank - 1), .bytes = copy->bytes};
  if (p.inner.to == (ptrdiff_t)p.bytes && p.inner.from == p.inner.to) {
    p.bytes *= p.inner.size;
    p.inner = take_axis(copy, copy->rank - 1);
  }

  /* Small blocks share cache lines, so the axis that is densest in the source must be near. */
  int partner = copy->rank - 1;
  long densest = labs(p.inner.from);
  for (int i = 0; p.bytes < KILN_CACHE_LINE && i < copy->rank; i++) {
    const long stride = labs(copy->axes[i].from);
    if (stride == 0 || stride >= densest) continue;
    densest = stride;
    partner = i;
  }
  p.outer = take_axis(copy, partner);
  p.strip = densest < labs(p.inner.from) ? STRIP : SIZE_MAX;
  return p;
}

static void copy_plane(const plane *p, char *to, const char *from) {
  kiln_copy_axis outer = p->outer, inner = p->inner;
  size_t strip = p->strip;
  if (inner.to == (ptrdiff_t)p->bytes && outer.from == inner.to && inner.from != 0 &&
      p->kernels->transpose(to, outer.to, from, inner.from, inner.size, outer.size, p->bytes))
    return;

  if (inner.size < SHORT_AXIS && outer.size > inner.size && p->bytes < KILN_CACHE_LINE) {
    outer = p->inner;
    inner = p->outer;
    strip = STRIP;
  }
  for (size_t first = 0, count; first < inner.size; first += count) {
    count = KILN_MIN(strip, inner.size - first);
    char *strip_to = to + (ptrdiff_t)first * inner.to;
    const char *strip_from = from + (ptrdiff_t)first * inner.from;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.size; i++)
      p->kernels->copy_blocks(strip_to + i * outer.to, inner.to, strip_from + i * outer.from,
                              inner.from, count, p->bytes);
  }
}

static void copy_planes(const kiln_copy *loops, int axis, const plane *p, char *to,
                        const char *from) {
  if (axis == loops->rank) {
    copy_plane(p, to, from);
    return;
  }
  const kiln_copy_axis step = loops->axes[axis];
  for (ptrdiff_t i = 0; i < (ptrdiff_t)step.size; i++)
    copy_planes(loops, axis + 1, p, to + i * step.to, from + i * step.from);
}

void kiln_copy_run(const kiln_copy *copy, const kiln_tile *tile) {
  for (int i = 0; i < copy->rank; i++)
    if (copy->axes[i].size == 0) return;
  if (!tile) {
    copy_plainly(copy, 0, copy->to, copy->from);
    return;
  }
  kiln_copy share;
  merge_axes(copy, &share);
  if (is_in_place(&share) || !take_share(&share, tile)) return;
  const plane p = take_plane(&share, tile->kernels->move);
  copy_planes(&share, 0, &p, share.to, share.from);
}

/* ---- Hooks ---- */

static kiln_status *move(const kiln_call *call, const kiln_tile *tile) {
  const kiln_mover *mover = call->node->op->variant;
  mover->move(call, tile);
  return NULL;
}

kiln_status *kiln_move_reference(const kiln_call *call) { return move(call, NULL); }

static kiln_status *move_tile(const kiln_tile *tile) { return move(tile->call, tile); }

size_t kiln_copy_tile_count(const kiln_planning *planning) {
  const double nanoseconds_per_byte = 0.05;
  size_t bytes = 0;
  for (int i = 0; i < planning->call.node->output_count; i++)
    bytes += kiln_view_bytes(&planning->call.out[i]);
  return kiln_tile_count(planning, bytes / KILN_CACHE_LINE, (double)bytes * nanoseconds_per_byte);
}

kiln_status *kiln_move_plan(const kiln_planning *planning, kiln_step *step) {
  step->kernel = "strided_copy";
  step->phases[0] = (kiln_phase){move_tile, kiln_copy_tile_count(planning)};
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}
