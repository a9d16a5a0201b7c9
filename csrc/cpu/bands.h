// Products with some rows of a matrix, a band of them at a time.
//
// Each row is read from end to end, which the processor's prefetchers follow. That matters most
// where the matrix is larger than L2. The other operands are padded scratch rows.
#pragma once

#include "cpu/simd.h"
#include "stack/views.h"

namespace alista {
namespace {

// A row takes one general and one vector register. More rows than these gain nothing.
constexpr int kMostBandRows = 8;

template <class T, int kRows>
class Band {
 public:
  ALISTA_INLINE Band(Matrix<T> matrix, RowList rows, int first) : width_(matrix.width) {
    ALISTA_UNROLL for (int r = 0; r < kRows; ++r) {
      indices_[r] = rows[first + r];
      starts_[r] = matrix.row(indices_[r]);
    }
  }

  // out = from - the sum of x[index] times each row, in order.
  ALISTA_INLINE void subtract(T* out, const T* from, const T* x) const {
    Vector<T> factors[kRows];
    ALISTA_UNROLL for (int r = 0; r < kRows; ++r) factors[r] = splat<Vector<T>>(x[indices_[r]]);
    for_columns([&](int64_t i, auto read) __attribute__((always_inline)) {
      Vector<T> sum = load(from + i);
      ALISTA_UNROLL for (int r = 0; r < kRows; ++r) {
        sum = multiply_subtract(factors[r], read(starts_[r] + i), sum);
      }
      store(out + i, sum);
    });
  }

  // out[index] = row . vector
  ALISTA_INLINE void dot(T* out, const T* vector) const {
    Vector<T> sums[kRows] = {};
    for_columns([&](int64_t i, auto read) __attribute__((always_inline)) {
      const Vector<T> factor = load(vector + i);
      ALISTA_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r] = multiply_add(factor, read(starts_[r] + i), sums[r]);
      }
    });
    ALISTA_UNROLL for (int r = 0; r < kRows; ++r) out[indices_[r]] = sum_lanes(sums[r]);
  }

 private:
  // Calls body(column, read) for each vector of columns. `read` stays within the matrix's rows.
  template <class Body>
  ALISTA_INLINE void for_columns(Body&& body) const {
    const int rest = unsigned(width_) % kLanes<T>, whole = width_ - rest;
    for (int64_t i = 0; i < whole; i += kLanes<T>) body(i, [](const T* at) { return load(at); });
    if (rest) body(whole, [=](const T* at) { return load_first(at, rest); });
  }

  int width_, indices_[kRows];
  const T* starts_[kRows];
};

template <class T, class Body>
ALISTA_INLINE void for_bands(Matrix<T> matrix, RowList rows, Body&& body) {
  for (int first = 0; first < rows.count; first += kMostBandRows) {
    with_constant<kMostBandRows>(
        rows.count - first, [&](auto size) { body(Band<T, size.value>(matrix, rows, first)); });
  }
}

}  // namespace
}  // namespace alista
