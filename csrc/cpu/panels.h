// Splits a row into panels of vectors that fit in registers.
#pragma once

#include "cpu/simd.h"

namespace alista {
namespace {

// `width` columns in kVectors vectors. The last vector overlaps the one before it rather than run
// past the end: a masked load is slower, and compilers move it ahead of the others.
template <class T, int kVectors>
struct Panel {
  int column, width;

  ALISTA_INLINE int offset(int vector) const {
    return kVectors > 1 && vector == kVectors - 1 ? width - kLanes<T> : vector * kLanes<T>;
  }
  // `start` is the panel's first column in some row.
  ALISTA_INLINE Vector<T> read(const T* start, int vector) const {
    return kVectors == 1 ? load_first(start, width) : load(start + offset(vector));
  }
  // Writes a scratch row, and leaves zeros in its padding.
  ALISTA_INLINE void write(T* start, const Vector<T> (&vectors)[kVectors]) const {
    store(start + (kVectors - 1) * kLanes<T>, Vector<T>{});
    ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) store(start + offset(v), vectors[v]);
  }
};

// Calls body(panel) for panels of nearly equal width: a narrow one would wait on its own additions.
template <class T, int kMostVectors, class Body>
ALISTA_INLINE void for_panels(int width, Body&& body) {
  const int vectors = ceil_div(width, kLanes<T>), panels = ceil_div(vectors, kMostVectors);
  const int wide = panels == 1 ? vectors : (vectors + panels - 1) / panels;
  for (int column = 0; column < width; column += wide * kLanes<T>) {
    const int columns = lesser(wide * kLanes<T>, width - column);
    with_constant<kMostVectors>(ceil_div(columns, kLanes<T>),
                                [&](auto size) { body(Panel<T, size.value>{column, columns}); });
  }
}

}  // namespace
}  // namespace alista
