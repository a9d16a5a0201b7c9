// The Team of stack/layer.h on a CPU: the SIMD lanes of one core.
//
// Scratch rows are padded to whole vectors, and the padding holds zeros. Only the caller's arrays
// need care at their ends.
#pragma once

#include "cpu/bands.h"
#include "cpu/panels.h"

namespace alista {
namespace {

template <class T>
struct CoreTeam {
  using Scalar = T;
  using Lanes = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr int kMostRanked = 0;  // A search is as fast.

  static constexpr bool leads() { return true; }
  static void wait() {}

  template <class Body>
  ALISTA_INLINE static void each(int count, Body&& body) {
    for (int i = 0; i < count; i += kStep) body(i);
  }

  ALISTA_INLINE static Lanes get(const T* from) { return load(from); }
  ALISTA_INLINE static void put(T* to, Lanes v) { store(to, v); }
  ALISTA_INLINE static Lanes read(const T* row, int i, int width) {
    return i + kStep <= width ? load(row + i) : load_first(row + i, width - i);
  }
  ALISTA_INLINE static void write(T* row, int i, int width, Lanes v) {
    store_first(row + i, v, lesser(kStep, width - i));
  }

  ALISTA_INLINE static T sum(Lanes v) { return sum_lanes(v); }
  ALISTA_INLINE static T max(Lanes v) { return max_lanes(v); }

  // Lists the entries that pass `test` in order, and returns how many there are.
  template <class Test>
  ALISTA_INLINE static int find(int width, List<T> list, Test&& test) {
    int* const indices = list.indices;
    int count = 0;
    each(width, [&](int i) { count += append_positions(indices + count, to_bits(test(i)), i); });
    while (count > 0 && indices[count - 1] >= width) --count;  // A NaN reaches the padding too.
    return count;
  }

  // Lists the magnitudes that exceed `floor`, and returns how many there are.
  ALISTA_INLINE static int gather_above(const T* row, int width, T floor, List<T> list) {
    const int count = find(width, list, [&](int i) { return magnitude(load(row + i)) > floor; });
    store(list.values + count / kStep * kStep, Lanes{});
    for (int j = 0; j < count; ++j) list.values[j] = magnitude(row[list.indices[j]]);
    return count;
  }

  ALISTA_INLINE static int count_above(const T* values, int count, T level) {
    int above = 0;
    each(count, [&](int j) { above += count_bits(to_bits(load(values + j) > level)); });
    return above;
  }

  // Gives each entry of `out` the sum of `term` over its group.
  template <class Term>
  static void group_sums(T* __restrict out, int width, int group, Term term) {
    store(out + width / kStep * kStep, Lanes{});
    if (group == 2) {  // Complex numbers. A known size lets the compiler use vectors.
      for (int i = 0; i < width; i += 2) out[i] = out[i + 1] = term(i) + term(i + 1);
      return;
    }
    for (int first = 0; first < width; first += group) {
      T total = 0;
      for (int i = first; i < first + group; ++i) total += term(i);
      for (int i = first; i < first + group; ++i) out[i] = total;
    }
  }

  // out = from - x matrix, from the rows where x is not zero. Most of the time goes here.
  static void subtract_rows(T* out, const T* from, const T* x, int length, Matrix<T> matrix,
                            List<T> list, bool reversed) {
    const int count = find(length, list, [&](int i) { return load(x + i) != 0; });
    const RowList rows{list.indices, count, reversed};
    if (matrix.width <= kMostHeld * kStep) {
      return with_constant<kMostHeld>(ceil_div(matrix.width, kStep), [&](auto vectors) {
        subtract_in_registers(Panel<T, vectors.value>{0, matrix.width}, out, from, x, matrix, rows);
      });
    }
    if (count == 0) return each(matrix.width, [&](int i) { store(out + i, load(from + i)); });
    for_bands(matrix, rows, [&](auto band) {
      band.subtract(out, from, x);
      from = out;
    });
  }

  // out[i] = matrix[i, :] . vector for the listed rows, and 0 for the others.
  static void dot_rows(T* out, int length, Matrix<T> matrix, const T* vector, RowList rows) {
    each(length, [&](int i) { store(out + i, Lanes{}); });
    for_bands(matrix, rows, [&](auto band) { band.dot(out, vector); });
  }

 private:
  // Sums of at most this many vectors stay in registers, which saves setting up bands.
  static constexpr int kMostHeld = kRegisters == 32 ? 16 : 14;

  template <int kVectors>
  ALISTA_INLINE static void subtract_in_registers(Panel<T, kVectors> panel, T* out, const T* from,
                                                  const T* x, Matrix<T> matrix, RowList rows) {
    Lanes sums[kVectors];
    ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = panel.read(from, v);
    for (int j = 0; j < rows.count; ++j) {
      const Lanes factor = splat<Lanes>(x[rows[j]]);
      ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = multiply_subtract(factor, panel.read(matrix.row(rows[j]), v), sums[v]);
      }
    }
    panel.write(out, sums);
  }

  ALISTA_INLINE static int count_bits(unsigned bits) {
#if defined(__POPCNT__)
    return __builtin_popcount(bits);
#else
    static_assert(kStep <= 4);
    return 0x4332322132212110u >> 4 * bits & 7;  // One hexadecimal digit for each value of `bits`.
#endif
  }

  // Writes first + the position of each set bit, and up to a vector of slack after them.
  ALISTA_INLINE static int append_positions(int* out, unsigned bits, int first) {
#if defined(__AVX512F__)
    const auto lanes = Vector<int>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + first;
    // Merging into `lanes`, not into zeros, avoids a false dependency on AMD's Zen 4 and 5.
    store(out, Vector<int>(_mm512_mask_compress_epi32(__m512i(lanes), bits, __m512i(lanes))));
#else
    store(out, load(kBitPositions.of[bits]) + first);
#endif
    return count_bits(bits);
  }
};

}  // namespace
}  // namespace alista
