// The Team of stack/layer.h on a GPU: the threads of one block, a whole number of warps.
//
// Thread t owns packs t, t + threads, ... of every row. Scratch rows are padded to whole packs with
// zeros. An operation that reads other threads' entries waits for them first, and waits again
// before their owners may change them.
#pragma once

#include "cuda/rows.cuh"

namespace alista {
namespace {

template <class T>
class BlockTeam {
 public:
  using Scalar = T;
  using Lanes = Pack<T>;
  static constexpr int kStep = Lanes::kSize;
  static constexpr int kMostThreads = 256;
  static constexpr int kMostRanked = 256;
  // Values of shared memory for reductions: two banks with one value for each warp.
  static constexpr int kPartials = 2 * kMostThreads / kWarp;

  ALISTA_DEVICE explicit BlockTeam(T* partials) : partials_(partials) {}

  ALISTA_DEVICE static bool leads() { return threadIdx.x == 0; }
  ALISTA_DEVICE static void wait() { __syncthreads(); }

  template <class Body>
  ALISTA_DEVICE static void each(int count, Body&& body) {
    ALISTA_KEEP_ROLLED for (int i = threadIdx.x * kStep; i < count; i += blockDim.x * kStep)
        body(i);
  }

  ALISTA_DEVICE static Lanes get(const T* from) { return load_pack(from); }
  ALISTA_DEVICE static void put(T* to, Lanes v) { *reinterpret_cast<Lanes*>(to) = v; }
  ALISTA_DEVICE static Lanes read(const T* row, int i, int width) {
    return load_part(row, i, width);
  }
  ALISTA_DEVICE static void write(T* row, int i, int width, Lanes values) {
    if (i + kStep <= width && is_aligned(row)) return put(row + i, values);
    ALISTA_UNROLL for (int v = 0; v < kStep; ++v) {
      if (i + v < width) row[i + v] = values.at[v];
    }
  }

  ALISTA_DEVICE T sum(Lanes v) { return reduce(reduce_pack(v, Add{}), Add{}); }
  ALISTA_DEVICE T max(Lanes v) { return reduce(reduce_pack(v, Greater{}), Greater{}); }

  // Lists the entries that pass `test` in order, and returns how many there are.
  template <class Test>
  ALISTA_DEVICE int find(int width, List<T> list, Test&& test) {
    return enumerate(width, list, test, [](int) { return Lanes{}; });
  }

  // Lists the magnitudes that exceed `floor`, and returns how many there are.
  ALISTA_DEVICE int gather_above(const T* row, int width, T floor, List<T> list) {
    const auto size = [&](int i) { return magnitude(get(row + i)); };
    return enumerate(width, list, [&](int i) { return size(i) > floor; }, size);
  }

  // The gathered value that has `rank` others before it in descending order.
  ALISTA_DEVICE T value_of_rank(const T* values, int count, int rank) {
    T best = 0;
    each_index(count, [&](int mine) {
      const T value = values[mine];
      int at_least = 0;
      ALISTA_UNROLL_BY(4) for (int j = 0; j < count; j += kRun) {
        const Run<T> others = load_run(values + j);
        ALISTA_UNROLL for (int v = 0; v < kRun; ++v) at_least += others.at[v] >= value;
      }
      if (at_least > rank) best = greater(best, value);
    });
    return reduce(best, Greater{});
  }

  // Each warp counts for itself, so that a search can repeat this without a barrier.
  ALISTA_DEVICE static int count_above(const T* values, int count, T level) {
    int above = 0;
    ALISTA_KEEP_ROLLED for (int j = lane() * kRun; j < count; j += kWarp * kRun) {
      const Run<T> run = load_run(values + j);
      ALISTA_UNROLL for (int v = 0; v < kRun; ++v) above += run.at[v] > level;
    }
    return sum_over_warp(above);
  }

  // Gives each entry of `out` the sum of `term` over its group.
  template <class Term>
  ALISTA_DEVICE static void group_sums(T* out, int width, int group, Term term) {
    __syncthreads();  // A group's terms have several owners.
    each_index(width / group, [&](int index) {
      T total = 0;
      ALISTA_KEEP_ROLLED for (int i = 0; i < group; ++i) total += term(index * group + i);
      ALISTA_KEEP_ROLLED for (int i = 0; i < group; ++i) out[index * group + i] = total;
    });
    if (threadIdx.x < kStep) out[width + threadIdx.x] = 0;
    __syncthreads();  // So have its sums.
  }

