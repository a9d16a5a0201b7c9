// The backward pass of conv/params.h on a GPU. The equations are in cpu/conv_backward.h.
//
// Every sum is taken by warps that each write a share, and then over the shares in a fixed order.
#pragma once

#include <vector>

#include "cuda/conv_layers.cuh"

namespace alista {
namespace {

// Turns dx into dz, and gives each tile's share of the gradients of the threshold and the slope.
template <class T>
struct ThroughThreshold {
  LayerRules<T> rules;
  const T* x;
  const T* dz_next;  // or null for 0
  T* dz;
  T *theta_shares, *slope_shares;  // (B, M, tiles)
  int64_t maps, tiles;

  ALISTA_DEVICE void operator()(const Strip& strip, const T (&analysed)[kPositions]) const {
    const Shrink<T> rule = rules.of(strip);
    T d_theta = 0, d_slope = 0;
#pragma unroll
    for (int i = 0; i < kPositions; ++i) {
      if (i >= strip.count) break;
      const int64_t at = strip.index + i * kWarp;
      const T dx = (dz_next ? dz_next[at] : 0) + analysed[i];
      const auto d = rule.signed_gradient(before_shrinking(rule, x[at]), dx);
      dz[at] = d.input, d_theta += d.theta, d_slope += d.slope;
    }
    d_theta = sum_over_warp(d_theta), d_slope = sum_over_warp(d_slope);
    const int64_t share = (strip.image * maps + strip.output) * tiles + strip.tile;
    if (threadIdx.x % kWarp == 0) theta_shares[share] = d_theta, slope_shares[share] = d_slope;
  }
};

// The gradient of a bank of filters: maps correlated with canvases, over the whole batch.
template <class T>
struct Correlation {
  static constexpr int kMaps = 8, kTaps = 32 / sizeof(T);  // of one warp
  static constexpr int64_t kRun = 1024;                    // positions that it takes at a time
  static constexpr int64_t kMostShares = 256;

  Geometry geometry;
  int64_t batch, maps;

