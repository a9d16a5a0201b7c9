// Every kernel, and every backend that runs it.
//
// A kernel is named by its parameters: a struct of 8-byte fields (pointers, int64_t, double) that
// Python fills in order. Each backend defines `run` for its float and its double form,
// unless cuda::kHas says otherwise.
#pragma once

#include "conv/params.h"
#include "sparse_product.h"
#include "stack/iterations.h"
#include "stack/params.h"
#include "target.h"

#define ALISTA_KERNELS(X)          \
  X(conv_forward, ConvForward)     \
  X(conv_backward, ConvBackward)   \
  X(lasso, Lasso)                  \
  X(repeat, Repeat)                \
  X(sparse_product, SparseProduct) \
  X(stack_forward, StackForward)   \
  X(stack_backward, StackBackward)

#define ALISTA_DECLARE_RUN(name, Params)         \
  void run(const Params<float>&, const Target&); \
  void run(const Params<double>&, const Target&);

// Defines both forms of `run` through the template `execute` in scope.
#define ALISTA_DEFINE_RUN(Params)                                                \
  void run(const Params<float>& p, const Target& target) { execute(p, target); } \
  void run(const Params<double>& p, const Target& target) { execute(p, target); }

namespace alista {

// Each source in cpu/ is compiled once for each of these, with ALISTA_ISA set to its name.
namespace avx512 {
ALISTA_KERNELS(ALISTA_DECLARE_RUN)
}
namespace avx2 {
ALISTA_KERNELS(ALISTA_DECLARE_RUN)
}
namespace simd128 {
ALISTA_KERNELS(ALISTA_DECLARE_RUN)
}

namespace cuda {
ALISTA_KERNELS(ALISTA_DECLARE_RUN)

template <class Params>
constexpr bool kHas = true;
template <class T>
constexpr bool kHas<SparseProduct<T>> = false;

// Why the kernels cannot run on this machine, or null if they can.
const char* obstacle();
}  // namespace cuda

}  // namespace alista
