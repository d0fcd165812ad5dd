/* Contexts and models, and the module's table. _native.pyi describes each function. */
#include <unistd.h>

#include "binding.h"

/* ---- Contexts ---- */

typedef struct owned_context {
  kiln_context *context;
  pid_t process;
} owned_context;

static void destroy_context(PyObject *capsule) {
  owned_context *owned = PyCapsule_GetPointer(capsule, "kiln_context");
  /* A forked child has none of the workers, and would wait for them for ever. */
  if (owned->process == getpid()) kiln_context_destroy(owned->context);
  PyMem_Free(owned);
}

static PyObject *create_context(PyObject *module, PyObject *arguments) {
  (void)module;
  kiln_context_options options = {sizeof options};
  Py_ssize_t limit;
  if (!PyArg_ParseTuple(arguments, "izyn", &options.threads, &options.max_isa,
                        &options.weight_cache, &limit))
    return NULL;
  options.weight_cache_bytes = (size_t)limit;
  kiln_context *context;
  kiln_status *status = kiln_context_create(&options, &context);
  if (status) return raise_status(status);
  owned_context *owned = PyMem_Malloc(sizeof *owned);
  PyObject *capsule = owned ? PyCapsule_New(owned, "kiln_context", destroy_context) : NULL;
  if (!capsule) {
    kiln_context_destroy(context);
    PyMem_Free(owned);
    return PyErr_NoMemory();
  }
  *owned = (owned_context){context, getpid()};
  return Py_BuildValue("Nis", capsule, kiln_context_threads(context), kiln_context_isa(context));
}

/* ---- A model's options, which borrow from the arguments and from `keep` ---- */

/* Zeroed room for an item of `size` for each in `tuple`. */
static void *room_for(PyObject *tuple, size_t size, PyObject *keep, size_t *count) {
  *count = (size_t)PyTuple_Size(tuple);
  PyObject *room = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(*count * size));
  return keep_alive(keep, room) ? memset(PyByteArray_AsString(room), 0, *count * size) : NULL;
}

static const char **read_names(PyObject *tuple, PyObject *keep, size_t *count) {
  const char **names = room_for(tuple, sizeof *names, keep, count);
  for (size_t i = 0; names && i < *count; i++)
    if (!(names[i] = encode(PyTuple_GetItem(tuple, (Py_ssize_t)i), keep))) return NULL;
  return names;
}

static bool read_hint(PyObject *fields, PyObject *keep, kiln_tensor_info *hint) {
  PyObject *name, *shape;
  const char *type;
  if (!PyArg_ParseTuple(fields, "OzO", &name, &type, &shape)) return false;
  if (!(hint->name = encode(name, keep))) return false;
  if (type && !(hint->type = type_named(type))) {
    PyErr_Format(PyExc_ValueError, "input %R has the unknown type '%s'", name, type);
    return false;
  }
  hint->rank = -1;
  if (shape == Py_None) return true;
  if (!keep_alive(keep, shape = PySequence_Tuple(shape))) return false;
  hint->rank = (int)PyTuple_Size(shape);
  for (int axis = 0; axis < Py_MIN(hint->rank, KILN_MAX_RANK) && !PyErr_Occurred(); axis++) {
    PyObject *size = PyTuple_GetItem(shape, axis);
    hint->shape[axis] = -1;
    if (PyUnicode_Check(size))
      hint->dim_names[axis] = encode(size, keep);
    else if (size != Py_None)
      hint->shape[axis] = PyLong_AsLongLong(size);
  }
  return !PyErr_Occurred();
}

static kiln_tensor_info *read_hints(PyObject *tuple, PyObject *keep, size_t *count) {
  kiln_tensor_info *hints = room_for(tuple, sizeof *hints, keep, count);
  for (size_t i = 0; hints && i < *count; i++)
    if (!read_hint(PyTuple_GetItem(tuple, (Py_ssize_t)i), keep, &hints[i])) return NULL;
  return hints;
}

