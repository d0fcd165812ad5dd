/* The functions of the table in calls.c, and what they share. */
#ifndef KILN_PROTOCOL_KSERVE_CALLS_ANSWERS_H
#define KILN_PROTOCOL_KSERVE_CALLS_ANSWERS_H

#include "protocol/kserve/calls.h"
#include "protocol/kserve/service.pb-c.h"

/* The request and response of a kiln_management_method. */
#define KILN_MESSAGES(stem) \
  &inference__##stem##_request__descriptor, &inference__##stem##_response__descriptor

typedef kiln_status *kiln_answer(const kiln_management_call *call);

kiln_answer kiln_answer_server_live, kiln_answer_server_ready, kiln_answer_server_metadata,
    kiln_answer_model_ready, kiln_answer_model_metadata, kiln_answer_model_config;
kiln_answer kiln_answer_statistics;
kiln_answer kiln_answer_index, kiln_answer_load, kiln_answer_unload;
kiln_answer kiln_answer_region_status, kiln_answer_region_register, kiln_answer_region_unregister,
    kiln_answer_cuda_status, kiln_answer_cuda_register, kiln_answer_cuda_unregister;
kiln_answer kiln_answer_trace_settings, kiln_answer_log_settings;

/* Adds an empty message to the field of `parent` that has this name, and returns it. */
void *kiln_answer_add(const kiln_management_call *call, void *parent, const char *field);
/* Adds `key` to a map whose values are messages, and returns the empty value. */
void *kiln_answer_put(const kiln_management_call *call, void *parent, const char *field,
                      const char *key);

/* An empty `version` means the highest. */
kiln_status *kiln_answer_find(const kiln_management_call *call, const char *name,
                              const char *version, const kiln_served **out);

#endif
