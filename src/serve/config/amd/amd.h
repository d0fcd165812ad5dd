/* The configs of AMD Inference Server. Each is translated into a config.pbtxt of Triton's, which
 * the rest of the server follows. These need a guard on the arena that they are given. */
#ifndef KILN_SERVE_CONFIG_AMD_AMD_H
#define KILN_SERVE_CONFIG_AMD_AMD_H

#include "serve/config/amd/schema.pb-c.h"
#include "serve/config/config.h"

/* The stages of a chain are models too, with such names as "CHAIN/STAGE". */
#define KILN_STAGE_SEPARATOR '/'

/* ---- read.c ---- */

/* Sets `*out` to the config of AMD's that is in the model's folder, or to NULL. It sets the origin,
 * and the folder if the model lies one level down. Unless `goes_first`, a config of Triton's that
 * has been taken already wins. */
kiln_status *kiln_amd_config_read(kiln_config *config, bool goes_first, const Amd__Model **out);

/* ---- translate.c ---- */

/* Makes `model`, or the stage of it that the config's name means, the config's source. */
kiln_status *kiln_amd_config_use(kiln_config *config, const Amd__Model *model);
/* For a model that is no chain. */
kiln_status *kiln_amd_translate(kiln_arena *arena, const Amd__Model *model,
                                Kiln__ModelConfig **out);

/* ---- chain.c ---- */

/* The ensemble that runs the stages of `chain` in turn, given the translation of each. */
kiln_status *kiln_amd_link(kiln_arena *arena, const Amd__Model *chain,
                           Kiln__ModelConfig *const *stages, Kiln__ModelConfig **out);

/* ---- settle.c: the parts of a parsed config that depend on the version at hand ---- */

/* Gives the tensors a batch dimension only if the model has one. */
kiln_status *kiln_amd_fit_shapes(kiln_config *config, const kiln_signature *signature);
/* Makes a chain run the stages of its own version. */
void kiln_amd_pin_stages(const kiln_config *config, int64_t version);

#endif
