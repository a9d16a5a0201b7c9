// What a CUDA thread may call. Each function that waits for other threads notes where it was
// called, so that the scheduler can tell whether they all reached the same one.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>

#include "scheduler.h"

constexpr int warpSize = emulator::kLanes;

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) double2 {
  double x, y;
};

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

template <class T>
T __ldg(const T* from) {
  return *from;
}

namespace emulator {

inline int lane() { return threadIdx.x % kLanes; }

template <class T>
T read_lane(unsigned mask, T value, int source, Site site) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange(mask, bits, source, site).value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Reads the lane at a distance, or the caller's own if that leaves its section of `width` lanes.
template <class T>
T read_neighbour(unsigned mask, T value, int distance, int width, Site site) {
  const int place = lane() % width + distance;
  return read_lane(mask, value, lane() + (0 <= place && place < width ? distance : 0), site);
}

}  // namespace emulator

#define EMULATOR_SITE emulator::Site site = emulator::Site::of_caller()

inline int __syncthreads_count(int vote, EMULATOR_SITE) { return emulator::barrier(vote, site); }
inline int __syncthreads_or(int vote, EMULATOR_SITE) { return emulator::barrier(vote, site) > 0; }
inline void __syncthreads(EMULATOR_SITE) { emulator::barrier(false, site); }

inline void __syncwarp(unsigned mask = ~0u, EMULATOR_SITE) { emulator::warp_barrier(mask, site); }

inline unsigned __ballot_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return emulator::exchange(mask, vote != 0, emulator::lane(), site).nonzero_lanes;
}
inline int __any_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return __ballot_sync(mask, vote, site) == mask;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, EMULATOR_SITE) {
  const int section = emulator::lane() / width * width;
  return emulator::read_lane(mask, value, section + (source & (width - 1)), site);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, EMULATOR_SITE) {
  // Unlike the others, this one may read an earlier section.
  const int own = emulator::lane(), source = own ^ flip;
  return emulator::read_lane(mask, value, source / width <= own / width ? source : own, site);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_SITE) {
  return emulator::read_neighbour(mask, value, int(delta), width, site);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_SITE) {
  return emulator::read_neighbour(mask, value, -int(delta), width, site);
}

#undef EMULATOR_SITE
