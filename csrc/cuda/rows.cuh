// The products with a matrix's rows, which take most of a GPU's time. Nothing here has a barrier.
#pragma once

#include <climits>

#include "cuda/pack.cuh"
#include "cuda/warp.cuh"
#include "stack/views.h"

namespace alista {
namespace {

// Neighbouring entries of a list, which a thread loads together.
constexpr int kRun = 4, kRunsInFlight = 4;
template <class T>
struct alignas(16) Run {
  T at[kRun];
};

template <class T>
ALISTA_DEVICE Run<T> load_run(const T* from) {
  return *reinterpret_cast<const Run<T>*>(from);
}

// How many columns of each row can be loaded as packs, at offsets that one instruction computes.
template <class T>
ALISTA_DEVICE int packed_width(Matrix<T> matrix) {
  constexpr int kSize = Pack<T>::kSize;
  const bool packed = is_aligned(matrix.data) && matrix.stride % kSize == 0 &&
                      matrix.stride < INT_MAX / int(sizeof(T));
  return packed ? matrix.width / kSize * kSize : 0;
}

// One pack from each row of a matrix. The column is within packed_width.
template <class T>
class PackedColumns {
 public:
  ALISTA_DEVICE PackedColumns(Matrix<T> matrix, int column)
      : top_(reinterpret_cast<const char*>(matrix.data + column)),
        pitch_(matrix.stride * sizeof(T)) {}
  ALISTA_DEVICE Pack<T> operator()(int row) const {
    return load_pack(reinterpret_cast<const T*>(top_ + int64_t(row) * pitch_));
  }

 private:
  const char* top_;
  int pitch_;
};

// The same for any column, more slowly.
template <class T>
struct LooseColumns {
  Matrix<T> matrix;
  int column;

  ALISTA_DEVICE Pack<T> operator()(int row) const {
    return load_part(matrix.row(row), column, matrix.width);
  }
};

// Adds each listed row times its value to `sums`. The list is padded to whole runs with zeros.
template <int kInFlight, class T, class Columns>
ALISTA_DEVICE Pack<T> add_rows(Pack<T> sums, Columns columns, List<T> list, int count,
                               bool reversed) {
  int runs = (count + kRun - 1) / kRun, at = reversed ? (runs - 1) * kRun : 0;
  const int step = reversed ? -kRun : kRun;
  // All the loads start before the first is used, so that they wait together.
  const auto add_runs = [&](auto number) {
    constexpr int kCount = decltype(number)::value;
    Pack<T> packs[kCount][kRun];
    ALISTA_UNROLL for (int r = 0; r < kCount; ++r) {
      const Run<int> rows = load_run(list.indices + at + r * step);
      ALISTA_UNROLL for (int j = 0; j < kRun; ++j) packs[r][j] = columns(rows.at[j]);
    }
    ALISTA_UNROLL for (int r = 0; r < kCount; ++r) {
      const Run<T> factors = load_run(list.values + at + r * step);
      ALISTA_UNROLL for (int j = 0; j < kRun; ++j) sums =
          multiply_add(factors.at[j], packs[r][j], sums);
    }
    at += kCount * step, runs -= kCount;
  };
  ALISTA_KEEP_ROLLED while (runs >= kInFlight) add_runs(std::integral_constant<int, kInFlight>{});
  if (kInFlight > 2 && runs >= 2) add_runs(std::integral_constant<int, 2>{});
  if (kInFlight > 1 && runs >= 1) add_runs(std::integral_constant<int, 1>{});
  return sums;
}

// The sum of b[j] times row j, in order and in the precision of Sum.
template <class Sum, int kInFlight, class T, class Columns>
ALISTA_DEVICE Pack<T> sum_all_rows(Columns columns, const T* b, int count) {
  constexpr int kSize = Pack<T>::kSize;
  Sum sums[kSize] = {};
  ALISTA_UNROLL_BY(kInFlight) for (int j = 0; j < count; ++j) {
    const Pack<T> row = columns(j);
    ALISTA_UNROLL for (int v = 0; v < kSize; ++v) sums[v] =
        multiply_add(Sum(b[j]), Sum(row.at[v]), sums[v]);
  }
  Pack<T> rounded;
  ALISTA_UNROLL for (int v = 0; v < kSize; ++v) rounded.at[v] = sums[v];
  return rounded;
}

// These many lanes load one cache line, so a warp takes several rows at once.
constexpr int kLanesPerRow = 8;

// Gives each kLanesPerRow lanes the product of their row with `vector`. A row of -1 is skipped.
template <class T>
ALISTA_DEVICE T dot_row(Matrix<T> matrix, int index, const T* vector) {
  constexpr int kSize = Pack<T>::kSize, kStep = kLanesPerRow * kSize;
  Pack<T> sums{};
  if (index >= 0) {
    const T* row = matrix.row(index);
    int i = lane() % kLanesPerRow * kSize;
    ALISTA_UNROLL_BY(8) for (const int packed = packed_width(matrix); i < packed; i += kStep) {
      sums = multiply_add(load_pack(row + i), load_pack(vector + i), sums);
    }
    ALISTA_KEEP_ROLLED for (; i < matrix.width; i += kStep) {
      sums =
          multiply_add(load_part(row, i, matrix.width), load_part(vector, i, matrix.width), sums);
    }
  }
  return reduce_lanes<kLanesPerRow>(reduce_pack(sums, Add{}), Add{});
}

}  // namespace
}  // namespace alista
