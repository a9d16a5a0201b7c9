#include "scheduler.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "controls.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned char kPoison = 0xff;  // A NaN as a float or a double, and -1 as an integer.

enum State { kReady, kAtBarrier, kAtExchange, kExited };

struct Thread {
  Fiber fiber;
  State state;
  Site site;
  unsigned mask;
  int source;
  uint64_t offer;
  Exchanged received;
};

// A block's shared memory, with a margin that shows a write past its end.
class SharedMemory {
 public:
  explicit SharedMemory(size_t bytes) : bytes_(bytes), memory_(bytes + kMargin) {}

  unsigned char* poison() {
    std::fill(memory_.begin(), memory_.end(), kPoison);
    return memory_.data();
  }
  bool overflowed() const {
    return size_t(std::count(memory_.begin() + bytes_, memory_.end(), kPoison)) != kMargin;
  }

 private:
#if defined(EMULATOR_SANITIZED)
  static constexpr size_t kMargin = 0;  // AddressSanitizer sees reads too.
#else
  static constexpr size_t kMargin = 1024;
#endif
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16);
  size_t bytes_;
  std::vector<unsigned char> memory_;
};

// The launch in progress.
std::mutex one_launch;
std::vector<std::unique_ptr<Thread>> threads;
void (*kernel)(const void*);
const void* kernel_closure;
unsigned char* shared;
int votes;

[[noreturn]] void fail(const std::string& fault) {
  throw std::runtime_error("emulated block " + std::to_string(blockIdx.x) + ": " + fault);
}

std::string whereabouts(unsigned index) {
  const std::string name = "thread " + std::to_string(index);
  if (index >= blockDim.x) return name + " does not exist";
  const Thread& thread = *threads[index];
  if (thread.state == kExited) return name + " has exited";
  const std::string waits = name + " waits at " + describe(thread.site);
  return thread.state == kAtBarrier ? waits : waits + " with mask " + std::to_string(thread.mask);
}

Thread& wait(State state, Site site, uint64_t offer) {
  Thread& self = *threads[threadIdx.x];
  self.state = state;
  self.site = site;
  self.offer = offer;
  Fiber::pause();
  return self;
}

void thread_body() {
  kernel(kernel_closure);
  wait(kExited, {}, 0);
}

class Warp {
 public:
  explicit Warp(unsigned index)
      : first_(index * kLanes), lanes_(std::min<unsigned>(kLanes, blockDim.x - first_)) {}

  // Runs until every lane has exited or waits at a barrier.
  void run() {
    static std::vector<unsigned> turns;
    do {
      arrange(turns, lanes_);
      for (unsigned lane : turns) {
        if (at(lane).state != kReady) continue;
        threadIdx.x = first_ + lane;
        at(lane).fiber.resume();
      }
    } while (complete_exchanges());
  }

 private:
  Thread& at(unsigned lane) const { return *threads[first_ + lane]; }

  // Returns whether any lane can go on. Lanes with different masks may wait at different places.
  bool complete_exchanges() const {
    bool completed = false;
    int stuck = -1;
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      if (at(lane).state != kAtExchange) continue;
      if (!(at(lane).mask >> lane & 1)) fail(whereabouts(first_ + lane) + ", which leaves it out");
      if (absentee(at(lane)) < 0) {
        deliver(at(lane).mask);
        completed = true;
      } else if (stuck < 0) {
        stuck = lane;
      }
    }
    if (completed || stuck < 0) return completed;
    fail("a lane missed an exchange: " + whereabouts(first_ + stuck) + ", but " +
         whereabouts(first_ + absentee(at(stuck))));
  }

  // A lane in the thread's mask that is not at the same exchange, or -1.
  int absentee(const Thread& waiting) const {
    for (unsigned rest = waiting.mask; rest; rest &= rest - 1) {
      const unsigned lane = __builtin_ctz(rest);
      if (lane >= lanes_) return lane;
      const Thread& other = at(lane);
      const bool joined = other.state == kAtExchange && other.mask == waiting.mask;
      if (!joined || !(other.site == waiting.site)) return lane;
    }
    return -1;
  }

  void deliver(unsigned mask) const {
    unsigned nonzero = 0;
    for (unsigned lane = 0; lane < lanes_; ++lane) nonzero |= unsigned(at(lane).offer != 0) << lane;
    for (unsigned rest = mask; rest; rest &= rest - 1) {
      Thread& thread = at(__builtin_ctz(rest));
      const bool defined = mask >> thread.source & 1;
      thread.received = {defined ? at(thread.source).offer : ~uint64_t{}, nonzero & mask};
      thread.state = kReady;
    }
  }

  unsigned first_, lanes_;
};

// Releases the block from its barrier, or returns false if it has ended.
bool pass_barrier() {
  const Thread& first = *threads[0];
  votes = 0;
  for (unsigned i = 0; i < blockDim.x; ++i) {
    const Thread& thread = *threads[i];
    if (thread.state != first.state ||
        (first.state == kAtBarrier && !(thread.site == first.site))) {
      fail("divergent barrier: " + whereabouts(0) + ", but " + whereabouts(i));
    }
    votes += thread.offer;
  }
  if (first.state == kExited) return false;
  for (unsigned i = 0; i < blockDim.x; ++i) threads[i]->state = kReady;
  return true;
}

void run_block() {
  for (unsigned i = 0; i < blockDim.x; ++i) {
    threads[i]->fiber.reset(thread_body);
    threads[i]->state = kReady;
  }
  static std::vector<unsigned> turns;
  do {
    arrange(turns, (blockDim.x + kLanes - 1) / kLanes);
    for (unsigned warp : turns) Warp(warp).run();
  } while (pass_barrier());
}

}  // namespace

int barrier(bool vote, Site site) {
  if (is_dropped(site)) return vote;
  wait(kAtBarrier, site, vote);
  return votes;
}

void warp_barrier(unsigned mask, Site site) {
  if (!is_dropped(site)) exchange(mask, 0, 0, site);
}

Exchanged exchange(unsigned mask, uint64_t offer, int source, Site site) {
  Thread& self = *threads[threadIdx.x];
  self.mask = mask;
  self.source = source;
  return wait(kAtExchange, site, offer).received;
}

unsigned char* shared_memory() { return shared; }

void run_grid(unsigned blocks, unsigned block_size, size_t shared_bytes, void (*body)(const void*),
              const void* closure) {
  if (blocks == 0 || block_size == 0 || block_size > kMaxThreads) {
    throw std::runtime_error("CUDA cannot launch " + std::to_string(blocks) + " blocks of " +
                             std::to_string(block_size) + " threads");
  }
  const std::lock_guard<std::mutex> lock(one_launch);
  while (threads.size() < block_size) threads.push_back(std::make_unique<Thread>());
  kernel = body;
  kernel_closure = closure;
  gridDim.x = blocks;
  blockDim.x = block_size;
  SharedMemory memory(shared_bytes);
  std::vector<unsigned> turns;
  arrange(turns, blocks);
  for (unsigned block : turns) {
    blockIdx.x = block;
    shared = memory.poison();
    run_block();
    if (memory.overflowed()) fail("a write went past the end of shared memory");
  }
}

}  // namespace emulator
