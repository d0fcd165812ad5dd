/* What a model declares and what a run did, as Python values. */
#include "binding.h"

PyObject *make_dict(const field *fields) {
  PyObject *dict = PyDict_New();
  for (const field *f = fields; f->name; f++) {
    if (dict && (!f->value || PyDict_SetItemString(dict, f->name, f->value))) Py_CLEAR(dict);
    Py_XDECREF(f->value);
  }
  return dict;
}

/* Takes over both. NULL if either is, or on failure. */
static PyObject *append(PyObject *list, PyObject *item) {
  if (list && keep_alive(list, item)) return list;
  Py_XDECREF(list ? list : item);
  return NULL;
}

/* A free size is its name, or None. */
static PyObject *describe_shape(int rank, const int64_t *sizes, const char *const *names) {
  if (rank < 0) return Py_NewRef(Py_None);
  PyObject *shape = PyTuple_New(rank);
  for (int axis = 0; shape && axis < rank; axis++) {
    PyObject *size =
        names && sizes[axis] < 0 ? decode(names[axis]) : PyLong_FromLongLong(sizes[axis]);
    if (!size || PyTuple_SetItem(shape, axis, size)) Py_CLEAR(shape);
  }
  return shape;
}

static PyObject *describe_ports(const kiln_tensor_info *ports, size_t count) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < count; i++) {
    const kiln_tensor_info *port = &ports[i];
    const field fields[] = {
        {"name", decode(port->name)},
        {"type", decode(kiln_type_name(port->type))},
        {"shape", describe_shape(port->rank, port->shape, port->dim_names)},
        {"optional", PyBool_FromLong(port->optional)},
        {"aliases", decode_all(port->aliases, port->alias_count)},
        {"sequence", PyBool_FromLong(port->sequence)},
        {0},
    };
    list = append(list, make_dict(fields));
  }
  return list;
}

PyObject *describe_signatures(const kiln_model *model) {
  PyObject *list = PyList_New(0);
  const kiln_signature *signature;
  for (size_t i = 0; list && (signature = kiln_model_signature(model, i)); i++) {
    const field fields[] = {
        {"name", decode(signature->name)},
        {"inputs", describe_ports(signature->inputs, signature->input_count)},
        {"outputs", describe_ports(signature->outputs, signature->output_count)},
        {"batch_dependence", decode(signature->batch_dependence)},
        {"method", decode(signature->method)},
        {0},
    };
    list = append(list, make_dict(fields));
  }
  return list;
}

PyObject *describe_layers(const kiln_run *run) {
  PyObject *list = PyList_New(0);
  const kiln_layer *layer;
  for (size_t i = 0; list && (layer = kiln_run_layer(run, i)); i++) {
    const field fields[] = {
        {"name", decode(layer->name)},
        {"op", decode(layer->op)},
        {"provider", decode(layer->provider)},
        {"kernel", decode(layer->kernel)},
        {"isa", decode(layer->isa)},
        {"precision", decode(layer->precision)},
        {"sources", decode_all(layer->sources, layer->source_count)},
        {"reason", decode(layer->reason)},
        {"shape", describe_shape(layer->rank, layer->shape, NULL)},
        {"multiply_adds", PyLong_FromUnsignedLongLong(layer->multiply_adds)},
        {"bytes", PyLong_FromUnsignedLongLong(layer->bytes)},
        {"weight_bytes", PyLong_FromUnsignedLongLong(layer->weight_bytes)},
        {"saved_multiply_adds", PyLong_FromUnsignedLongLong(layer->saved_multiply_adds)},
        {"start_ns", PyLong_FromUnsignedLongLong(layer->start_ns)},
        {"duration_ns", PyLong_FromUnsignedLongLong(layer->duration_ns)},
        {"calls", PyLong_FromUnsignedLongLong(layer->calls)},
        {"within", decode(layer->within)},
        {0},
    };
    list = append(list, make_dict(fields));
  }
  return list;
}
