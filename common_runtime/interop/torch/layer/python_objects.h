// Lists Python's objects of given classes. Python code cannot do that both quickly and safely:
// while it has the list of all objects, another thread may run, and fails if it was building a
// tuple.

#pragma once

#include <sys/types.h>

#include "c10/util/python_stub.h"

// Declared here, so that one layer serves every Python and compiles without its headers.
extern "C" {
PyObject* PyObject_CallNoArgs(PyObject* function);
PyObject* PyObject_Type(PyObject* object);
int PyType_IsSubtype(PyObject* type, PyObject* base);
PyObject* PyList_New(ssize_t size);
ssize_t PyList_Size(PyObject* list);
PyObject* PyList_GetItem(PyObject* list, ssize_t index);
int PyList_Append(PyObject* list, PyObject* item);
void Py_DecRef(PyObject* object);
// Null before Python 3.12. It stops when `visit` returns zero.
[[gnu::weak]] void PyUnstable_GC_VisitObjects(int (*visit)(PyObject*, void*), void* argument);
}

namespace sluice::torch {

struct InstanceSearch {
  // Returns whether to go on.
  static int Visit(PyObject* object, void* self) {
    // The walk is bound by memory, and later objects mostly lie a little further on.
    constexpr int kAheadBytes = 512;
    __builtin_prefetch(reinterpret_cast<const char*>(object) + kAheadBytes);
    __builtin_prefetch(reinterpret_cast<const char*>(object) + 2 * kAheadBytes);
    auto& search = *static_cast<InstanceSearch*>(self);
    PyObject* const type = PyObject_Type(object);
    if (PyType_IsSubtype(type, search.one_class) || PyType_IsSubtype(type, search.other_class)) {
      search.has_failed = PyList_Append(search.found, object) != 0;
    }
    Py_DecRef(type);
    return !search.has_failed;
  }

  PyObject* one_class;
  PyObject* other_class;
  PyObject* found;
  bool has_failed = false;
};

// Returns a new list of the instances of either class that the garbage collector knows, or null
// with a Python exception. `get_objects` is the collector's function. The caller has the GIL.
inline PyObject* ListInstances(PyObject* get_objects, PyObject* one_class, PyObject* other_class) {
  InstanceSearch search{one_class, other_class, PyList_New(0)};
  if (search.found == nullptr) return nullptr;
  if (PyUnstable_GC_VisitObjects != nullptr) {
    // This takes half the time of a list.
    PyUnstable_GC_VisitObjects(InstanceSearch::Visit, &search);
  } else {
    PyObject* const all = PyObject_CallNoArgs(get_objects);
    search.has_failed = all == nullptr;
    for (ssize_t index = 0; !search.has_failed && index < PyList_Size(all); ++index) {
      InstanceSearch::Visit(PyList_GetItem(all, index), &search);
    }
    Py_DecRef(all);
  }
  if (!search.has_failed) return search.found;
  Py_DecRef(search.found);
  return nullptr;
}

}  // namespace sluice::torch
