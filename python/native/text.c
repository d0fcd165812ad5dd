/* Names and errors, between C and Python. */
#include "binding.h"

bool keep_alive(PyObject *keep, PyObject *object) {
  const bool kept = object && PyList_Append(keep, object) == 0;
  Py_XDECREF(object);
  return kept;
}

const char *encode(PyObject *text, PyObject *keep) {
  if (!PyUnicode_Check(text)) {
    PyErr_Format(PyExc_TypeError, "a name must be a str, not %R", text);
    return NULL;
  }
  Py_ssize_t size;
  const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (!bytes) {
    PyErr_Clear();
    PyObject *escaped = PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
    if (!keep_alive(keep, escaped)) return NULL;
    bytes = PyBytes_AsString(escaped);
    size = PyBytes_Size(escaped);
  }
  if (strlen(bytes) == (size_t)size) return bytes;
  PyErr_Format(PyExc_ValueError, "the name %R holds a null character", text);
  return NULL;
}

PyObject *decode(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape")
              : Py_NewRef(Py_None);
}

PyObject *decode_all(const char *const *texts, size_t count) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    PyObject *text = decode(texts[i]);
    if (!text || PyTuple_SetItem(tuple, (Py_ssize_t)i, text)) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *raise_status(kiln_status *status) {
  PyObject *package = PyImport_ImportModule("kiln");
  const char *message = kiln_status_message(status);
  PyObject *error =
      package ? PyObject_CallMethod(
                    package, "KilnError", "Ni",
                    PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "backslashreplace"),
                    (int)kiln_status_code(status))
              : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_XDECREF(package);
  kiln_status_free(status);
  return NULL;
}
