// Stands in for CUDA's header, so that a C++ compiler can build the kernels over host memory.
//
// This file has the language extensions and the runtime's functions. intrinsics.h has what a
// thread may call, and scheduler.h runs the threads.
#pragma once

#include <cstddef>
#include <cstring>

#include "intrinsics.h"
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) alignas(bytes)

#define ALISTA_LAUNCH(kernel, grid, block, bytes, stream, ...) \
  emulator::launch(grid, block, bytes, [&] { kernel(__VA_ARGS__); })
#define ALISTA_DYNAMIC_SHARED(name) unsigned char* const name = emulator::shared_memory()

#define CUDART_VERSION 13000

enum cudaError_t { cudaSuccess, cudaErrorInsufficientDriver, cudaErrorInvalidDevice };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = struct Stream*;

namespace emulator {
constexpr int kDevices = 2;
// Few, so that small problems already give each block several tasks.
constexpr int kMultiprocessors = 2;
inline thread_local int current_device = 0;

inline cudaError_t find(int device) {
  return 0 <= device && device < kDevices ? cudaSuccess : cudaErrorInvalidDevice;
}
}  // namespace emulator

inline const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidDevice ? "invalid device ordinal" : "no error";
}

// A launch that fails has already thrown.
inline cudaError_t cudaGetLastError() { return cudaSuccess; }

inline cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = emulator::kDevices;
  return cudaSuccess;
}

inline cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current_device;
  return cudaSuccess;
}

inline cudaError_t cudaSetDevice(int device) {
  if (emulator::find(device) == cudaSuccess) emulator::current_device = device;
  return emulator::find(device);
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device) {
  *value = emulator::kMultiprocessors;
  return emulator::find(device);
}

inline cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t) {
  std::memset(memory, byte, bytes);
  return cudaSuccess;
}
