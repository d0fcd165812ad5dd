/* Ensembles: models that are a graph of other models. */
#ifndef KILN_SERVE_SCHEDULE_ENSEMBLE_H
#define KILN_SERVE_SCHEDULE_ENSEMBLE_H

#include "serve/control/repository.h"

/* Checks the config's steps against their models, which must have been loaded, and gives `served`
 * its interface and scheduler. Outputs take the labels of the steps that make them; load the
 * config's own afterwards. `served` has no model, and stays in place. Each request looks the steps'
 * models up anew, so the ensemble holds none of them. Needs a guard on the config's arena. */
kiln_status *kiln_ensemble_load(const kiln_config *config, kiln_repository *repository,
                                kiln_served *served);

#endif
