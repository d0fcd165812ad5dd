/* One request and its answer, in the form that every protocol shares.
 *
 * A protocol, or an ensemble for one of its steps, creates it, adds inputs and outputs, submits it,
 * and collects the results once it is done. Those calls come one after another, from any threads;
 * only a cancel may overlap them. */
#ifndef KILN_SERVE_INFERENCE_H
#define KILN_SERVE_INFERENCE_H

#include "serve/schedule/ticket.h"
#include "serve/served.h"

typedef struct kiln_wanted {
  const kiln_port *port;
  const char *alias;  /* the name that the client asked for, unless that is the port's */
  size_t class_count; /* not 0: the result is that many best classes, as strings */
} kiln_wanted;

/* A sequence is named by a number or by a text. With neither, the request is not part of one. */
typedef struct kiln_sequence_mark {
  uint64_t number;
  kiln_string text;
  bool start, end;
} kiln_sequence_mark;

typedef struct kiln_inference {
  kiln_arena *arena;
  const kiln_served *served;

  /* The client is AMD Inference Server's, which holds it only to the count of an item's elements,
   * and answers a batch of one as an item. To be set before any input is added. */
  bool like_amd;
  /* Before submitting, the caller may set these two, and the ticket's `priority`, `timeout_us` and
   * `deadline_ns`. Texts must last as long as the arena. */
  kiln_string id; /* `data` is NULL if there is none */
  kiln_sequence_mark sequence;
  kiln_ticket ticket;
  const kiln_wire_times *wire; /* in the arena too; NULL unless it came through a socket */

  kiln_tensor *inputs; /* one for each input port; `name` is NULL until it is added */
  kiln_wanted *wanted; /* the ticket's outputs are in the same order */
  size_t wanted_count;
  kiln_tensor *results; /* one for each of `wanted`, as clients see them */
  bool own_shapes;      /* the client does without the reshapes that Triton would imply */
  bool one_item;        /* and without the batch dimension */

  const char *batch_input; /* the last input that showed the batch's size; or NULL */
  int64_t batch_size;

  const struct kiln_inference *parent; /* the ensemble's, if this is one of its steps */
  void *_Atomic scheduled;             /* for a sequence or ensemble scheduler's own use */
  kiln_ticket *stand_in; /* that a scheduler runs in place of `ticket`, and is released with it */
  bool sampled;          /* for a trace */
  bool cached;           /* it was answered from the response cache */
  size_t rows;           /* as the statistics count them; 0 until it is submitted */
  void (*done)(void *user);
  void *user;
} kiln_inference;

/* It lives in `arena`, which needs a guard here and must last until the inference is done. */
kiln_inference *kiln_inference_create(kiln_arena *arena, const kiln_served *served);

/* For a protocol that must know an input's type in order to read it. */
kiln_status *kiln_inference_find_input(const kiln_inference *inference, kiln_string name,
                                       const kiln_port **out);
/* Checks an input against the model. The caller then points `(*out)->data` at `(*out)->bytes`
 * aligned bytes, which must last until the inference is done. */
kiln_status *kiln_inference_add_input(kiln_inference *inference, const char *name, kiln_type type,
                                      const int64_t *shape, int rank, kiln_tensor **out);
/* With none added, all outputs are wanted. */
kiln_status *kiln_inference_add_output(kiln_inference *inference, const char *name,
                                       size_t class_count);

/* Unless this fails, `done` is called as for a kiln_ticket, perhaps before this returns. From then
 * on the arena is the callee's, so do not call this under its guard. The request's statistics and
 * trace are recorded however it ends. */
kiln_status *kiln_inference_submit(kiln_inference *inference, void (*done)(void *), void *user);
void kiln_inference_cancel(kiln_inference *inference);

/* The size of output `index` as the model gave it; 0 after a failure. For once it is done. */
size_t kiln_inference_output_bytes(const kiln_inference *inference, size_t index);
/* Returns how it ended, and after a success fills `results`. Needs a guard. */
kiln_status *kiln_inference_collect(kiln_inference *inference);

#endif
