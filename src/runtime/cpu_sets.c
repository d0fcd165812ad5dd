#include "runtime/cpu_sets.h"

#include "base/cpu.h"

kiln_status *kiln_cpu_sets_check(const kiln_context_options *options) {
  for (size_t s = 0; s < options->cpu_set_count; s++) {
    const kiln_cpu_set *set = options->cpu_sets ? &options->cpu_sets[s] : NULL;
    if (!set || !set->count || !set->cpus) return kiln_invalid("CPU set %zu is empty", s + 1);
    for (size_t i = 0; i < set->count; i++)
      if (set->cpus[i] < 0 || set->cpus[i] >= KILN_MAX_CPUS)
        return kiln_invalid("CPU set %zu has CPU %d: expected 0 to %d", s + 1, set->cpus[i],
                            KILN_MAX_CPUS - 1);
  }
  return NULL;
}

int kiln_cpu_set_share(const kiln_context_options *options, int threads, size_t index) {
  size_t before = 0, all = 0;
  for (size_t s = 0; s < options->cpu_set_count; s++) {
    if (s == index) before = all;
    all += options->cpu_sets[s].count;
  }
  if (!all) return threads;
  const size_t after = before + options->cpu_sets[index].count;
  return (int)(kiln_div_up(after * (size_t)threads, all) -
               kiln_div_up(before * (size_t)threads, all));
}

static bool is_less_busy(const kiln_context *a, const kiln_context *b) {
  return atomic_load_explicit(&a->running, memory_order_relaxed) * b->threads <
         atomic_load_explicit(&b->running, memory_order_relaxed) * a->threads;
}

kiln_status *kiln_choose_replica(kiln_model *model, int wanted, bool computes, kiln_model **out) {
  *out = model;
  if (!wanted && !model->replica) return NULL;
  const int here = computes && !wanted ? kiln_cpu_current() : -1;
  int number = 0;
  for (; model; model = model->replica) {
    const bool is_asked_for =
        ++number == wanted || (here >= 0 && here < KILN_MAX_CPUS && model->context->has_cpu[here]);
    if (is_asked_for || is_less_busy(model->context, (*out)->context)) *out = model;
    if (is_asked_for) return NULL;
  }
  return wanted ? kiln_invalid("cpu_set is %d: expected 0 to %d", wanted, number) : NULL;
}
