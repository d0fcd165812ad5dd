/* The extension module kiln._native, on Python's stable ABI. All of it runs under the GIL, but for
 * the calls that load and run a model. A function that fails sets a Python exception.
 *
 * Contexts, models and runs are capsules, and each keeps the one before it alive. */
#ifndef KILN_PYTHON_BINDING_H
#define KILN_PYTHON_BINDING_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "kiln/kiln.h"

/* text.c. A name need not be UTF-8: its other bytes become lone surrogates, as in os.fsdecode. */

/* Takes over `object`, which may be NULL after a failure, and appends it to the list `keep`. */
bool keep_alive(PyObject *keep, PyObject *object);
/* The result lives as long as `text` and the list `keep` do. */
const char *encode(PyObject *text, PyObject *keep);
/* None for NULL. */
PyObject *decode(const char *text);
PyObject *decode_all(const char *const *texts, size_t count);
/* Consumes `status`, raises it as a KilnError, and returns NULL. */
PyObject *raise_status(kiln_status *status);

/* arrays.c: the only user of NumPy. */

bool import_numpy(void);
/* The type that kiln_type_name spells so, or KILN_UNDEFINED. */
kiln_type type_named(const char *name);
/* Fills in a tensor that has its name. It borrows from `value` and from what is added to `keep`. */
bool tensor_from_array(PyObject *value, PyObject *keep, kiln_tensor *tensor);
/* Whether an array had better share the tensor's memory than copy it. */
bool is_worth_sharing(const kiln_tensor *tensor);
/* A copy, or with an `owner` a view that keeps that alive. */
PyObject *array_from_tensor(const kiln_tensor *tensor, PyObject *owner);

/* describe.c: structs as dicts, with the fields of the classes in __init__.py. */

typedef struct field {
  const char *name;
  PyObject *value; /* NULL after a failure */
} field;

/* Takes over the values of `fields`, which end with `{0}`. */
PyObject *make_dict(const field *fields);
PyObject *describe_signatures(const kiln_model *model);
PyObject *describe_layers(const kiln_run *run);

/* run.c */

PyObject *run_model(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
