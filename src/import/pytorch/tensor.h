/* Tensors that share memory and change in place, over a graph whose values never change.
 *
 * A write gives the tensor's root a new value. A view remembers the call that made it, and makes
 * that call again when its root has changed. Where only strides would tell whether two roots share
 * memory, they are rivals: once one is written, reading the other is refused. */
#ifndef KILN_IMPORT_PYTORCH_TENSOR_H
#define KILN_IMPORT_PYTORCH_TENSOR_H

#include "import/pytorch/file/stored.h"

struct pt_tensor {
  kiln_value *value; /* NULL for a stored tensor that was not read yet */
  size_t born;
  size_t version;          /* the clock at the root's last write, as of `value` */
  bool contiguous;         /* for certain */
  struct pt_guess *origin; /* the input that it comes from and has the type of, or NULL */
  bool changed_rank;       /* on the way from there */

  /* Of a view: */
  pt_tensor *parent;
  const struct aten_call *call;
  size_t part; /* of a call that gives a list */

  /* Of a root: */
  const pt_stored *stored;
  pt_tensor **rivals;
  size_t rival_count;
  bool doubtful;
};

pt_value *kiln_pt_tensor(pt_program *p, kiln_value *value, bool contiguous);
/* Copies `stored`. Its bytes are checked and read when the program first uses it. */
pt_value *kiln_pt_stored_tensor(pt_program *p, const pt_stored *stored);

kiln_value *kiln_pt_tensor_value(pt_program *p, pt_tensor *tensor);
/* Gives `tensor` the contents of `value`, which has its type and shape. */
void kiln_pt_write(pt_program *p, pt_tensor *tensor, kiln_value *value);
/* Notes that the two may share memory. */
void kiln_pt_may_share(pt_program *p, pt_tensor *a, pt_tensor *b);

#endif
