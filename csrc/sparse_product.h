// out = start - x A, for many rows x that are mostly zero. Only the CPU has this kernel.
//
// alista_fast/_ops/sparse_product.py fills these fields in order.
#pragma once

#include <cstdint>

namespace alista {

template <class T>
struct SparseProduct {
  const T* start;                     // (B, P), or null for 0
  const T* x;                         // (B, M)
  const T* matrix;                    // (M, P)
  T* out;                             // (B, P)
  int64_t row_stride, column_stride;  // of the matrix
  int64_t batch, inner, width;        // B, M, P
};

}  // namespace alista
