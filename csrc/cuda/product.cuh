// c = b W for a large batch: b is (B, N), W is (N, M) and c is (B, M).
//
// A block computes 64 signals by 64 atoms from slabs of b and W in shared memory, and each thread
// 4 by 4 of them in registers. Each sum runs over N in order with plain fused multiply-adds, so the
// bits are those of BlockTeam::multiply, whatever torch's TF32 settings are.
#pragma once

#include "cuda/launch.cuh"
#include "lanes.h"
#include "stack/params.h"

namespace alista {
namespace {

constexpr int kProductTile = 64, kProductPatch = 4, kProductDepth = 16;
constexpr int kProductSide = kProductTile / kProductPatch;
constexpr int kProductThreads = kProductSide * kProductSide;

template <class T>
struct alignas(16) ProductSlabs {
  // The extra columns spread the transposing stores of b over the banks.
  T b[kProductDepth][kProductTile + 4], weights[kProductDepth][kProductTile];
};

template <class T, class Sum>
__global__ void __launch_bounds__(kProductThreads) product_kernel(const Stack<T> p, T* c) {
  ALISTA_DYNAMIC_SHARED(shared);
  auto& slabs = *reinterpret_cast<ProductSlabs<T>*>(shared);
  const unsigned across = ceil_div(p.atoms, kProductTile);
  const int64_t first_signal = int64_t(blockIdx.x / across) * kProductTile;
  const int64_t first_atom = int64_t(blockIdx.x % across) * kProductTile;
  const int row = threadIdx.x / kProductSide * kProductPatch;
  const int column = threadIdx.x % kProductSide * kProductPatch;

  Sum sums[kProductPatch][kProductPatch] = {};
  for (int64_t first = 0; first < p.measurements; first += kProductDepth) {
    ALISTA_UNROLL for (int part = 0; part < kProductDepth * kProductTile / kProductThreads;
                       ++part) {
      const int i = part * kProductThreads + threadIdx.x;
      const int64_t signal = first_signal + i / kProductDepth, n = first + i % kProductDepth;
      slabs.b[i % kProductDepth][i / kProductDepth] =
          signal < p.batch && n < p.measurements ? p.signals[signal * p.measurements + n] : 0;
      const int64_t w_row = first + i / kProductTile, atom = first_atom + i % kProductTile;
      slabs.weights[i / kProductTile][i % kProductTile] =
          w_row < p.measurements && atom < p.atoms ? p.weights[w_row * p.weight_stride + atom] : 0;
    }
    __syncthreads();  // The slabs are full.
    ALISTA_UNROLL for (int n = 0; n < kProductDepth; ++n) {
      ALISTA_UNROLL for (int r = 0; r < kProductPatch; ++r) {
        ALISTA_UNROLL for (int v = 0; v < kProductPatch; ++v) {
          sums[r][v] =
              multiply_add(Sum(slabs.b[n][row + r]), Sum(slabs.weights[n][column + v]), sums[r][v]);
        }
      }
    }
    __syncthreads();  // The slabs are free.
  }
  ALISTA_UNROLL for (int r = 0; r < kProductPatch; ++r) {
    ALISTA_UNROLL for (int v = 0; v < kProductPatch; ++v) {
      const int64_t signal = first_signal + row + r, atom = first_atom + column + v;
      if (signal < p.batch && atom < p.atoms) c[signal * p.atoms + atom] = sums[r][v];
    }
  }
}

template <class T>
void multiply(const Stack<T>& p, T* c, const Target& target) {
  const int64_t blocks = ceil_div(p.batch, kProductTile) * ceil_div(p.atoms, kProductTile);
  const auto kernel = p.flags & kWideProduct ? product_kernel<T, double> : product_kernel<T, T>;
  launch(kernel, {blocks, kProductThreads, sizeof(ProductSlabs<T>)}, target, p, c);
}

}  // namespace
}  // namespace alista
