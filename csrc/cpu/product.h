// c = b W for a few signals: b is (count, N), W is (N, M), and c lies in padded scratch rows.
//
// Each sum runs over N in order, so a signal's c does not depend on the tile that it falls in.
#pragma once

#include "cpu/panels.h"
#include "stack/views.h"

namespace alista {
namespace {

// Six signals by four vectors fill 24 of 32 registers, and six by two fill 12 of 16.
constexpr int kProductSignals = 6;

template <class T>
struct Product {
  const T* b;
  int measurements;
  Matrix<T> weights;
  T* c;
  int64_t c_stride;
};

template <int kSignals, class T, int kVectors>
__attribute__((noinline)) void multiply_panel(const Product<T> p, Panel<T, kVectors> panel) {
  Vector<T> sums[kSignals][kVectors] = {};
  for (int n = 0; n < p.measurements; ++n) {
    const T* start = p.weights.row(n) + panel.column;
    ALISTA_UNROLL for (int s = 0; s < kSignals; ++s) {
      const auto factor = splat<Vector<T>>(p.b[int64_t(s) * p.measurements + n]);
      ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[s][v] = multiply_add(factor, panel.read(start, v), sums[s][v]);
      }
    }
  }
  ALISTA_UNROLL for (int s = 0; s < kSignals; ++s) {
    panel.write(p.c + s * p.c_stride + panel.column, sums[s]);
  }
}

template <int kSignals, class T>
void multiply_tile(const Product<T>& p) {
  // Registers hold the sums, one vector of b and, for several signals, a row of the panel.
  constexpr int kMostVectors = kSignals == 1 ? kRegisters / 2 : (kRegisters - 1) / (kSignals + 1);
  for_panels<T, kMostVectors>(p.weights.width,
                              [&](auto panel) { multiply_panel<kSignals>(p, panel); });
}

// The same with sums in double, for dictionaries so ill-conditioned that the terms cancel.
template <int kSignals>
__attribute__((noinline)) void multiply_wide_tile(const Product<float> p) {
  using Half = Vector<float, kLanes<double>>;
  for (int column = 0; column < p.weights.width; column += kLanes<float>) {
    const int count = lesser(kLanes<float>, p.weights.width - column);
    Vector<double> sums[kSignals][2] = {};
    for (int n = 0; n < p.measurements; ++n) {
      const auto w = load_first(p.weights.row(n) + column, count);
      Half halves[2];
      memcpy(halves, &w, sizeof w);
      ALISTA_UNROLL for (int s = 0; s < kSignals; ++s) {
        const auto factor = splat<Vector<double>>(double(p.b[int64_t(s) * p.measurements + n]));
        ALISTA_UNROLL for (int h = 0; h < 2; ++h) {
          const auto wide = __builtin_convertvector(halves[h], Vector<double>);
          sums[s][h] = multiply_add(factor, wide, sums[s][h]);
        }
      }
    }
    ALISTA_UNROLL for (int s = 0; s < kSignals; ++s) {
      const Half halves[2] = {__builtin_convertvector(sums[s][0], Half),
                              __builtin_convertvector(sums[s][1], Half)};
      memcpy(p.c + s * p.c_stride + column, halves, sizeof halves);
    }
  }
}

template <class T>
void multiply(Product<T> p, int count, [[maybe_unused]] bool wide) {
  for (int tiles = ceil_div(count, kProductSignals); tiles > 0; --tiles) {
    const int signals = ceil_div(count, tiles);
    with_constant<kProductSignals>(signals, [&](auto size) {
      if constexpr (sizeof(T) == 4) {
        if (wide) return multiply_wide_tile<size.value>(p);
      }
      multiply_tile<size.value>(p);
    });
    p.b += int64_t(signals) * p.measurements;
    p.c += signals * p.c_stride;
    count -= signals;
  }
}

}  // namespace
}  // namespace alista
