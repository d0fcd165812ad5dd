/* The JSON bodies of the management calls, where they are not simply their messages. */
#ifndef KILN_PROTOCOL_KSERVE_HTTP_JSON_H
#define KILN_PROTOCOL_KSERVE_HTTP_JSON_H

#include "formats/proto_json.h"

/* Fills in a request, as kiln_proto_json_read does. */
typedef kiln_status *kiln_body_reader(kiln_arena *arena, const kiln_json *body,
                                      ProtobufCMessage *request);
kiln_body_reader kiln_body_read_parameters, kiln_body_read_flat_parameters, kiln_body_read_trace,
    kiln_body_read_log;

/* Writes a response, and returns the HTTP code. */
typedef unsigned kiln_body_writer(kiln_json_writer *json, const void *response);
kiln_body_writer kiln_body_write_message, kiln_body_write_ready, kiln_body_write_config,
    kiln_body_write_index, kiln_body_write_regions, kiln_body_write_trace, kiln_body_write_log;

#endif
