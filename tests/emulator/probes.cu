// Small kernels, some wrong on purpose, with which the tests examine the emulator itself.
#include <string>
#include <string_view>

#include "controls.h"
#include "cuda/launch.cuh"

namespace alista {
namespace {

constexpr int kThreads = 2 * kWarp;

__device__ double* shared_doubles() {
  ALISTA_DYNAMIC_SHARED(bytes);
  return reinterpret_cast<double*>(bytes);
}

__global__ void mirror(double* out) {
  shared_doubles()[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = shared_doubles()[kThreads - 1 - threadIdx.x];
}

// A shuffle holds a warp together, but must not hide a race between two of them.
__global__ void race_behind_a_shuffle(double* out) {
  if (threadIdx.x == 0) *shared_doubles() = 7;
  __shfl_sync(kWholeWarp, 0, 0);
  out[threadIdx.x] = *shared_doubles();
}

__global__ void read_previous_block(double* out) {
  out[threadIdx.x] = shared_doubles()[threadIdx.x];
  shared_doubles()[threadIdx.x] = 1;
}

__global__ void overflow_shared(double*) { shared_doubles()[threadIdx.x + 1] = 1; }

__global__ void misalign(double* out) { out[0] = reinterpret_cast<const double2*>(out + 1)->y; }

__global__ void exchanges(double* out) {
  const int t = threadIdx.x;
  const unsigned half = t % kWarp < 16 ? 0x0000ffffu : 0xffff0000u;
  const double rows[] = {
      double(__shfl_sync(kWholeWarp, t, 11, 8)),
      __shfl_xor_sync(kWholeWarp, float(t), 5),
      __shfl_down_sync(kWholeWarp, double(t), 3),
      double(__shfl_up_sync(kWholeWarp, t, 2, 16)),
      __shfl_sync(half, double(t), 0),
      double(__ballot_sync(half, t % 3 == 0)),
      double(__any_sync(kWholeWarp, t == 40)),
      double(__syncthreads_count(t % 3 == 0)),
  };
  for (double row : rows) out[t] = row, out += kThreads;
}

__global__ void miss_a_shuffle(double* out) {
  if (threadIdx.x != 5) out[threadIdx.x] = __shfl_xor_sync(kWholeWarp, 1, 1);
}

__global__ void reach_another_shuffle(double* out) {
  if (threadIdx.x % 2) {
    out[threadIdx.x] = __shfl_xor_sync(kWholeWarp, 1, 1);
  } else {
    out[threadIdx.x] = __shfl_xor_sync(kWholeWarp, 2, 1);
  }
}

__global__ void shuffle_outside_the_mask(double*) { __shfl_sync(1u, 0, 0); }

__global__ void miss_a_barrier(double*) {
  if (threadIdx.x < kWarp) __syncthreads();
}

__global__ void reach_another_barrier(double*) {
  if (threadIdx.x < kWarp) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void number_the_turns(double* out) {
  const int turn = ++out[0];
  out[turn] = blockIdx.x * kThreads + threadIdx.x;
}

__global__ void report_device(double* out) { out[0] = emulator::current_device; }

#define PROBE(kernel) {#kernel, kernel}
constexpr struct {
  std::string_view name;
  void (*kernel)(double*);
} kProbes[] = {
    PROBE(mirror),
    PROBE(race_behind_a_shuffle),
    PROBE(read_previous_block),
    PROBE(overflow_shared),
    PROBE(misalign),
    PROBE(exchanges),
    PROBE(miss_a_shuffle),
    PROBE(reach_another_shuffle),
    PROBE(shuffle_outside_the_mask),
    PROBE(miss_a_barrier),
    PROBE(reach_another_barrier),
    PROBE(number_the_turns),
    PROBE(report_device),
};

}  // namespace

// Runs two blocks of the named kernel. Returns what went wrong, or null.
EMULATOR_EXPORT const char* emulator_probe(const char* name, double* out, int device) {
  static std::string fault;
  try {
    for (const auto& probe : kProbes) {
      if (probe.name != name) continue;
      launch(probe.kernel, {2, kThreads, kThreads * sizeof(double)}, {nullptr, 1, device}, out);
      return emulator::current_device == 0 ? nullptr : "the device was not restored";
    }
    return "no such probe";
  } catch (const std::exception& error) {
    return (fault = error.what()).c_str();
  }
}

}  // namespace alista
