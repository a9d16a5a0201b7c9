// A stack of layers, as the CPU and CUDA kernels receive it. For each signal, with c = b W:
//
//     y = x + beta (x - x_previous)
//     u = c - x G                        (y in place of x with kLookahead)
//     z = y + gamma u                    (clipped at zero with kNonnegative)
//     x_next = shrink(z)                 (shrink.h, on the norm of each group of entries)
//
// Entry m's threshold is theta * atom_weight[m] * signal_weight, times rms(u) with kAdaptive.
// With D in the place of G, u = (b - x D^T) W, and N is at most M. With neither, u = c. Without W
// the signals are c itself. The stepwise engine omits all three.
//
// alista_fast/_ops/stack_kernels.py fills these fields in order.
#pragma once

#include <cstdint>

namespace alista {

enum StackFlag : int64_t {
  kAdaptive = 1,
  kNonnegative = 2,
  kLookahead = 4,
  kLogarithmic = 8,   // gamma, theta and slope - 1 are given as logarithms
  kComplex = 16,      // pairs of entries are one number, which rms counts once
  kWideProduct = 32,  // b W is accumulated in double
};

template <class T>
struct Stack {
  const T* signals;         // (B, N), or (B, M) without weights
  const T* weights;         // (N, M) or null
  const T* gram;            // (M, M) or null
  const T* by_atom;         // (M, N), which is D transposed, or null
  const T* gamma;           // (K)
  const T* theta;           // (K), or null for 1
  const T* beta;            // (K), or null for 0
  const T* slope;           // (K), or null for 1
  const int64_t* support;   // (K) groups to spare, or null for 0
  const T* atom_weight;     // (K, M), or (M) with a stride of 0, or null for 1
  const T* signal_weight;   // (B), or null for 1
  const T* fitted_range;    // (3) or null. Where rms(c) is not within [0] to [2], the signal's
                            // thresholds are scaled by rms(c) / [1].
  const T* start;           // (B, M), or null for 0
  const T* start_previous;  // (B, M), or null for 0
  int64_t weight_stride, gram_stride, atom_weight_stride;  // between rows
  int64_t batch, measurements, atoms, layers;              // B, N, M, K
  int64_t group;                                           // divides M
  int64_t flags;
};

template <class T>
struct StackForward {
  Stack<T> stack;
  T* codes;     // (B, M)
  T* previous;  // (B, M) or null
};

// Nothing is summed across signals here, so no result depends on how they were scheduled.
template <class T>
struct StackBackward {
  Stack<T> stack;
  const T* d_codes;     // (B, M)
  const T* d_previous;  // (B, M), or null for 0
  T* d_scalars;         // (B, 4, K) for gamma, theta, beta and slope, as they were given
  // Each of the rest is null unless it is wanted.
  T* d_correlation;     // (B, M) for c
  T* d_atom_weight;     // (B, K, M), or (B, M) with a stride of 0
  T* d_signal_weight;   // (B)
  T* d_start;           // (B, M)
  T* d_start_previous;  // (B, M)
  T* gram_inputs;       // (B, K, M), what multiplied G
  T* d_updates;         // (B, K, M) for u, so that dG = -gram_inputs^T d_updates
};

}  // namespace alista
