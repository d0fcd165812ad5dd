#include "runtime/chain.h"

#include <string.h>

#include "base/clock.h"

/* Lines count through the whole batch. `lines` must lie in one image, and so does the result. */
static kiln_range lines_under(const kiln_window_axis *height, kiln_range lines) {
  const size_t image = lines.begin / height->output, first = image * height->output;
  const size_t begin = (lines.begin - first) * height->stride;
  const size_t end =
      (lines.end - 1 - first) * height->stride + (height->kernel - 1) * height->dilation + 1;
  const size_t top = height->pad_begin, bottom = top + height->input;
  return (kiln_range){image * height->input + KILN_MIN(KILN_MAX(begin, top), bottom) - top,
                      image * height->input + KILN_MIN(KILN_MAX(end, top), bottom) - top};
}

typedef struct progress {
  const kiln_tile *tile;
  kiln_view views[KILN_MAX_LINKS][KILN_LINK_OPERANDS];
  kiln_range held[KILN_MAX_LINKS]; /* the lines of each link's output that are in the scratch */
} progress;

/* Makes the scratch of link `index` stand for `lines`, and returns those that it lacks. */
static kiln_range slide_to(progress *p, size_t index, kiln_range lines) {
  const kiln_link *link = &((const kiln_chain *)p->tile->params)->links[index];
  char *const start = (char *)p->tile->scratch + link->offset;
  const kiln_range held = p->held[index];
  const size_t kept = held.end > lines.begin ? held.end - lines.begin : 0;
  if (kept)
    memmove(start, start + (lines.begin - held.begin) * link->line_bytes, kept * link->line_bytes);
  p->held[index] = lines;
  /* Where the whole image would start. Steps touch only the lines that are there. */
  const uintptr_t origin = (uintptr_t)start - lines.begin * link->line_bytes;
  p->views[index][link->node->input_count].data = p->views[index - 1][0].data =
      (void *)origin;  // NOLINT(performance-no-int-to-ptr)
  return (kiln_range){lines.begin + kept, lines.end};
}

static void compute_lines(progress *p, size_t index, kiln_range lines) {
  if (lines.begin == lines.end) return;
  const kiln_chain *chain = p->tile->params;
  const kiln_link *link = &chain->links[index];
  if (index + 1 < chain->length)
    compute_lines(p, index + 1, slide_to(p, index + 1, lines_under(&link->height, lines)));

  kiln_call call = *p->tile->call;
  call.node = link->node;
  call.in = p->views[index];
  call.out = call.in + link->node->input_count;
  kiln_tile tile = *p->tile;
  tile.call = &call;
  tile.params = link->params;
  const uint64_t start_ns = tile.index == 0 ? kiln_now_ns() : 0;
  link->run_pixels(&tile, (kiln_range){lines.begin * link->width, lines.end * link->width});
  if (tile.index == 0) ((uint64_t *)tile.workspace)[index] += kiln_now_ns() - start_ns;
}

kiln_status *kiln_chain_tile(const kiln_tile *tile) {
  const kiln_chain *chain = tile->params;
  progress p = {tile};
  memcpy(p.views, tile->call->in, chain->length * sizeof *p.views);
  if (tile->index == 0) memset(tile->workspace, 0, chain->length * sizeof(uint64_t));

  const size_t height = chain->links->height.output;
  for (kiln_range left = kiln_tile_range(tile, chain->lines); left.begin < left.end;) {
    const size_t room = KILN_MIN(left.end - left.begin, height - left.begin % height);
    const size_t count = kiln_div_up(room, kiln_div_up(room, chain->strip_lines));
    compute_lines(&p, 0, (kiln_range){left.begin, left.begin + count});
    left.begin += count;
  }
  return NULL;
}
