// Runs a kernel's threads one at a time, each as far as it can go.
//
// A warp runs up to the next barrier before another starts, and a lane up to its next exchange, so
// a missing barrier changes the result in one order or another. It is stricter than a GPU in that
// a thread may not exit while others wait for it. Every fault is a std::runtime_error.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

constexpr int kLanes = 32;

struct Index {
  unsigned x;
};

// A line of a kernel's source.
struct Site {
  const char* file;
  int line;

  static Site of_caller(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

struct Exchanged {
  uint64_t value;          // What the source lane offered, or NaN bits if it is not in the mask.
  unsigned nonzero_lanes;  // Those that offered anything but zero.
};

// Waits for the block, and returns how many of its threads voted.
int barrier(bool vote, Site site);
// These wait for the lanes in the mask.
void warp_barrier(unsigned mask, Site site);
Exchanged exchange(unsigned mask, uint64_t offer, int source, Site site);

// Starts as NaN bits in each block.
unsigned char* shared_memory();

void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, void (*body)(const void*),
              const void* closure);

template <class Body>
void launch(unsigned blocks, unsigned threads, size_t shared_bytes, const Body& body) {
  const auto call = [](const void* closure) { (*static_cast<const Body*>(closure))(); };
  run_grid(blocks, threads, shared_bytes, call, &body);
}

}  // namespace emulator

// One launch runs at a time, so these need not be per thread. They have no y or z on purpose.
inline emulator::Index threadIdx, blockIdx, blockDim, gridDim;
