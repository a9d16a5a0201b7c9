// Where a kernel runs, and what it may ask of the caller.
#pragma once

#include <cstddef>
#include <cstdint>

#define ALISTA_PRAGMA(text) _Pragma(#text)

#if defined(__CUDACC__)
#define ALISTA_UNROLL ALISTA_PRAGMA(unroll)
#define ALISTA_UNROLL_BY(count) ALISTA_PRAGMA(unroll count)
#define ALISTA_INLINE __host__ __device__ __forceinline__
#define ALISTA_DEVICE __device__ __forceinline__
#else
#define ALISTA_UNROLL ALISTA_PRAGMA(GCC unroll 32)
#define ALISTA_UNROLL_BY(count)
#define ALISTA_INLINE inline __attribute__((always_inline))
#define ALISTA_DEVICE inline
#endif
#define ALISTA_KEEP_ROLLED ALISTA_UNROLL_BY(1)

namespace alista {

// The caller's services. Only the calling thread may use them.
class Host {
 public:
  // Uninitialised memory on the target, aligned to 64 bytes, that outlives the call's work.
  virtual void* allocate(size_t bytes) = 0;
  // True once the user has asked to stop. The caller then discards the outputs.
  virtual bool interrupted() = 0;

 protected:
  ~Host() = default;
};

struct Target {
  Host* host;
  int threads;   // CPU
  int device;    // CUDA
  void* stream;  // CUDA
};

// Throws what Python sees as a ValueError. It is out of line so that no standard-library code is
// compiled with one instruction set's flags and then shared with the others by the linker.
[[noreturn]] void reject(const char* format, ...) __attribute__((format(printf, 1, 2)));

// Kernel code has internal linkage, for the same reason.
namespace {

ALISTA_INLINE constexpr int64_t ceil_div(int64_t n, int64_t d) { return (n + d - 1) / d; }
ALISTA_INLINE constexpr int64_t round_up(int64_t n, int64_t d) { return ceil_div(n, d) * d; }

// These take numbers or SIMD vectors. If either argument is NaN they return the second.
template <class V>
ALISTA_INLINE constexpr V lesser(V a, V b) {
  return a < b ? a : b;
}
template <class V>
ALISTA_INLINE constexpr V greater(V a, V b) {
  return a > b ? a : b;
}

template <class T>
T* allocate(const Target& target, int64_t count) {
  return static_cast<T*>(target.host->allocate(count * sizeof(T)));
}

}  // namespace
}  // namespace alista
