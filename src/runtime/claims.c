#include "runtime/claims.h"

#include "ops/plugin/custom.h"
#include "ops/plugin/node.h"
#include "runtime/crew.h"
#include "runtime/model.h"

/* ---- Claiming ---- */

/* Views and control flow compute nothing that a plugin could. */
static bool is_offered(const kiln_plugin *plugin, const kiln_node *node) {
  return plugin->operators->claim &&
         !(node->op->flags & (KILN_OP_RESHAPE | KILN_OP_SHAPE_ONLY | KILN_OP_DYNAMIC));
}

static bool takes(const kiln_plugin *plugin, kiln_arena *arena, const kiln_node *node,
                  const char **why_not) {
  *why_not = NULL;
  if (kiln_op_is_custom(node->op)) return true;
  if (!is_offered(plugin, node)) return false;
  const kiln_plugin_node described = kiln_describe_node(arena, node);
  *why_not = plugin->operators->claim(&described);
  return !*why_not;
}

typedef struct offer {
  kiln_model *model;
  kiln_arena *arena;
} offer;

static kiln_status *count_claims(void *argument) {
  const offer *o = argument;
  kiln_model *model = o->model;
  const char *why_not;
  for (size_t i = 0; i < model->routines.count; i++)
    for (const kiln_node *node = model->routines.list[i].graph->first; node; node = node->next)
      model->claimed_count += takes(model->operators, o->arena, node, &why_not);
  return NULL;
}

kiln_status *kiln_offer_nodes(kiln_model *model, const kiln_plugin *plugin) {
  offer o = {model};
  KILN_TRY(kiln_arena_create(&model->context->allocator, &o.arena));
  kiln_status *status = NULL;
  for (; o.model && !status; o.model = o.model->next) {
    for (kiln_model *copy = o.model; copy; copy = copy->replica) copy->operators = plugin;
    status = kiln_arena_guard(o.arena, count_claims, &o);
  }
  kiln_arena_destroy(o.arena);
  return status;
}

/* ---- Running ---- */

/* The workspace is a crew, and then the kernel's scratch. */
typedef struct claimed {
  const char *provider;
  kiln_plugin_node node;
  kiln_plugin_kernel kernel;
} claimed;

static void run_parts(const kiln_plugin_work *work, size_t count,
                      void (*part)(void *user, size_t index), void *user) {
  if (work->owner && count > 1)
    kiln_crew_share(work->owner, count, part, user);
  else
    for (size_t i = 0; i < count; i++) part(user, i);
}

static kiln_status *call_kernel(const kiln_tile *tile, kiln_crew *crew) {
  const claimed *c = tile->params;
  kiln_plugin_node node = c->node;
  kiln_tensor *tensors = tile->scratch;
  for (size_t i = 0; i < node.input_count + node.output_count; i++) {
    tensors[i] = node.inputs[i];
    tensors[i].data = tile->call->in[i].data;
  }
  node.inputs = tensors;
  node.outputs = tensors + node.input_count;
  const kiln_plugin_work work = {&node, (kiln_crew *)tile->workspace + 1, run_parts, crew};
  kiln_plugin_error error;
  error.code = KILN_OK;
  error.message[0] = '\0';
  return c->kernel.run(c->kernel.state, &work, &error) ? NULL
                                                       : kiln_plugin_status(c->provider, &error);
}

static kiln_status *run_alone(const kiln_tile *tile) { return call_kernel(tile, NULL); }

static kiln_status *muster(const kiln_tile *tile) {
  memset(tile->workspace, 0, sizeof(kiln_crew));
  return NULL;
}

static kiln_status *run_with_crew(const kiln_tile *tile) {
  if (!kiln_crew_join(tile->workspace)) return NULL;
  kiln_status *status = call_kernel(tile, tile->workspace);
  kiln_crew_dismiss(tile->workspace);
  return status;
}

void kiln_describe_claimed(const kiln_step *step, kiln_layer *layer) {
  if (step->phases[0].run != run_alone && step->phases[0].run != muster) return;
  const claimed *c = step->params;
  layer->provider = c->provider;
  layer->isa = c->kernel.isa ? c->kernel.isa : "portable";
  if (c->kernel.precision) layer->precision = c->kernel.precision;
}

/* ---- Preparing ---- */

