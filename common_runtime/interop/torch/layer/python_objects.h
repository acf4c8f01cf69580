// Lists Python's objects of given classes. Python code cannot do that both quickly and safely:
// while it has the list of all objects, another thread may run, and fails if it was building a
// tuple.

#pragma once

#include <sys/types.h>

#include "c10/util/python_stub.h"

// Part of Python's stable ABI, so that compiling the layer needs none of Python's headers.
extern "C" {
PyObject* PyObject_CallNoArgs(PyObject* function);
PyObject* PyObject_Type(PyObject* object);
int PyType_IsSubtype(PyObject* type, PyObject* base);
PyObject* PyList_New(ssize_t size);
ssize_t PyList_Size(PyObject* list);
PyObject* PyList_GetItem(PyObject* list, ssize_t index);
int PyList_Append(PyObject* list, PyObject* item);
void Py_DecRef(PyObject* object);
}

namespace sluice::torch {

// Returns a new list of the instances of either class among `list_all()`, or null with a Python
// exception. The caller has the GIL.
inline PyObject* ListInstances(PyObject* list_all, PyObject* one_class, PyObject* other_class) {
  // Making it may start a collection, and so let another thread run.
  PyObject* instances = PyList_New(0);
  if (instances == nullptr) return nullptr;
  PyObject* const all = PyObject_CallNoArgs(list_all);
  bool has_failed = all == nullptr;
  const ssize_t count = has_failed ? 0 : PyList_Size(all);
  for (ssize_t index = 0; index < count && !has_failed; ++index) {
    PyObject* const object = PyList_GetItem(all, index);
    PyObject* const type = PyObject_Type(object);
    if (PyType_IsSubtype(type, one_class) || PyType_IsSubtype(type, other_class)) {
      has_failed = PyList_Append(instances, object) != 0;
    }
    Py_DecRef(type);
  }
  Py_DecRef(all);
  if (!has_failed) return instances;
  Py_DecRef(instances);
  return nullptr;
}

}  // namespace sluice::torch
