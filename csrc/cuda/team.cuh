// The Team of stack/layer.h on a GPU: the threads of one block, a whole number of warps.
//
// Thread t owns entries t, t + threads, ... of every row. An operation that reads other threads'
// entries waits for them first, and waits again before their owners may change them.
#pragma once

#include "cuda/rows.cuh"

namespace alista {
namespace {

template <class T>
class BlockTeam {
 public:
  using Scalar = T;
  using Lanes = T;
  static constexpr int kMostThreads = 256;
  static constexpr int kMostRanked = 256;
  // Values of shared memory for reductions: two banks with one value for each warp.
  static constexpr int kPartials = 2 * kMostThreads / kWarp;

  // `ballots` has room for one bit for each entry.
  ALISTA_DEVICE BlockTeam(T* partials, unsigned* ballots)
      : partials_(partials), ballots_(ballots) {}

  ALISTA_DEVICE static bool leads() { return threadIdx.x == 0; }
  ALISTA_DEVICE static void wait() { __syncthreads(); }

  template <class Body>
  ALISTA_DEVICE static void each(int count, Body&& body) {
    ALISTA_KEEP_ROLLED for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
  }

  ALISTA_DEVICE static T get(const T* from) { return *from; }
  ALISTA_DEVICE static void put(T* to, T v) { *to = v; }
  ALISTA_DEVICE static T read(const T* row, int i, int) { return row[i]; }
  ALISTA_DEVICE static void write(T* row, int i, int, T v) { row[i] = v; }

  ALISTA_DEVICE T sum(T v) { return reduce(v, Add{}); }
  ALISTA_DEVICE T max(T v) {
    return reduce(v, [](T a, T b) { return greater(a, b); });
  }

  // Lists the entries that pass `test` in order, and returns how many there are.
  template <class Test>
  ALISTA_DEVICE int find(int width, int* indices, Test&& test) const {
    return enumerate(width, test, [&](int j, int i) { indices[j] = i; }, [](int) {});
  }

  // Likewise, with `value` of each entry, and then zeros up to a whole run.
  template <class Test, class Value>
  ALISTA_DEVICE int gather(int width, List<T> list, Test&& test, Value&& value) const {
    return enumerate(
        width, test, [&](int j, int i) { list.indices[j] = i, list.values[j] = value(i); },
        [&](int j) { list.indices[j] = 0, list.values[j] = 0; });
  }

  // How many of the gathered values are at least `level`, which is positive.
  ALISTA_DEVICE static int count_at_least(const T* values, int count, T level) {
    int found = 0;
    ALISTA_UNROLL_BY(4) for (int j = 0; j < count; j += kRun) {
      const Run<T> run = *reinterpret_cast<const Run<T>*>(values + j);
      ALISTA_UNROLL for (int v = 0; v < kRun; ++v) found += run.at[v] >= level;
    }
    return found;
  }

  // Each warp counts for itself, so that a search can repeat this without a barrier.
  ALISTA_DEVICE static int count_above(const T* values, int count, T level) {
    int above = 0;
    for (int first = 0; first < count; first += kWarp) {
      const int j = first + lane();
      above += __popc(__ballot_sync(kWholeWarp, j < count && values[j] > level));
    }
    return above;
  }

  // Gives each entry of `out` the sum of `term` over its group.
  template <class Term>
  ALISTA_DEVICE static void group_sums(T* out, int width, int group, Term term) {
    __syncthreads();  // A group's terms have several owners.
    each(width / group, [&](int index) {
      T total = 0;
      ALISTA_KEEP_ROLLED for (int i = 0; i < group; ++i) total += term(index * group + i);
      ALISTA_KEEP_ROLLED for (int i = 0; i < group; ++i) out[index * group + i] = total;
    });
    __syncthreads();  // So have its sums.
  }