static bool read_options(PyObject *fields, PyObject *keep, kiln_model_options *o) {
  PyObject *optional, *inputs, *outputs;
  Py_ssize_t max_run_bytes;
  if (!PyArg_ParseTuple(fields, "sssniO!O!O!zz", &o->engine, &o->precision, &o->device,
                        &max_run_bytes, &o->max_threads, &PyTuple_Type, &optional, &PyTuple_Type,
                        &inputs, &PyTuple_Type, &outputs, &o->signature, &o->tags))
    return false;
  o->max_run_bytes = (size_t)max_run_bytes;
  return (o->optional_inputs = read_names(optional, keep, &o->optional_input_count)) &&
         (o->inputs = read_hints(inputs, keep, &o->input_count)) &&
         (o->outputs = read_names(outputs, keep, &o->output_count));
}

/* ---- Models ---- */

static void release_model(PyObject *capsule) {
  kiln_model_release(PyCapsule_GetPointer(capsule, "kiln_model"));
  Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *own_model(kiln_model *model, PyObject *context) {
  PyObject *capsule = PyCapsule_New(model, "kiln_model", release_model);
  if (!capsule) {
    kiln_model_release(model);
    return NULL;
  }
  PyCapsule_SetContext(capsule, Py_NewRef(context));
  return Py_BuildValue("NssyN", capsule, kiln_model_format(model), kiln_model_engine(model),
                       kiln_model_weight_cache(model), describe_signatures(model));
}

static PyObject *load_with(PyObject *arguments, PyObject *keep) {
  PyObject *context, *source, *fields;
  int is_path;
  if (!PyArg_ParseTuple(arguments, "OSpO!", &context, &source, &is_path, &PyTuple_Type, &fields))
    return NULL;
  const owned_context *owned = PyCapsule_GetPointer(context, "kiln_context");
  kiln_model_options options = {sizeof options};
  char *bytes;
  Py_ssize_t size = 0;
  if (!owned || PyBytes_AsStringAndSize(source, &bytes, is_path ? NULL : &size) ||
      !read_options(fields, keep, &options))
    return NULL;
  kiln_model *model;
  PyThreadState *thread = PyEval_SaveThread();
  kiln_status *status =
      is_path ? kiln_model_load(owned->context, bytes, &options, &model)
              : kiln_model_load_memory(owned->context, bytes, (size_t)size, &options, &model);
  PyEval_RestoreThread(thread);
  return status ? raise_status(status) : own_model(model, context);
}

static PyObject *load_model(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *keep = PyList_New(0), *result = keep ? load_with(arguments, keep) : NULL;
  Py_XDECREF(keep);
  return result;
}

static PyObject *model_memory(PyObject *module, PyObject *capsule) {
  (void)module;
  kiln_model *model = PyCapsule_GetPointer(capsule, "kiln_model");
  if (!model) return NULL;
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(model, &memory);
  const field fields[] = {
      {"weight_bytes", PyLong_FromSize_t(memory.weight_bytes)},
      {"packed_bytes", PyLong_FromSize_t(memory.packed_bytes)},
      {"cached_bytes", PyLong_FromSize_t(memory.cached_bytes)},
      {"plan_bytes", PyLong_FromSize_t(memory.plan_bytes)},
      {"activation_bytes", PyLong_FromSize_t(memory.activation_bytes)},
      {0},
  };
  return make_dict(fields);
}

/* ---- The module ---- */

static PyMethodDef functions[] = {
    {"create_context", create_context, METH_VARARGS},
    {"load", load_model, METH_VARARGS},
    {"memory", model_memory, METH_O},
    {"run", (PyCFunction)(void (*)(void))run_model, METH_FASTCALL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kiln._native", NULL, -1, functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = import_numpy() ? PyModule_Create(&definition) : NULL;
  if (module && PyModule_AddStringConstant(module, "VERSION", kiln_version())) Py_CLEAR(module);
  return module;
}
