// The Team of stack/layer.h on a GPU: the threads of one block, a whole number of warps.
//
// Thread t owns entries t, t + threads, ... of every row. An operation that reads other threads'
// entries waits for them first, and waits again before their owners may change them.
#pragma once

#include "cuda/launch.cuh"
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

template <class T>
class BlockTeam {
 public:
  using Scalar = T;
  using Lanes = T;
  static constexpr int kMostThreads = 256;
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
    const int words = (width + kWarp - 1) / kWarp;
    for (int word = warp(); word < words; word += warps()) {
      const int i = word * kWarp + lane();
      const unsigned ballot = __ballot_sync(kWholeWarp, i < width && test(i));
      if (lane() == 0) ballots_[word] = ballot;
    }
    __syncthreads();  // Every warp counts every other's ballots.
    int count = 0;
    for (int word = 0, mine = warp(); word < words; ++word) {
      const unsigned ballot = ballots_[word];
      if (word == mine) {
        const int rank = __popc(ballot & ((1u << lane()) - 1));
        if (ballot >> lane() & 1) indices[count + rank] = word * kWarp + lane();
        mine += warps();
      }
      count += __popc(ballot);
    }
    __syncthreads();  // Every thread reads the list.
    return count;
  }

  // `value` may read any entry that was written before the last `find`. Like any pass, this
  // leaves each entry of `out` with its owner until the next barrier.
  template <class Value>
  ALISTA_DEVICE static void gather(T* out, int count, Value&& value) {
    each(count, [&](int j) { out[j] = value(j); });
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

  // out = from - sum of x[i] matrix[i, :] over the rows that `find` has just listed.
  ALISTA_DEVICE static void subtract_rows(T* out, const T* from, Matrix<T> matrix, const T* x,
                                          RowList rows) {
    combine_rows<T>(
        out, from, matrix, rows.count, [&](int j) { return rows[j]; },
        [&](int row) { return -x[row]; });
  }

  // out = b matrix, summed in Sum. Nobody may still be reading `out`.
  template <class Sum>
  ALISTA_DEVICE static void multiply(T* out, const T* b, int count, Matrix<T> matrix) {
    combine_rows<Sum>(
        out, nullptr, matrix, count, [](int j) { return j; }, [&](int row) { return b[row]; });
  }

  // out[i] = matrix[i, :] . vector for the rows that `find` has just listed, and 0 for the others.
  ALISTA_DEVICE static void dot_rows(T* out, Matrix<T> matrix, const T* vector, RowList rows) {
    each(matrix.width, [&](int i) { out[i] = 0; });
    __syncthreads();  // A warp writes its row's entry, whoever owns it.
    const int packed = is_aligned(matrix) ? matrix.width / kPack * kPack : 0;
    for (int j = warp(); j < rows.count; j += warps()) {
      const T* row = matrix.row(rows[j]);
      T total = 0;
      ALISTA_UNROLL_BY(4) for (int i = lane() * kPack; i < packed; i += kWarp * kPack) {
        const Pack<T> a = load_pack(row + i), b = load_pack(vector + i);
        ALISTA_UNROLL for (int v = 0; v < kPack; ++v) total = multiply_add(a.at[v], b.at[v], total);
      }
      ALISTA_KEEP_ROLLED for (int i = packed + lane(); i < matrix.width; i += kWarp) {
        total = multiply_add(row[i], vector[i], total);
      }
      total = reduce_warp(total, Add{});
      if (lane() == 0) out[rows[j]] = total;
    }
    __syncthreads();  // The owners read them.
  }

 private:
  static constexpr int kPack = Pack<T>::kSize;
  struct Add {
    ALISTA_DEVICE T operator()(T a, T b) const { return a + b; }
  };

  ALISTA_DEVICE static int lane() { return threadIdx.x % kWarp; }
  ALISTA_DEVICE static int warp() { return threadIdx.x / kWarp; }
  ALISTA_DEVICE static int warps() { return blockDim.x / kWarp; }

  ALISTA_DEVICE static Pack<T> load_pack(const T* from) {
    return *reinterpret_cast<const Pack<T>*>(from);
  }
  ALISTA_DEVICE static bool is_aligned(Matrix<T> matrix) {
    return reinterpret_cast<uintptr_t>(matrix.data) % sizeof(Pack<T>) == 0 &&
           matrix.stride % kPack == 0;
  }

  // A thread sums 16 bytes of columns in registers, with eight rows' loads in flight.
  template <class Sum, class RowOf, class FactorOf>
  ALISTA_DEVICE static void combine_rows(T* out, const T* from, Matrix<T> matrix, int count,
                                         RowOf row_of, FactorOf factor_of) {
    const int packs = is_aligned(matrix) ? matrix.width / kPack : 0;
    each(packs, [&](int pack) {
      const int column = pack * kPack;
      Sum sums[kPack];
      ALISTA_UNROLL for (int v = 0; v < kPack; ++v) sums[v] = from ? from[column + v] : 0;
      ALISTA_UNROLL_BY(8) for (int j = 0; j < count; ++j) {
        const Pack<T> values = load_pack(matrix.row(row_of(j)) + column);
        const Sum factor = factor_of(row_of(j));
        ALISTA_UNROLL for (int v = 0; v < kPack; ++v) {
          sums[v] = multiply_add(factor, Sum(values.at[v]), sums[v]);
        }
      }
      ALISTA_UNROLL for (int v = 0; v < kPack; ++v) out[column + v] = sums[v];
    });
    each(matrix.width - packs * kPack, [&](int rest) {
      const int column = packs * kPack + rest;
      Sum total = from ? from[column] : 0;
      ALISTA_UNROLL_BY(8) for (int j = 0; j < count; ++j) {
        total = multiply_add(Sum(factor_of(row_of(j))), Sum(matrix.row(row_of(j))[column]), total);
      }
      out[column] = total;
    });
    __syncthreads();  // A thread's columns here are not the entries that it owns.
  }

  // Every lane gets the same bits, since each pair combines the same two values.
  template <class Combine>
  ALISTA_DEVICE static T reduce_warp(T v, Combine combine) {
    ALISTA_UNROLL for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      v = combine(v, __shfl_xor_sync(kWholeWarp, v, distance));
    }
    return v;
  }

  // The banks alternate, so the barrier of one reduction also ends all reads of the one before.
  template <class Combine>
  ALISTA_DEVICE T reduce(T v, Combine combine) {
    T* bank = partials_ + bank_;
    bank_ = kPartials / 2 - bank_;
    v = reduce_warp(v, combine);
    if (lane() == 0) bank[warp()] = v;
    __syncthreads();
    v = bank[0];
    ALISTA_KEEP_ROLLED for (int other = 1; other < warps(); ++other) v = combine(v, bank[other]);
    return v;
  }

  T* partials_;
  unsigned* ballots_;
  int bank_ = 0;
};

}  // namespace
}  // namespace alista
