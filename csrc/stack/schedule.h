// The settings of each layer, as the layer uses them.
#pragma once

#include "lanes.h"
#include "stack/params.h"

namespace alista {
namespace {

template <class T>
struct alignas(16) LayerSettings {
  T gamma, theta, beta, slope;
  int64_t support;
  const T* atom_weight;

  LayerSettings() = default;
  ALISTA_INLINE LayerSettings(const Stack<T>& p, int64_t k) {
    const bool logarithmic = p.flags & kLogarithmic;
    gamma = logarithmic ? exponential(p.gamma[k]) : p.gamma[k];
    theta = !p.theta ? 1 : logarithmic ? exponential(p.theta[k]) : p.theta[k];
    slope = !p.slope ? 1 : logarithmic ? 1 + exponential(p.slope[k]) : p.slope[k];
    beta = p.beta ? p.beta[k] : 0;
    support = p.support ? p.support[k] : 0;
    atom_weight = p.atom_weight ? p.atom_weight + k * p.atom_weight_stride : nullptr;
    // A GPU cannot raise an error without stalling its stream, so it answers with NaN.
    if (!(theta >= 0 && slope >= 1) || support < 0 || support > p.atoms / p.group) {
      gamma = not_a_number<T>();
      support = 0;
    }
  }
};

// The first layers' settings are worked out once and kept in fast memory. Otherwise their
// exponentials would take a fifth of a small dictionary's time.
template <class T>
struct Schedule {
  static constexpr int kMostKept = 64;

  const Stack<T>& p;
  LayerSettings<T>* table;

  // The launcher fills this many entries.
  ALISTA_INLINE static int kept(const Stack<T>& p) { return lesser<int64_t>(p.layers, kMostKept); }
  ALISTA_INLINE void fill(int k) const { table[k] = {p, k}; }
  ALISTA_INLINE LayerSettings<T> operator[](int k) const {
    return k < kMostKept ? table[k] : LayerSettings<T>(p, k);
  }
};

}  // namespace
}  // namespace alista