  // out = from - x matrix, from the rows where x is not zero.
  ALISTA_DEVICE void subtract_rows(T* out, const T* from, const T* x, int length, Matrix<T> matrix,
                                   List<T> list, bool reversed) const {
    const int count =
        gather(length, list, [&](int i) { return x[i] != 0; }, [&](int i) { return x[i]; });
    const WeightedRows<T> rows{reinterpret_cast<const Run<int>*>(list.indices),
                               reinterpret_cast<const Run<T>*>(list.values),
                               (count + kRun - 1) / kRun, reversed};
    ALISTA_KEEP_ROLLED for (int first = warp() * kWarp; first < matrix.width; first += blockDim.x) {
      const T total = sum_columns(matrix, first, rows);
      if (const int i = first + lane(); i < matrix.width) out[i] = from[i] - total;
    }
  }

  // out = b matrix, summed in order in Sum.
  template <class Sum>
  ALISTA_DEVICE static void multiply(T* out, const T* b, int count, Matrix<T> matrix) {
    each(matrix.width, [&](int i) {
      Sum total = 0;
      ALISTA_UNROLL_BY(32) for (int j = 0; j < count; ++j) {
        total = multiply_add(Sum(b[j]), Sum(matrix.row(j)[i]), total);
      }
      out[i] = total;
    });
  }

  // out[i] = matrix[i, :] . vector for the rows that `find` has just listed, and 0 for the others.
  ALISTA_DEVICE static void dot_rows(T* out, Matrix<T> matrix, const T* vector, RowList rows) {
    each(matrix.width, [&](int i) { out[i] = 0; });
    __syncthreads();  // A warp writes its rows' entries, whoever owns them.
    constexpr int kAtOnce = kWarp / kLanesPerRow;
    for (int first = warp() * kAtOnce; first < rows.count; first += warps() * kAtOnce) {
      const int j = first + lane() / kLanesPerRow, row = j < rows.count ? rows[j] : -1;
      const T total = dot_row(matrix, row, vector);
      if (row >= 0 && lane() % kLanesPerRow == 0) out[row] = total;
    }
    __syncthreads();  // The owners read them.
  }

 private:
  static constexpr int kMostWarps = kMostThreads / kWarp;

  // Has the owner of the j-th entry i that passes `test` call keep(j, i).
  template <class Test, class Keep, class Pad>
  ALISTA_DEVICE int enumerate(int width, Test&& test, Keep keep, Pad pad) const {
    const int words = (width + kWarp - 1) / kWarp;
    ALISTA_KEEP_ROLLED for (int word = warp(); word < words; word += warps()) {
      const int i = word * kWarp + lane();
      const unsigned ballot = __ballot_sync(kWholeWarp, i < width && test(i));
      if (lane() == 0) ballots_[word] = ballot;
    }
    __syncthreads();  // Every warp counts every other's ballots.
    int count = 0;
    ALISTA_KEEP_ROLLED for (int first = 0; first < words; first += warps()) {
      const bool counted = lane() < warps() && first + lane() < words;
      const int passed = counted ? __popc(ballots_[first + lane()]) : 0;
      // One sum gives both the count of all these words and that of the earlier warps' alone.
      const int sums = sum_over_warp(passed << 16 | (lane() < warp() ? passed : 0));
      const int word = first + warp();
      const unsigned ballot = word < words ? ballots_[word] : 0;
      const int rank = (sums & 0xffff) + __popc(ballot & ((1u << lane()) - 1));
      if (ballot >> lane() & 1) keep(count + rank, word * kWarp + lane());
      count += sums >> 16;
    }
    if (threadIdx.x < kRun) pad(count + threadIdx.x);
    __syncthreads();  // Every thread reads the list.
    return count;
  }

  // The banks alternate, so the barrier of one reduction also ends all reads of the one before.
  template <class Combine>
  ALISTA_DEVICE T reduce(T v, Combine combine) {
    T* bank = partials_ + bank_;
    bank_ = kPartials / 2 - bank_;
    v = reduce_lanes(v, combine);
    if (lane() == 0) bank[warp()] = v;
    __syncthreads();
    struct alignas(16) Bank {
      T of[kMostWarps];
    };
    const Bank all = *reinterpret_cast<const Bank*>(bank);
    v = all.of[0];
    ALISTA_UNROLL for (int other = 1; other < kMostWarps; ++other) {
      if (other < warps()) v = combine(v, all.of[other]);
    }
    return v;
  }

  T* partials_;
  unsigned* ballots_;
  int bank_ = 0;
};

}  // namespace
}  // namespace alista
