// Launches kernels on the caller's device and stream, within limits that every GPU meets.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "target.h"

// The emulator supplies its own forms of these two, which are not C++.
#if defined(__CUDACC__)
#define ALISTA_LAUNCH(kernel, grid, block, bytes, stream, ...) \
  kernel<<<grid, block, bytes, stream>>>(__VA_ARGS__)
#define ALISTA_DYNAMIC_SHARED(name) extern __shared__ __align__(16) unsigned char name[]
#endif

namespace alista {
namespace {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxBlocks = 0x7fffffff;
constexpr int64_t kMaxSharedBytes = 48 * 1024;

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA failed to ") + action + ": " +
                           cudaGetErrorString(status));
}

// Makes a device current, and restores the caller's afterwards.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current device");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the tensors' device");
  }
  ~DeviceGuard() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int device_, previous_;
};

inline int multiprocessors(const Target& target) {
  int count;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, target.device),
        "count the multiprocessors");
  return count;
}

// Grids and blocks have one dimension. Kernels use dynamic shared memory only, so this is all of
// it.
struct LaunchShape {
  int64_t blocks, threads, shared_bytes;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), LaunchShape shape, const Target& target,
            const Arguments&... arguments) {
  if (shape.blocks == 0) return;
  if (shape.blocks > kMaxBlocks || shape.threads > kMaxThreads ||
      shape.shared_bytes > kMaxSharedBytes) {
    reject("%lld blocks of %lld threads with %lld bytes of shared memory exceed CUDA's limits",
           (long long)shape.blocks, (long long)shape.threads, (long long)shape.shared_bytes);
  }
  const DeviceGuard guard(target.device);
  cudaGetLastError();  // A failure that was already reported must not be blamed on this launch.
  ALISTA_LAUNCH(kernel, unsigned(shape.blocks), unsigned(shape.threads), size_t(shape.shared_bytes),
                static_cast<cudaStream_t>(target.stream), arguments...);
  check(cudaGetLastError(), "launch a kernel");
}

}  // namespace
}  // namespace alista
