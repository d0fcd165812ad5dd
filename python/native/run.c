/* One call of a model, from a mapping of arrays to a dict of them. */
#include "binding.h"

/* The arguments of run_model, which _native.pyi describes. */
enum { MODEL, PORTS, INPUTS, OUTPUTS, SIGNATURE, PRIORITY, TIMEOUT, LAYERS, ARGUMENT_COUNT };
enum { SEQUENCES, OWN_NAMES, ALL_OUTPUTS };

typedef struct call {
  PyObject *const *arguments;
  PyObject *sequences, *own_names;
  PyObject *keep;       /* a list of all that the tensors borrow from */
  PyObject *asked;      /* a tuple of names */
  kiln_tensor *tensors; /* the inputs, then the outputs that are asked for */
  size_t count, room;
  kiln_run *run;
  PyObject *owner; /* of the run, once an array shares its memory */
} call;

/* ---- The request ---- */

static kiln_tensor *add_tensor(call *c, PyObject *name) {
  if (!c->tensors || c->count == c->room) {
    c->room = 2 * c->room + 4;
    kiln_tensor *larger = PyMem_Realloc(c->tensors, c->room * sizeof *larger);
    if (!larger) return (void *)PyErr_NoMemory();
    c->tensors = larger;
  }
  kiln_tensor *tensor = &c->tensors[c->count++];
  *tensor = (kiln_tensor){encode(name, c->keep)};
  return tensor->name ? tensor : NULL;
}

static bool add_array(call *c, PyObject *name, PyObject *value) {
  kiln_tensor *tensor = add_tensor(c, name);
  return tensor && tensor_from_array(value, c->keep, tensor);
}

static bool add_sequence(call *c, PyObject *name, PyObject *value) {
  if (!PyList_Check(value) && !PyTuple_Check(value)) {
    PyObject *kind = PyType_GetName(Py_TYPE(value));
    if (kind)
      PyErr_Format(PyExc_TypeError, "input %R is a %U; expected a list of arrays", name, kind);
    Py_XDECREF(kind);
    return false;
  }
  PyObject *items = PySequence_Tuple(value);
  if (!keep_alive(c->keep, items)) return false;
  for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++)
    if (!add_array(c, name, PyTuple_GetItem(items, i))) return false;
  if (PyTuple_Size(items)) return true;
  kiln_tensor *empty = add_tensor(c, name);
  if (empty) empty->rank = KILN_NO_ITEMS;
  return empty != NULL;
}

static bool add_inputs(call *c) {
  /* A copy, since another thread may change the caller's during the run. */
  PyObject *given = c->arguments[INPUTS], *name, *value;
  PyObject *inputs = PyDict_CheckExact(given)
                         ? PyDict_Copy(given)
                         : PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, given, NULL);
  if (!keep_alive(c->keep, inputs)) return false;
  const bool has_sequences = PySet_Size(c->sequences) > 0;
  for (Py_ssize_t at = 0; PyDict_Next(inputs, &at, &name, &value);) {
    if (value == Py_None) continue;
    const int is_sequence = has_sequences ? PySet_Contains(c->sequences, name) : 0;
    if (is_sequence < 0 || !(is_sequence ? add_sequence : add_array)(c, name, value)) return false;
  }
  return true;
}

static bool read_urgency(const call *c, kiln_request *request) {
  const long priority = PyLong_AsLong(c->arguments[PRIORITY]);
  if (priority == -1 && PyErr_Occurred()) return false;
  const double ns = PyFloat_AsDouble(c->arguments[TIMEOUT]) * 1e9;
  if (!(ns >= 0)) {
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "timeout must be 0 or more seconds");
    return false;
  }
  request->priority = (int)Py_MAX(Py_MIN(priority, INT_MAX), INT_MIN);
  request->timeout_ns = ns < 0x1p63 ? (uint64_t)ceil(ns) : 0;
  return true;
}

