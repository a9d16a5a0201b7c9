// The two products of a convolutional layer on a GPU, in the flat layout of conv/geometry.h.
//
// Each warp owns a tile of the result in registers and needs no barrier. The shifted copies of its
// input overlap almost wholly, as do those of its neighbours, so they are served by the L1 cache.
#pragma once

#include "conv/geometry.h"
#include "cuda/warp.cuh"

namespace alista {
namespace {

constexpr int kConvThreads = 128;
constexpr int kOutputs = 8, kPositions = 4;  // of one thread
constexpr int kTilePositions = kWarp * kPositions;

inline LaunchShape threads_for(int64_t count) {
  return {ceil_div(count, kConvThreads), kConvThreads, 0};
}

ALISTA_DEVICE int64_t thread_index() { return int64_t(blockIdx.x) * kConvThreads + threadIdx.x; }

// What a term contributes to a thread's outputs. The alignment gives it vector loads.
template <class T>
struct alignas(16) Coefficients {
  T of[kOutputs];
};

// result[image, output, n] = sum over terms of coefficient * input[image, offsets[term] + n].
// Whole tiles are read, so the input needs kTilePositions of slack after it.
template <class T>
struct Product {
  const Coefficients<T>* coefficients;  // (layers, groups of outputs, terms)
  const int64_t* offsets;               // (terms)
  int64_t outputs, terms, positions, batch, input_size;

  ALISTA_INLINE int64_t groups() const { return ceil_div(outputs, kOutputs); }
  ALISTA_INLINE int64_t tiles() const { return ceil_div(positions, kTilePositions); }
  ALISTA_INLINE int64_t warps() const { return batch * tiles() * groups(); }

  // A launch reads the first layer that it is given.
  Product from_layer(int64_t k) const {
    Product later = *this;
    later.coefficients += k * groups() * terms;
    return later;
  }
};

// A thread's part of one output: kPositions values, a warp apart.
struct Strip {
  int64_t image, output, tile;
  int64_t index;  // of the first value in the result
  int count;      // of values that lie within the result
};

// Hands each strip to epilogue(strip, values), with the whole warp.
template <class T, class Epilogue>
__global__ void __launch_bounds__(kConvThreads)
    multiply(Product<T> p, const T* __restrict__ input, Epilogue epilogue) {
  const int64_t warp = thread_index() / kWarp;
  if (warp >= p.warps()) return;
  const int64_t group = warp % p.groups(), tile = warp / p.groups() % p.tiles();
  const int64_t image = warp / p.groups() / p.tiles();
  const int64_t first = tile * kTilePositions + threadIdx.x % kWarp;
  input += image * p.input_size + first;

  T sums[kOutputs][kPositions] = {};
#pragma unroll 4
  for (int64_t term = 0; term < p.terms; ++term) {
    const Coefficients<T> coefficients = p.coefficients[group * p.terms + term];
    const T* shifted = input + p.offsets[term];
#pragma unroll
    for (int i = 0; i < kPositions; ++i) {
      const T value = shifted[i * kWarp];
#pragma unroll
      for (int o = 0; o < kOutputs; ++o) sums[o][i] += coefficients.of[o] * value;
    }
  }

  const int count = lesser<int64_t>(kPositions, ceil_div(p.positions - first, kWarp));
#pragma unroll
  for (int o = 0; o < kOutputs; ++o) {
    const int64_t output = group * kOutputs + o;
    if (output >= p.outputs) break;
    const int64_t index = (image * p.outputs + output) * p.positions + first;
    epilogue(Strip{image, output, tile, index, count}, sums[o]);
  }
}

// An analysis has an output for each map and a term for each tap. A synthesis has an output for
// each row of a filter, (C, h), and a term for each map and column; the rows are summed later.
enum class Direction { kAnalysis, kSynthesis };

template <class T>
__global__ void pack_product(Product<T> p, Geometry geometry, Direction direction, Conv<T> conv,
                             const T* filters, T sign, T* coefficients, int64_t* offsets) {
  const int64_t size = p.groups() * p.terms * kOutputs;
  const int64_t k = thread_index() / size, i = thread_index() % size;
  if (k >= conv.layers) return;
  filters += k * conv.maps * geometry.taps;
  const int64_t term = i / kOutputs % p.terms;
  const int64_t output = i / kOutputs / p.terms * kOutputs + i % kOutputs;
  const int64_t map = term / geometry.filter_width, column = term % geometry.filter_width;
  const bool analysis = direction == Direction::kAnalysis;
  const int64_t from = analysis ? output * geometry.taps + geometry.index_in_filter(term)
                                : map * geometry.taps + output * geometry.filter_width + column;
  coefficients[k * size + i] = output < p.outputs ? sign * filters[from] : 0;
  if (k == 0 && output == 0)
    offsets[term] = analysis ? geometry.offset(term) : map * p.positions + column;
}

// Queues the packing of sign * filters, which are (K, M, C, h, w).
template <class T>
Product<T> prepare_product(const Conv<T>& conv, Direction direction, const T* filters, T sign,
                           const Target& target) {
  const Geometry geometry(conv);
  const bool analysis = direction == Direction::kAnalysis;
  Product<T> p{};
  p.outputs = analysis ? conv.maps : conv.channels * conv.filter_height;
  p.terms = analysis ? geometry.taps : conv.maps * conv.filter_width;
  p.positions = geometry.positions;
  p.batch = conv.batch;
  p.input_size = analysis ? geometry.canvas_size() : conv.maps * geometry.positions;
  const int64_t count = conv.layers * p.groups() * p.terms * kOutputs;
  T* const coefficients = allocate<T>(target, count);
  int64_t* const offsets = allocate<int64_t>(target, p.terms);
  launch(pack_product<T>, threads_for(count), target, p, geometry, direction, conv, filters, sign,
         coefficients, offsets);
  p.coefficients = reinterpret_cast<const Coefficients<T>*>(coefficients);
  p.offsets = offsets;
  return p;
}

template <class T, class Epilogue>
void launch_product(const Product<T>& p, const T* input, Epilogue epilogue, const Target& target) {
  launch(multiply<T, Epilogue>, threads_for(p.warps() * kWarp), target, p, input, epilogue);
}

}  // namespace
}  // namespace alista