  ALISTA_INLINE int64_t runs_in_image() const { return ceil_div(geometry.positions, kRun); }
  ALISTA_INLINE int64_t shares() const {
    return lesser(batch * runs_in_image(), int64_t{kMostShares});
  }
  ALISTA_INLINE int64_t tap_groups() const { return ceil_div(geometry.taps, kTaps); }
  ALISTA_INLINE int64_t groups() const { return ceil_div(maps, kMaps) * tap_groups(); }
};

// Writes (M, C, h, w, shares). Maps and taps past the last repeat it, and are not written.
template <class T>
__global__ void __launch_bounds__(kConvThreads)
    correlate(Correlation<T> p, const T* __restrict__ maps, const T* __restrict__ canvases,
              const int64_t* __restrict__ tap_offsets, T* shares) {
  constexpr int kMaps = Correlation<T>::kMaps, kTaps = Correlation<T>::kTaps;
  const Geometry& g = p.geometry;
  const int64_t warp = thread_index() / kWarp, share = warp / p.groups();
  if (share >= p.shares()) return;
  const int lane = threadIdx.x % kWarp;
  const int64_t first_tap = warp % p.tap_groups() * kTaps;
  const int64_t first_map = warp % p.groups() / p.tap_groups() * kMaps;
  int64_t offsets[kTaps];
#pragma unroll
  for (int t = 0; t < kTaps; ++t) offsets[t] = tap_offsets[lesser(first_tap + t, g.taps - 1)];

  T sums[kMaps][kTaps] = {};
  for (int64_t run = share; run < p.batch * p.runs_in_image(); run += p.shares()) {
    const int64_t image = run / p.runs_in_image(), first = run % p.runs_in_image() * p.kRun;
    const int64_t end = lesser(first + p.kRun, g.positions);
    for (int64_t n = first + lane; n < end; n += kWarp) {
      T pixels[kTaps];
#pragma unroll
      for (int t = 0; t < kTaps; ++t)
        pixels[t] = canvases[image * g.canvas_size() + offsets[t] + n];
#pragma unroll
      for (int m = 0; m < kMaps; ++m) {
        const int64_t map = image * p.maps + lesser(first_map + m, p.maps - 1);
        const T value = maps[map * g.positions + n];
#pragma unroll
        for (int t = 0; t < kTaps; ++t) sums[m][t] += value * pixels[t];
      }
    }
  }

  // Lane t keeps the sum of tap t.
  const int64_t in_filter = g.index_in_filter(first_tap + lane);
#pragma unroll
  for (int m = 0; m < kMaps; ++m) {
    T mine = 0;
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const T sum = sum_over_warp(sums[m][t]);
      mine = lane == t ? sum : mine;
    }
    if (lane < kTaps && first_tap + lane < g.taps && first_map + m < p.maps) {
      shares[((first_map + m) * g.taps + in_filter) * p.shares() + share] = mine;
    }
  }
}

// total[row * stride + column] = sign * the sum of shares[row, column, :].
template <class T>
struct Total {
  T* total;
  int64_t rows, columns, stride;
  T sign;
};

template <class T>
__global__ void add_shares(Total<T> p, const T* shares, int64_t count) {
  const int64_t i = thread_index();
  if (i >= p.rows * p.columns) return;
  T sum = 0;
#pragma unroll 8
  for (int64_t share = 0; share < count; ++share) sum += shares[i * count + share];
  p.total[i / p.columns * p.stride + i % p.columns] = p.sign * sum;
}

template <class T>
void run_backward(const ConvBackward<T>& out, const Target& target) {
  const Conv<T>& p = out.conv;
  const ConvLayers<T> layers(p, target);
  std::vector<T*> residuals, maps;
  for (int64_t k = 0; k < p.layers; ++k) {
    const T* before = k ? maps.back() : nullptr;
    residuals.push_back(layers.allocate_canvases());
    maps.push_back(layers.allocate_maps());
    k ? layers.find_residual(k - 1, before, residuals[k]) : layers.first_residual(residuals[k]);
    layers.update(k, residuals[k], before, maps[k]);
  }

  const Correlation<T> correlation{layers.geometry, p.batch, p.maps};
  const int64_t tiles = ceil_div(layers.geometry.positions, kTilePositions),
                size = layers.filters_size;
  T* const theta_shares = allocate<T>(target, p.batch * p.maps * tiles);
  T* const slope_shares = allocate<T>(target, p.batch * p.maps * tiles);
  T* const filter_shares = allocate<T>(target, size * correlation.shares());
  const auto add = [&](const Total<T>& total, const T* shares, int64_t count) {
    launch(add_shares<T>, threads_for(total.rows * total.columns), target, total, shares, count);
  };

  T *const dz = layers.allocate_maps(), *const d_residual = layers.allocate_canvases();
  layers.paint({d_residual, p.reconstruct ? out.d_output : nullptr, -1, nullptr, nullptr, 0, true});
  const Product<T> analysis = layers.negated_filters(Direction::kAnalysis);
  const Product<T> synthesis = layers.weights(Direction::kSynthesis);
  const T* dz_next = p.reconstruct ? nullptr : out.d_output;
  for (int64_t k = p.layers - 1; k >= 0; --k, dz_next = dz) {
    const auto find_correlation = [&](const T* x, const T* canvases, T* banks, T sign) {
      launch(correlate<T>, threads_for(correlation.shares() * correlation.groups() * kWarp), target,
             correlation, x, canvases, analysis.offsets, filter_shares);
      add({banks + k * size, 1, size, 0, sign}, filter_shares, correlation.shares());
    };
    find_correlation(maps[k], d_residual, out.d_filters, -1);
    launch_product(analysis.from_layer(k), d_residual,
                   ThroughThreshold<T>{layers.rules(k), maps[k], dz_next, dz, theta_shares,
                                       slope_shares, p.maps, tiles},
                   target);
    const int64_t stride = p.layers * p.maps;
    add({out.d_theta + k * p.maps, p.batch, p.maps, stride, 1}, theta_shares, tiles);
    add({out.d_slope + k * p.maps, p.batch, p.maps, stride, 1}, slope_shares, tiles);
    find_correlation(dz, residuals[k], out.d_weights, 1);
    const T* rows = layers.synthesise(synthesis.from_layer(k), dz);
    layers.paint({d_residual, nullptr, 0, rows, out.d_images, 1, k == p.layers - 1});
  }
}

}  // namespace
}  // namespace alista
