// The products of a matrix's listed rows, which take most of a GPU's time.
//
// Eight lanes that load 16 bytes each cover one cache line, so a warp reads several rows at once.
// Nothing here waits for other warps.
#pragma once

#include <climits>

#include "cuda/warp.cuh"
#include "lanes.h"
#include "stack/views.h"

namespace alista {
namespace {

// The widest load that a thread can make.
template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};

// Neighbouring entries of a list, which a thread loads together.
constexpr int kRun = 4, kRunsInFlight = 2;
template <class T>
struct alignas(16) Run {
  T at[kRun];
};

// How many columns of each row can be loaded as packs, at offsets that one instruction computes.
template <class T>
ALISTA_DEVICE int packed_width(Matrix<T> matrix) {
  constexpr int kSize = Pack<T>::kSize;
  const bool aligned = reinterpret_cast<uintptr_t>(matrix.data) % sizeof(Pack<T>) == 0 &&
                       matrix.stride % kSize == 0 && matrix.stride < INT_MAX / int(sizeof(T));
  return aligned ? matrix.width / kSize * kSize : 0;
}

// Loads a pack value by value, with zeros past the row's end.
template <class T>
ALISTA_DEVICE Pack<T> load_part(const T* row, int column, int width) {
  Pack<T> pack;
  ALISTA_UNROLL for (int v = 0; v < Pack<T>::kSize; ++v) {
    pack.at[v] = column + v < width ? row[column + v] : 0;
  }
  return pack;
}

// A list of rows and their factors, padded to whole runs with factors of zero.
template <class T>
struct WeightedRows {
  const Run<int>* indices;
  const Run<T>* factors;
  int runs;
  bool reversed;

  // Adds up load(row) times its factor over runs first, first + step, ...
  template <int kInFlight, class Load>
  ALISTA_DEVICE Pack<T> sum(int first, int step, Load load) const {
    Pack<T> sums{};
    ALISTA_KEEP_ROLLED for (; first < runs; first += kInFlight * step) {
      Pack<T> packs[kInFlight][kRun];
      ALISTA_UNROLL for (int r = 0; r < kInFlight; ++r) {
        if (first + r * step >= runs) continue;
        const Run<int> rows = indices[place(first + r * step)];
        ALISTA_UNROLL for (int j = 0; j < kRun; ++j) packs[r][j] = load(rows.at[j]);
      }
      ALISTA_UNROLL for (int r = 0; r < kInFlight; ++r) {
        if (first + r * step >= runs) continue;
        const Run<T> run = factors[place(first + r * step)];
        ALISTA_UNROLL for (int j = 0; j < kRun; ++j) {
          ALISTA_UNROLL for (int v = 0; v < Pack<T>::kSize; ++v) {
            sums.at[v] = multiply_add(run.at[j], packs[r][j].at[v], sums.at[v]);
          }
        }
      }
    }
    return sums;
  }

  ALISTA_DEVICE int place(int run) const { return reversed ? runs - 1 - run : run; }
};

// Gives lane l the weighted sum of column first + l. Each section of the warp sums some of the rows
// for all 32 columns, and the sections then trade halves until each lane holds one column.
template <class T>
ALISTA_DEVICE T sum_columns(Matrix<T> matrix, int first, WeightedRows<T> rows) {
  constexpr int kSections = Pack<T>::kSize, kWidth = kWarp / kSections;
  const int section = lane() / kWidth, column = first + lane() % kWidth * kSections;
  Pack<T> sums{};
  if (column < packed_width(matrix)) {
    const char* top = reinterpret_cast<const char*>(matrix.data + column);
    const int pitch = matrix.stride * sizeof(T);
    sums = rows.template sum<kRunsInFlight>(section, kSections, [=](int row) {
      return *reinterpret_cast<const Pack<T>*>(top + int64_t(row) * pitch);
    });
  } else if (column < matrix.width) {
    sums = rows.template sum<1>(section, kSections, [=](int row) {
      return load_part(matrix.row(row), column, matrix.width);
    });
  }
  ALISTA_UNROLL for (int half = kSections / 2; half > 0; half /= 2) {
    ALISTA_UNROLL for (int v = 0; v < half; ++v) {
      const T low = sums.at[v], high = sums.at[v + half];
      const T given = __shfl_xor_sync(kWholeWarp, section & half ? low : high, half * kWidth);
      sums.at[v] = (section & half ? high : low) + given;
    }
  }
  return __shfl_sync(kWholeWarp, sums.at[0], lane() % kSections * kWidth + lane() / kSections);
}

constexpr int kLanesPerRow = 8;

// Gives each kLanesPerRow lanes the product of their row with `vector`. A row of -1 is skipped.
template <class T>
ALISTA_DEVICE T dot_row(Matrix<T> matrix, int index, const T* vector) {
  constexpr int kSize = Pack<T>::kSize;
  T total = 0;
  if (index >= 0) {
    const T* row = matrix.row(index);
    const int packed = packed_width(matrix), place = lane() % kLanesPerRow;
    ALISTA_UNROLL_BY(8) for (int i = place * kSize; i < packed; i += kLanesPerRow * kSize) {
      const Pack<T> a = *reinterpret_cast<const Pack<T>*>(row + i);
      const Pack<T> b = *reinterpret_cast<const Pack<T>*>(vector + i);
      ALISTA_UNROLL for (int v = 0; v < kSize; ++v) total = multiply_add(a.at[v], b.at[v], total);
    }
    ALISTA_UNROLL_BY(4) for (int i = packed + place; i < matrix.width; i += kLanesPerRow) {
      total = multiply_add(row[i], vector[i], total);
    }
  }
  return reduce_lanes<kLanesPerRow>(total, Add{});
}

}  // namespace
}  // namespace alista
