// The jobs that go on until each signal is done, as the CPU and CUDA kernels receive them.
//
// alista_fast/_ops/lasso_kernels.py and repeat.py fill these fields in order.
#pragma once

#include "stack/params.h"

namespace alista {

enum LassoOutcome : int64_t { kOutOfSteps, kWithinTolerance, kAtRounding, kUnusable };

// Minimises |b - D x|^2 / 2 plus each group's penalty times its norm. The stack has W = D, at most
// `layers` steps, and the first step size in gamma[0]. Atoms have norms of about 1 and signals
// have entries of at most 1, so that no square overflows.
template <class T>
struct Lasso {
  Stack<T> stack;
  const T* penalty;   // (B, M), the same throughout a group
  double tolerance;   // for the duality gap, as a share of the objective
  T* codes;           // (B, M)
  T* gaps;            // (B)
  int64_t* steps;     // (B)
  int64_t* outcomes;  // (B)
};

// Runs the stack, and then its last layer again until r = b - D x is small or has stopped falling.
// The stack has both D and G.
template <class T>
struct Repeat {
  Stack<T> stack;
  int64_t most_repeats;  // These six are alista_fast._ops.repeat.Rule, which explains them.
  int64_t patience, most_active;
  double misfit, enough, gain;
  T* codes;          // (B, M)
  T* residuals;      // (B) |r| / |b|
  int64_t* repeats;  // (B)
  bool* converged;   // (B)
};

}  // namespace alista
