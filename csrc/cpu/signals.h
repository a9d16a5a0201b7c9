// Runs a job of stack/ on the CPU. A thread takes a tile of signals, computes their c = b W
// together, and then takes each through all its layers while its rows of G are in cache.
#pragma once

#include "cpu/parallel.h"
#include "cpu/product.h"
#include "cpu/team.h"
#include "stack/layer.h"

namespace alista {
namespace {

// Multiply-adds that are worth waking a thread for, and that keep Ctrl-C waiting a moment at most.
constexpr int64_t kLeastTileWork = 1 << 17, kMostTileWork = int64_t(1) << 31;
// Each tile pulls W through the cache and pushes some of G out, so tiles are not small.
constexpr int64_t kMostTileSignals = 8 * kProductSignals;

template <class T>
void reject_negative(const char* name, const T* values, int64_t count) {
  int valid = 1;
  for (int64_t i = 0; values && i < count; ++i) valid &= values[i] >= 0;
  for (int64_t i = 0; !valid; ++i) {
    if (!(values[i] >= 0)) reject("%s must not be negative or NaN, but holds %g", name, values[i]);
  }
}

template <class T>
void check_values(const Stack<T>& p) {
  const bool logarithmic = p.flags & kLogarithmic;
  const char* threshold = p.flags & kAdaptive ? "the threshold c" : "the threshold theta";
  if (!logarithmic) reject_negative(threshold, p.theta, p.layers);
  reject_negative(threshold, p.atom_weight, (p.layers - 1) * p.atom_weight_stride + p.atoms);
  reject_negative("a signal's threshold", p.signal_weight, p.batch);
  for (int64_t k = 0; k < p.layers; ++k) {
    if (p.slope && !logarithmic && !(p.slope[k] >= 1)) {
      reject("the slope s must be at least 1, but holds %g", p.slope[k]);
    }
    if (p.support && (p.support[k] < 0 || p.support[k] > p.atoms / p.group)) {
      reject("support holds the count %lld, which is not between 0 and the %lld atoms",
             (long long)p.support[k], (long long)(p.atoms / p.group));
    }
  }
}

template <class T>
int64_t tile_signals(const Stack<T>& p, int threads) {
  // As if a tenth of G's rows were read, and each entry cost 32 operations besides.
  const int64_t rows = p.gram ? p.atoms / 10 : p.by_atom ? p.measurements : 0;
  const int64_t work = p.atoms * (p.layers * (32 + rows) + (p.weights ? p.measurements : 0));
  const int64_t least = ceil_div(kLeastTileWork, work);
  const int64_t most = greater<int64_t>(1, lesser(kMostTileSignals, kMostTileWork / 10 / work));
  // A whole number of rounds, so that no thread is left with the last tile alone.
  const int64_t tiles = round_up(ceil_div(p.batch, most), threads);
  return lesser(p.batch, greater(least, ceil_div(p.batch, tiles)));
}

template <template <class> class Job, class T>
void execute(const Job<T>& job, const Target& target) {
  const Stack<T>& p = job.stack;
  check_values(p);
  if (p.batch == 0) return;
  LayerSettings<T> table[Schedule<T>::kMostKept];
  const Schedule<T> schedule{p, table};
  for (int k = 0; k < schedule.kept(p); ++k) schedule.fill(k);
  const int64_t tile = tile_signals(p, target.threads), tiles = ceil_div(p.batch, tile);
  const int64_t stride = Rows<T>::stride(p.atoms), tile_rows = p.weights ? tile : 0;
  const int64_t share = (tile_rows + Needs<Job<T>>::kRows) * stride + Needs<Job<T>>::history(p);
  T* memory = allocate<T>(target, workers_for(target, tiles) * share);
  parallel_for(target, tiles, [&](int64_t task, int worker) {
    Rows<T> scratch(memory + worker * share, p.atoms);
    T* products = scratch.take(tile_rows);
    T* history = products + (tile_rows + Needs<Job<T>>::kRows) * stride;
    const int64_t first = task * tile, count = lesser(tile, p.batch - first);
    if (p.weights) {
      const Matrix<T> weights{p.weights, p.weight_stride, int(p.atoms)};
      multiply<T>(
          {p.signals + first * p.measurements, int(p.measurements), weights, products, stride},
          count, p.flags & kWideProduct);
    }
    CoreTeam<T> team;
    for (int64_t i = 0; i < count; ++i) {
      const T* correlation = p.weights ? products + i * stride : p.signals + (first + i) * p.atoms;
      process(job, schedule, team, first + i, correlation, scratch, history);
    }
  });
}

}  // namespace
}  // namespace alista
