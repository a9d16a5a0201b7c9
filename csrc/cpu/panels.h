// Splits a row into panels of vectors that fit in registers.
#pragma once

#include "cpu/simd.h"

namespace alista {
namespace {

// Calls body(Constant<vectors>, column, last) for panels of nearly equal width, since a narrow one
// would wait on its own additions. A panel's final vector holds `last` values.
template <class T, int kMostVectors, class Body>
ALISTA_INLINE void for_panels(int width, bool reversed, Body&& body) {
  const int vectors = ceil_div(width, kLanes<T>), panels = ceil_div(vectors, kMostVectors);
  const int wide = panels == 1 ? vectors : (vectors + panels - 1) / panels;
  for (int step = 0; step < panels; ++step) {
    const int first = (reversed ? panels - 1 - step : step) * wide;
    const int count = lesser(wide, vectors - first);
    const int last = lesser(kLanes<T>, width - (first + count - 1) * kLanes<T>);
    with_constant<kMostVectors>(count, [&](auto size) { body(size, first * kLanes<T>, last); });
  }
}

template <int kVectors, class T>
ALISTA_INLINE Vector<T> load_in_panel(const T* panel, int vector, int last) {
  const T* from = panel + vector * kLanes<T>;
  return vector == kVectors - 1 ? load_first(from, last) : load(from);
}

}  // namespace
}  // namespace alista