  // out = from - x matrix, from the rows where x is not zero.
  ALISTA_DEVICE void subtract_rows(T* out, const T* from, const T* x, int length, Matrix<T> matrix,
                                   List<T> list, bool reversed) {
    const auto factor = [&](int i) { return -get(x + i); };
    const int count = enumerate(length, list, [&](int i) { return factor(i) != 0; }, factor);
    each(matrix.width, [&](int i) {
      const Lanes start = get(from + i);
      put(out + i,
          i < packed_width(matrix)
              ? add_rows<kRunsInFlight>(start, PackedColumns<T>(matrix, i), list, count, reversed)
              : add_rows<1>(start, LooseColumns<T>{matrix, i}, list, count, reversed));
    });
  }

  // out = b matrix, summed in order in Sum.
  template <class Sum>
  ALISTA_DEVICE static void multiply(T* out, const T* b, int count, Matrix<T> matrix) {
    each(matrix.width, [&](int i) {
      put(out + i,
          i < packed_width(matrix)
              ? sum_all_rows<Sum, kRunsInFlight * kRun>(PackedColumns<T>(matrix, i), b, count)
              : sum_all_rows<Sum, kRun>(LooseColumns<T>{matrix, i}, b, count));
    });
  }

  // out[i] = matrix[i, :] . vector for the rows that `find` has just listed, and 0 for the others.
  ALISTA_DEVICE static void dot_rows(T* out, int length, Matrix<T> matrix, const T* vector,
                                     RowList rows) {
    each(length, [&](int i) { put(out + i, Lanes{}); });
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
  template <class Value>
  struct alignas(16) Bank {
    Value of[kMostWarps];
  };

  // Shows every thread each warp's value. The banks alternate, so the barrier of one exchange also
  // ends all reads of the one before.
  template <class Value>
  ALISTA_DEVICE Bank<Value> exchange(Value value) {
    auto* bank = reinterpret_cast<Bank<Value>*>(partials_ + bank_);
    bank_ = kMostWarps - bank_;
    if (lane() == 0) bank->of[warp()] = value;
    __syncthreads();
    return *bank;
  }

  template <class Combine>
  ALISTA_DEVICE T reduce(T v, Combine combine) {
    const Bank<T> all = exchange(reduce_lanes(v, combine));
    v = all.of[0];
    ALISTA_UNROLL for (int other = 1; other < kMostWarps; ++other) {
      if (other < warps()) v = combine(v, all.of[other]);
    }
    return v;
  }

  // Lists the entries that pass `test` with their values, and then a run of zeros.
  template <class Test, class Value>
  ALISTA_DEVICE int enumerate(int width, List<T> list, Test&& test, Value&& value) {
    int count = 0;
    ALISTA_KEEP_ROLLED for (int first = 0; first < width; first += blockDim.x * kStep) {
      const int i = first + threadIdx.x * kStep;
      typename Lanes::Flags passed{};
      Lanes values{};
      if (i < width) passed = test(i), values = value(i);
      int place = count, in_warp = 0;
      ALISTA_UNROLL for (int v = 0; v < kStep; ++v) {
        passed.at[v] &= i + v < width;  // A NaN reaches the padding too.
        const unsigned ballot = __ballot_sync(kWholeWarp, passed.at[v]);
        place += __popc(ballot & ((1u << lane()) - 1)), in_warp += __popc(ballot);
      }
      const Bank<int> all = exchange(in_warp);
      ALISTA_UNROLL for (int other = 0; other < kMostWarps; ++other) {
        if (other < warp()) place += all.of[other];
        if (other < warps()) count += all.of[other];
      }
      ALISTA_UNROLL for (int v = 0; v < kStep; ++v) {
        if (passed.at[v]) list.indices[place] = i + v, list.values[place++] = values.at[v];
      }
    }
    if (threadIdx.x < kRun)
      list.indices[count + threadIdx.x] = 0, list.values[count + threadIdx.x] = 0;
    __syncthreads();  // Every thread reads the list.
    return count;
  }

  T* partials_;
  int bank_ = 0;
};

}  // namespace
}  // namespace alista
