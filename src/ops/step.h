/* How an operator runs on known shapes: a step of independent tiles.
 *
 * A step is made once per plan and then only read, by any number of runs at once. It holds no
 * address of an activation: tiles find those, and their pitches, in their kiln_call. */
#ifndef KILN_OPS_STEP_H
#define KILN_OPS_STEP_H

#include "kernels/kernels.h"
#include "ops/op.h"

/* One piece of work, of about 100 microseconds. It never threads, waits or allocates, and its
 * result does not depend on which worker runs it. */
typedef struct kiln_tile {
  const kiln_call *call;
  const kiln_kernels *kernels;
  const void *params;
  size_t index, count; /* among the tiles of its phase */
  size_t round;        /* of its phase */
  void *scratch;       /* scratch_bytes for this tile alone */
  void *workspace;     /* workspace_bytes that the step's tiles share; both are cache-aligned */
} kiln_tile;

/* A phase starts when all tiles of the one before it are done. */
typedef struct kiln_phase {
  kiln_status *(*run)(const kiln_tile *tile);
  size_t tiles;
  size_t rounds; /* how often they all run, each round after the one before; 0 means once */
} kiln_phase;

enum { KILN_MAX_PHASES = 3 };

/* Sets of inputs. Those past the 32nd follow the last bit. */
#define KILN_INPUT(index) (UINT32_C(1) << KILN_MIN(index, 31))
#define KILN_ALL_INPUTS UINT32_MAX

/* A `plan` hook gets this zeroed. If it leaves `kernel` NULL, the reference runs. */
struct kiln_step {
  const char *kernel;
  const char *reason; /* why no faster kernel applies, as a static phrase for users */
  const void *params;
  kiln_phase phases[KILN_MAX_PHASES]; /* up to the first without `run` */
  size_t scratch_bytes, workspace_bytes;
  uint64_t multiply_adds; /* of the direct algorithm */
  /* For profiles: what a cheaper algorithm saves of those, and adds to the weights that it reads.
   */
  uint64_t saved_multiply_adds, added_weight_bytes;

  /* Optional, for a step of one phase on channels-last images: computes the pixels of whole lines
   * of output 0, which lets it join a chain (runtime/chain.h). Of input 0 it reads only the lines
   * under its window, whose `height` is NULL if each pixel reads only its own. */
  void (*run_pixels)(const kiln_tile *tile, kiln_range pixels);
  const struct kiln_window_axis *height;

  uint32_t pitched_inputs; /* those whose pitch the tiles honour */
  bool pitched_outputs;
  /* Inputs that output 0 may be written over, if they have its shape, element size and pitch and
   * are not also read as an input outside this set. */
  uint32_t in_place_inputs;
  /* For Concat on the last axis: input i is found in output 0 from column input_columns[i].
   * For Slice and Split: output i is found in input 0 from column output_columns[i]. The planner
   * may put them there to begin with. Tiles skip a copy whose source is its destination, and the
   * step is dropped if none remains. */
  const size_t *input_columns, *output_columns;
};

/* Writes one part of the packed form of a constant, which starts at `packed`. Planning can give way
 * to a more urgent run between parts. It must not use an arena. */
typedef void kiln_pack_fill(const void *argument, size_t part, void *packed);

typedef struct kiln_pack_request {
  int input;          /* the constant that is packed */
  const char *format; /* static; with `variant`, it tells this form from every other one */
  uint64_t variant[4];
  size_t bytes, parts;
  kiln_pack_fill *fill;
  const void *argument;
  /* Optional. Frees what `fill` left in a form of one part, such as a library's handle. */
  void (*release)(void *packed);
  /* The form holds no pointer and follows from this input and `variant` alone, so the weight cache
   * may hand it to another process. */
  bool cacheable;
} kiln_pack_request;

struct kiln_planning {
  /* Views are dense here. Only inputs whose contents are fixed for the whole plan have `data`. */
  kiln_call call;
  const kiln_kernels *kernels;
  int threads;
  kiln_arena *arena; /* guarded, and lives as long as the step: for its params */
  /* Finds or makes a packed form, cache-aligned, that all plans of the model share. Only for an
   * input that is kiln_value_is_constant. After a failure the hook may be called again. */
  kiln_status *(*pack)(const kiln_planning *planning, const kiln_pack_request *request,
                       const void **out);
  void *owner; /* for `pack` */
};

/* How many tiles to cut `items` into, given a rough time for them all on one core. Work that is
 * too short to share stays whole; otherwise the threads get equal shares. At least 1. */
size_t kiln_tile_count(const kiln_planning *planning, size_t items, double nanoseconds);

/* This tile's share of `items`. */
static inline kiln_range kiln_tile_range(const kiln_tile *tile, size_t items) {
  return kiln_split(items, tile->count, tile->index);
}

#endif
