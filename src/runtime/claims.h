/* Leaves nodes to a plugin that takes operators, as steps of Kiln's own plans. */
#ifndef KILN_RUNTIME_CLAIMS_H
#define KILN_RUNTIME_CLAIMS_H

#include "kiln/plugin.h"
#include "ops/step.h"

/* Makes `plugin` the model's engine, and counts what it takes. Only before the first run. */
kiln_status *kiln_offer_nodes(kiln_model *model, const kiln_plugin *plugin);

/* As an operator's `plan`. If the plugin does not take the node, this leaves the step alone, and
 * may set `*refusal` to a phrase that lives as long as the step. `scratch` is guarded. */
kiln_status *kiln_plan_claimed(const kiln_plugin *plugin, const kiln_planning *planning,
                               kiln_arena *scratch, kiln_step *step, const char **refusal);

/* Sets the provider, instruction set and precision, if the step is a plugin's. */
void kiln_describe_claimed(const kiln_step *step, kiln_layer *layer);

#endif