typedef struct packer {
  const kiln_planning *planning;
  kiln_status *status;
} packer;

/* A form starts with a cache line that tells later plans whether it was filled. */
static void fill_form(const void *argument, size_t part, void *form) {
  (void)part;
  const kiln_plugin_packing *packing = argument;
  *(bool *)form = packing->fill(packing->user, (char *)form + KILN_CACHE_LINE);
}

static const void *pack(const kiln_plugin_preparation *preparation,
                        const kiln_plugin_packing *packing) {
  packer *p = preparation->owner;
  const kiln_pack_request request = {
      .input = (int)KILN_MIN(packing->input, preparation->node->input_count),
      .format = "plugin",
      .variant = {packing->layout},
      .bytes = kiln_size_add_saturated(packing->bytes, KILN_CACHE_LINE),
      .parts = 1,
      .fill = fill_form,
      .argument = packing};
  const void *form = NULL;
  if (!p->status) p->status = p->planning->pack(p->planning, &request, &form);
  if (form && *(const bool *)form) return (const char *)form + KILN_CACHE_LINE;
  if (form) p->status = kiln_errorf(KILN_INTERNAL, "input %d could not be packed", request.input);
  return NULL;
}

static void release_kernel(void *kernel) {
  const kiln_plugin_kernel *k = kernel;
  if (k->release) k->release(k->state);
}

static kiln_status *prepare(const kiln_plugin *plugin, const kiln_planning *planning, claimed *c) {
  packer p = {planning};
  kiln_plugin_preparation preparation = {&c->node, planning->threads, "f32", pack, .owner = &p};
  const kiln_node *node = planning->call.node;
  for (int i = 0; i < KILN_MIN(node->input_count, 32); i++)
    if (kiln_value_is_constant(node->inputs[i])) preparation.constant_inputs |= KILN_INPUT(i);

  kiln_plugin_error error = {0};
  if (!plugin->operators->prepare || !plugin->operators->prepare(&preparation, &c->kernel, &error))
    return p.status ? p.status : kiln_plugin_status(plugin->name, &error);
  if (p.status || !c->kernel.run) {
    release_kernel(&c->kernel);
    return p.status ? p.status
                    : kiln_errorf(KILN_INTERNAL, "%s: its kernel has no `run`", plugin->name);
  }
  kiln_arena_defer(planning->arena, release_kernel, &c->kernel);
  return NULL;
}

static kiln_step step_of(const claimed *c, int threads) {
  const kiln_plugin_kernel *kernel = &c->kernel;
  kiln_step step = {
      .kernel = kernel->name ? kernel->name : "plugin",
      .params = c,
      .phases = {{run_alone, 1}},
      .scratch_bytes = (c->node.input_count + c->node.output_count) * sizeof(kiln_tensor),
      .workspace_bytes = sizeof(kiln_crew) + KILN_MIN(kernel->scratch_bytes, PTRDIFF_MAX / 2),
      .multiply_adds = kernel->multiply_adds,
      .in_place_inputs = kernel->overwritten_inputs};
  if (kernel->is_parallel && threads > 1) {
    step.phases[0] = (kiln_phase){muster, 1};
    step.phases[1] = (kiln_phase){run_with_crew, (size_t)threads};
  }
  return step;
}

static void free_status(void *status) { kiln_status_free(status); }

kiln_status *kiln_plan_claimed(const kiln_plugin *plugin, const kiln_planning *planning,
                               kiln_arena *scratch, kiln_step *step, const char **refusal) {
  const kiln_node *node = planning->call.node;
  if (!takes(plugin, scratch, node, refusal)) {
    if (*refusal) *refusal = kiln_arena_printf(planning->arena, "%s: %s", plugin->name, *refusal);
    return NULL;
  }
  claimed *c = KILN_NEW(planning->arena, claimed, 1);
  *c = (claimed){plugin->name, kiln_describe_call(planning->arena, &planning->call)};
  kiln_status *status = prepare(plugin, planning, c);
  if (!status) *step = step_of(c, planning->threads);
  if (kiln_status_code(status) != KILN_UNIMPLEMENTED || kiln_op_is_custom(node->op)) return status;
  kiln_arena_defer(planning->arena, free_status, status);
  *refusal = kiln_status_message(status);
  return NULL;
}
