/* Finds the steps that are quicker as a chain: see chain.h. */
#include "base/cpu.h"
#include "ops/linear/grid.h"
#include "runtime/chain.h"
#include "runtime/draft.h"

enum {
  /* Tiles are this many times the usual length, as each starts with lines that it repeats. */
  TILE_LENGTHS = 4,
  LEAST_STRIP_PIXELS = 96, /* or products would spend their time reading weights */
};

static bool may_be_link(const kiln_draft_step *s) {
  return s->step.run_pixels && !s->is_view && !s->is_steady && !s->step.phases[1].run &&
         kiln_operand_count(s->node) <= KILN_LINK_OPERANDS && s->out[0]->operand.view.rank == 4;
}

/* Whether only the next step reads the output, and would not find its share of that in L2. */
static bool may_join_next(const kiln_draft *draft, const kiln_draft_step *s) {
  const kiln_slot *image = s->out[0];
  return s + 1 < draft->steps + draft->step_count && may_be_link(s) && may_be_link(s + 1) &&
         s[1].in[0] == image && image->value->use_count == 1 && !image->escapes &&
         image->bytes / (size_t)draft->request->threads > kiln_cpu_info()->l2_bytes / 2;
}

static kiln_link link_of(const kiln_draft_step *s) {
  const kiln_view *out = &s->out[0]->operand.view;
  const size_t lines = (size_t)out->shape[1];
  return (kiln_link){
      .node = s->node,
      .params = s->step.params,
      .run_pixels = s->step.run_pixels,
      .height = s->step.height ? *s->step.height : (kiln_window_axis){lines, lines, 1, 1, 1},
      .width = (size_t)out->shape[2],
      .line_bytes = kiln_view_span(out, 2, 4) * sizeof(float),
  };
}

static size_t most_lines_under(const kiln_window_axis *height, size_t lines) {
  return KILN_MIN((lines - 1) * height->stride + (height->kernel - 1) * height->dilation + 1,
                  height->input);
}

/* Puts the lines for strips of this height after `start`, and returns where they end. */
static size_t lay_out_strips(kiln_chain *chain, size_t lines, size_t start) {
  chain->strip_lines = lines;
  for (kiln_link *link = chain->links + 1; link < chain->links + chain->length; link++) {
    lines = most_lines_under(&link[-1].height, lines);
    link->offset = kiln_round_up(start, KILN_CACHE_LINE);
    start = link->offset + lines * link->line_bytes;
  }
  return start;
}

static size_t weight_bytes(const kiln_draft_step *s) {
  return s->node->input_count > 1 && s->in[1] ? s->in[1]->bytes : 0;
}

static double step_ns(const kiln_draft *draft, const kiln_draft_step *s) {
  return kiln_multiply_ns(draft->request->kernels, (double)s->step.multiply_adds) +
         kiln_move_ns((double)s->out[0]->bytes / sizeof(float)) / 2;
}

typedef struct proposal {
  kiln_chain chain;
  size_t tiles, scratch_bytes;
  double saved_ns; /* on one core; 0 or less if it does not pay */
} proposal;

static proposal propose(const kiln_draft *draft, const kiln_draft_step *last, size_t length) {
  proposal p = {
      .chain = {.length = length, .lines = kiln_view_span(&last->out[0]->operand.view, 0, 2)}};
  const kiln_link *links = p.chain.links;
  size_t weights = 0, scratch = 0;
  double ns = 0;
  for (size_t i = 0; i < length; i++) {
    const kiln_draft_step *s = last - i;
    p.chain.links[i] = link_of(s);
    weights += weight_bytes(s);
    scratch = KILN_MAX(scratch, s->step.scratch_bytes);
    ns += step_ns(draft, s);
  }
  const size_t l2_bytes = kiln_cpu_info()->l2_bytes;
  size_t lines = KILN_MIN(kiln_div_up(LEAST_STRIP_PIXELS, links->width), links->height.output);
  if (weights + lay_out_strips(&p.chain, lines, 0) > l2_bytes / 4 * 3) return p;
  while (lines < links->height.output &&
         weights + lay_out_strips(&p.chain, lines + 1, 0) <= l2_bytes / 2)
    lines++;
  p.scratch_bytes = lay_out_strips(&p.chain, lines, scratch);
  p.tiles = kiln_tile_count(&(kiln_planning){.threads = draft->request->threads}, p.chain.lines,
                            ns / TILE_LENGTHS);

  size_t repeated = 0; /* lines, by each tile but the first */
  for (size_t i = 1; i < length; i++) {
    const kiln_draft_step *s = last - i;
    const kiln_window_axis *height = &links[i - 1].height;
    repeated = repeated * height->stride + KILN_MAX(most_lines_under(height, 1), height->stride) -
               height->stride;
    const double share =
        (double)((p.tiles - 1) * repeated * links[i].line_bytes) / (double)s->out[0]->bytes;
    p.saved_ns +=
        kiln_move_ns((double)s->out[0]->bytes / sizeof(float)) - share * step_ns(draft, s);
  }
  return p;
}

static void accept(const kiln_draft *draft, kiln_draft_step *last, const proposal *p) {
  for (size_t i = 1; i < p->chain.length; i++) {
    kiln_draft_step *s = last - i;
    s->step.phases[0].tiles = 0;
    s->out[0]->bytes = 0;
    /* The last step must not write over what this one reads. */
    s->delay = i + 1;
  }
  last->earlier_links = p->chain.length - 1;
  last->step.params = kiln_arena_copy(draft->plan->arena, &p->chain, sizeof p->chain);
  last->step.phases[0] = (kiln_phase){kiln_chain_tile, p->tiles};
  last->step.scratch_bytes = p->scratch_bytes;
  last->step.workspace_bytes = p->chain.length * sizeof(uint64_t);
}

void kiln_draft_chains(const kiln_draft *draft) {
  for (kiln_draft_step *s = draft->steps; s < draft->steps + draft->step_count; s++) {
    if (!may_join_next(draft, s)) continue;
    proposal best = {.chain.length = 1};
    for (size_t length = 2; length <= KILN_MAX_LINKS; length++) {
      const proposal p = propose(draft, s + length - 1, length);
      if (p.saved_ns > best.saved_ns) best = p;
      if (!may_join_next(draft, s + length - 1)) break;
    }
    s += best.chain.length - 1;
    if (best.saved_ns > 0) accept(draft, s, &best);
  }
}
