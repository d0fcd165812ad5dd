/* The JSON bodies of the REST API. These need a guard on the call's arena. */
#ifndef KILN_PROTOCOL_TFSERVING_REST_H
#define KILN_PROTOCOL_TFSERVING_REST_H

#include "formats/json.h"
#include "protocol/tfserving/call.h"

typedef struct kiln_tfs_rest {
  kiln_tfs_call call;
  kiln_exchange *exchange;
  Tensorflow__Serving__ModelSpec *spec;
  bool by_rows; /* the request had "instances" */
} kiln_tfs_rest;

/* Each fills in the call's one task. */
kiln_status *kiln_tfs_rest_read_predict(kiln_tfs_rest *rest, const kiln_json *body);
kiln_status *kiln_tfs_rest_read_examples(kiln_tfs_rest *rest, const kiln_json *body);

/* Each writes the members of a reply. */
typedef kiln_status *kiln_tfs_rest_writer(const kiln_tfs_rest *rest, kiln_json_writer *json);
kiln_tfs_rest_writer kiln_tfs_rest_write_predict, kiln_tfs_rest_write_examples,
    kiln_tfs_rest_write_status, kiln_tfs_rest_write_metadata;

#endif
