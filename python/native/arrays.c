/* NumPy arrays to and from kiln_tensor. */
#include "binding.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

enum { TYPE_COUNT = KILN_FLOAT6_E3M2 + 1, LEAST_SHARED_BYTES = 1 << 16 };

/* Types are matched by name, so that those of ml_dtypes work too. That is slow, so it is done once:
 * by NumPy's number of the type, and by Kiln's. */
static kiln_type known_types[NPY_USERDEF + 64];
static PyArray_Descr *known_dtypes[TYPE_COUNT];

bool import_numpy(void) { return PyArray_ImportNumPyAPI() == 0; }

kiln_type type_named(const char *name) {
  for (kiln_type type = KILN_UNDEFINED + 1; type < (kiln_type)TYPE_COUNT; type++)
    if (strcmp(name, kiln_type_name(type)) == 0) return type;
  return KILN_UNDEFINED;
}

static bool find_type(PyArrayObject *array, kiln_tensor *tensor) {
  const size_t number = (size_t)PyArray_TYPE(array);
  const bool has_place = number < sizeof known_types / sizeof *known_types;
  tensor->type = has_place ? known_types[number] : KILN_UNDEFINED;
  if (tensor->type) return true;
  PyObject *dtype = (PyObject *)PyArray_DESCR(array), *name = PyObject_GetAttrString(dtype, "name");
  const char *spelled = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
  if (spelled) tensor->type = type_named(spelled);
  if (spelled && !tensor->type)
    PyErr_Format(PyExc_TypeError, "input '%s' has type %S, which Kiln does not support",
                 tensor->name, dtype);
  if (has_place) known_types[number] = tensor->type;
  Py_XDECREF(name);
  return tensor->type;
}

/* ---- Inputs ---- */

/* `value` as a dense, aligned array in the machine's byte order, which `keep` holds if it is new.
 * Text of any kind becomes objects. */
static PyArrayObject *as_plain_array(PyObject *value, PyObject *keep) {
  if (!PyArray_Check(value) && !keep_alive(keep, value = PyArray_FROM_O(value))) return NULL;
  PyArrayObject *array = (PyArrayObject *)value;
  const bool is_text = PyArray_ISSTRING(array) || PyArray_TYPE(array) == NPY_VSTRING;
  if (!is_text && PyArray_ISCARRAY_RO(array)) return array;
  value = PyArray_CheckFromAny(value, is_text ? PyArray_DescrFromType(NPY_OBJECT) : NULL, 0, 0,
                               NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, NULL);
  return keep_alive(keep, value) ? (PyArrayObject *)value : NULL;
}

static bool read_string(const char *input, PyObject *item, kiln_string *string) {
  Py_ssize_t size = 0;
  if (PyBytes_CheckExact(item) || PyBytes_Check(item)) {
    PyBytes_AsStringAndSize(item, (char **)&string->data, &size);
  } else if (PyUnicode_Check(item)) {
    string->data = PyUnicode_AsUTF8AndSize(item, &size);
  } else {
    PyObject *kind = PyType_GetName(Py_TYPE(item));
    if (kind)
      PyErr_Format(PyExc_TypeError, "input '%s' holds a %U; expected str or bytes", input, kind);
    Py_XDECREF(kind);
    return false;
  }
  string->size = (size_t)size;
  return string->data != NULL;
}

/* Holds each item, since another thread may replace it in the array during the run. */
static bool read_strings(PyArrayObject *array, PyObject *keep, kiln_tensor *tensor) {
  const Py_ssize_t count = PyArray_SIZE(array);
  PyObject *room = PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(kiln_string));
  if (!keep_alive(keep, room)) return false;
  kiln_string *strings = tensor->data = PyByteArray_AsString(room);
  tensor->type = KILN_STRING;
  tensor->bytes = (size_t)count * sizeof *strings;
  PyObject *const *items = PyArray_DATA(array);
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = items[i] ? items[i] : Py_None;
    if (!read_string(tensor->name, item, &strings[i]) || PyList_Append(keep, item)) return false;
  }
  return true;
}

bool tensor_from_array(PyObject *value, PyObject *keep, kiln_tensor *tensor) {
  PyArrayObject *array = as_plain_array(value, keep);
  if (!array) return false;
  tensor->rank = PyArray_NDIM(array);
  if (tensor->rank > KILN_MAX_RANK) {
    PyErr_Format(PyExc_ValueError, "input '%s' has rank %d; the most is %d", tensor->name,
                 tensor->rank, KILN_MAX_RANK);
    return false;
  }
  tensor->bytes = (size_t)PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < tensor->rank; axis++)
    tensor->bytes *= (size_t)(tensor->shape[axis] = PyArray_DIM(array, axis));
  tensor->data = PyArray_DATA(array);
  return PyArray_ISOBJECT(array) ? read_strings(array, keep, tensor) : find_type(array, tensor);
}

/* ---- Outputs ---- */

/* Borrowed. */
static PyArray_Descr *dtype_of(kiln_type type) {
  if (known_dtypes[type]) return known_dtypes[type];
  PyObject *name = PyUnicode_FromString(type == KILN_STRING ? "object" : kiln_type_name(type));
  if (name) PyArray_DescrConverter(name, &known_dtypes[type]);
  Py_XDECREF(name);
  return known_dtypes[type];
}

static bool copy_elements(const kiln_tensor *tensor, void *to) {
  if (tensor->type != KILN_STRING) {
    if (tensor->bytes) memcpy(to, tensor->data, tensor->bytes);
    return true;
  }
  const kiln_string *strings = tensor->data;
  PyObject **items = to; /* all NULL in a new array */
  for (size_t i = 0; i < tensor->bytes / sizeof *strings; i++) {
    items[i] = PyBytes_FromStringAndSize(strings[i].data, (Py_ssize_t)strings[i].size);
    if (!items[i]) return false;
  }
  return true;
}

bool is_worth_sharing(const kiln_tensor *tensor) {
  return tensor->type != KILN_STRING && tensor->bytes >= LEAST_SHARED_BYTES;
}

PyObject *array_from_tensor(const kiln_tensor *tensor, PyObject *owner) {
  PyArray_Descr *dtype = dtype_of(tensor->type);
  if (!dtype) return NULL;
  npy_intp shape[KILN_MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) shape[axis] = tensor->shape[axis];
  Py_INCREF((PyObject *)dtype);
  PyObject *result =
      PyArray_NewFromDescr(&PyArray_Type, dtype, tensor->rank, shape, NULL,
                           owner ? tensor->data : NULL, owner ? NPY_ARRAY_CARRAY : 0, NULL);
  PyArrayObject *array = (PyArrayObject *)result;
  if (array && (owner ? PyArray_SetBaseObject(array, Py_NewRef(owner)) != 0
                      : !copy_elements(tensor, PyArray_DATA(array))))
    Py_CLEAR(result);
  return result;
}