static bool make_request(call *c, kiln_request *request) {
  PyObject *signature = c->arguments[SIGNATURE];
  if (signature != Py_None && !(request->signature = encode(signature, c->keep))) return false;
  if (!read_urgency(c, request) || !add_inputs(c)) return false;
  request->input_count = c->count;
  c->asked = PySequence_Tuple(c->arguments[OUTPUTS]);
  if (!keep_alive(c->keep, c->asked)) return false;
  for (Py_ssize_t i = 0; i < PyTuple_Size(c->asked); i++)
    if (!add_tensor(c, PyTuple_GetItem(c->asked, i))) return false;
  request->inputs = c->tensors;
  request->output_count = c->count - request->input_count;
  if (request->output_count) request->outputs = c->tensors + request->input_count;
  request->profile = c->arguments[LAYERS] != Py_None;
  return true;
}

/* ---- The results ---- */

static void release_run(PyObject *owner) {
  kiln_run_release(PyCapsule_GetPointer(owner, "kiln_run"));
  Py_XDECREF(PyCapsule_GetContext(owner));
}

static PyObject *make_array(call *c, const kiln_tensor *tensor) {
  if (!is_worth_sharing(tensor)) return array_from_tensor(tensor, NULL);
  if (!c->owner) {
    c->owner = PyCapsule_New(c->run, "kiln_run", release_run);
    if (!c->owner) return NULL;
    PyCapsule_SetContext(c->owner, Py_NewRef(c->arguments[MODEL]));
  }
  return array_from_tensor(tensor, c->owner);
}

/* Takes the tensors of one output from those at `*next`. It has none if it is absent. */
static PyObject *take_output(call *c, PyObject *asked, const kiln_tensor *tensors, size_t count,
                             size_t *next) {
  PyObject *own_name = PyDict_GetItem(c->own_names, asked);
  if (!own_name) own_name = asked;
  const char *name = encode(own_name, c->keep);
  if (!name) return NULL;
  if (*next == count || strcmp(tensors[*next].name, name) != 0) return Py_NewRef(Py_None);
  if (PySet_Contains(c->sequences, own_name) != 1) return make_array(c, &tensors[(*next)++]);
  PyObject *items = PyList_New(0);
  for (; items && *next < count && strcmp(tensors[*next].name, name) == 0; ++*next)
    if (tensors[*next].rank != KILN_NO_ITEMS && !keep_alive(items, make_array(c, &tensors[*next])))
      Py_CLEAR(items);
  return items;
}

static PyObject *collect_outputs(call *c) {
  PyObject *names =
      PyTuple_Size(c->asked) ? c->asked : PyTuple_GetItem(c->arguments[PORTS], ALL_OUTPUTS);
  size_t count, next = 0;
  const kiln_tensor *tensors = kiln_run_outputs(c->run, &count);
  PyObject *outputs = PyDict_New();
  for (Py_ssize_t i = 0; outputs && i < PyTuple_Size(names); i++) {
    PyObject *name = PyTuple_GetItem(names, i);
    PyObject *output = take_output(c, name, tensors, count, &next);
    if (!output || PyDict_SetItem(outputs, name, output)) Py_CLEAR(outputs);
    Py_XDECREF(output);
  }
  return outputs;
}

static bool collect_layers(const call *c) {
  PyObject *layers = describe_layers(c->run);
  return keep_alive(c->keep, layers) && PyList_SetSlice(c->arguments[LAYERS], 0, 0, layers) == 0;
}

static PyObject *perform(call *c) {
  kiln_model *model = PyCapsule_GetPointer(c->arguments[MODEL], "kiln_model");
  kiln_request request = {sizeof request};
  if (!model || !make_request(c, &request)) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  kiln_status *status = kiln_model_run(model, &request, &c->run);
  PyEval_RestoreThread(thread);
  if (status) return raise_status(status);
  return !request.profile || collect_layers(c) ? collect_outputs(c) : NULL;
}

PyObject *run_model(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (count != ARGUMENT_COUNT || PyTuple_Size(arguments[PORTS]) <= ALL_OUTPUTS)
    return PyErr_Format(PyExc_TypeError, "wrong arguments for kiln._native.run");
  call c = {arguments, PyTuple_GetItem(arguments[PORTS], SEQUENCES),
            PyTuple_GetItem(arguments[PORTS], OWN_NAMES), PyList_New(0)};
  PyObject *outputs = c.keep ? perform(&c) : NULL;
  if (c.owner)
    Py_DECREF(c.owner);
  else
    kiln_run_release(c.run);
  PyMem_Free(c.tensors);
  Py_XDECREF(c.keep);
  return outputs;
}
