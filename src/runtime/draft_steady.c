/* Large results that follow from shapes and constants alone, such as relative position biases. They
 * are left to steps, which are quick and share the threads, but a plan that is reused keeps them.
 */
#include "ops/registry.h"
#include "runtime/draft.h"

enum { MOST_KEPT_BYTES = 16 * 1024 * 1024 };

static void mark_steady(kiln_draft_step *s, size_t largest) {
  s->is_steady = !kiln_draft_gives_strings(s) && s->node->op != &kiln_op_nonce;
  for (int i = 0; i < s->node->input_count; i++)
    s->is_steady &= !s->in[i] || s->in[i]->fixed || s->in[i]->steady;
  for (int i = 0; i < s->node->output_count; i++) s->is_steady &= s->out[i]->bytes <= largest;
  for (int i = 0; i < s->node->output_count; i++) {
    s->out[i]->steady = s->is_steady && !s->out[i]->fixed;
    if (!s->out[i]->fixed) s->out[i]->operand.base = KILN_BASE_BLOCK;
  }
}

/* Keeps the results of steady steps of up to `largest` bytes. Returns how many bytes that takes. */
static size_t keep_up_to(const kiln_draft *draft, size_t largest) {
  for (size_t index = 0; index < draft->step_count; index++)
    mark_steady(&draft->steps[index], largest);
  size_t bytes = 0;
  for (size_t index = draft->step_count; index-- > 0;) {
    const kiln_draft_step *s = &draft->steps[index];
    for (int i = 0; i < s->node->output_count && s->is_steady; i++) {
      if (s->out[i]->steady && s->out[i]->escapes) s->out[i]->operand.base = KILN_BASE_KEPT;
      if (s->out[i]->operand.base == KILN_BASE_KEPT && !s->is_view) bytes += s->out[i]->bytes;
    }
    if (s->is_steady && !(s->is_view && s->out[0]->operand.base == KILN_BASE_KEPT)) continue;
    for (int i = 0; i < s->node->input_count; i++)
      if (s->in[i] && s->in[i]->steady) s->in[i]->operand.base = KILN_BASE_KEPT;
  }
  return bytes;
}

void kiln_draft_steady(kiln_draft *draft) {
  for (size_t largest = MOST_KEPT_BYTES; keep_up_to(draft, largest) > MOST_KEPT_BYTES;)
    largest /= 2;
}
