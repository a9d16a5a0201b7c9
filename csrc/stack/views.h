// How a Team is told which rows of which matrix to read.
#pragma once

#include "target.h"

namespace alista {
namespace {

template <class T>
struct Matrix {
  const T* data;
  int64_t stride;
  int width;

  ALISTA_INLINE const T* row(int index) const { return data + index * stride; }
};

// Two scratch rows in which a Team lists some entries of another.
template <class T>
struct List {
  T* values;
  int* indices;
};

struct RowList {
  const int* indices;
  int count;
  bool reversed;

  ALISTA_INLINE int operator[](int j) const { return indices[reversed ? count - 1 - j : j]; }
};

}  // namespace
}  // namespace alista
