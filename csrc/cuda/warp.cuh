// A thread's place in its block, and what the lanes of a warp work out together.
#pragma once

#include <type_traits>

#include "cuda/launch.cuh"

namespace alista {
namespace {

ALISTA_DEVICE int lane() { return threadIdx.x % kWarp; }
ALISTA_DEVICE int warp() { return threadIdx.x / kWarp; }
ALISTA_DEVICE int warps() { return blockDim.x / kWarp; }

// Shares out 0 to count - 1 among the block's threads.
template <class Body>
ALISTA_DEVICE void each_index(int count, Body&& body) {
  ALISTA_KEEP_ROLLED for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
}

struct Greater {
  template <class T>
  ALISTA_DEVICE T operator()(T a, T b) const {
    return greater(a, b);
  }
};

struct Add {
  template <class T>
  ALISTA_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// Each kCount neighbouring lanes get the same bits, since each pair combines the same two values.
template <int kCount = kWarp, class T, class Combine>
ALISTA_DEVICE T reduce_lanes(T v, Combine combine) {
  ALISTA_UNROLL for (int distance = kCount / 2; distance > 0; distance /= 2) {
    v = combine(v, __shfl_xor_sync(kWholeWarp, v, distance));
  }
  return v;
}

template <class T>
ALISTA_DEVICE T sum_over_warp(T v) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, int>) return __reduce_add_sync(kWholeWarp, v);
#endif
  return reduce_lanes(v, Add{});
}

}  // namespace
}  // namespace alista
