#include "controls.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace emulator {
namespace {

// As ORDERS in controls.py.
enum Order { kForward, kReverse, kShuffle };

Order order = kForward;
std::minstd_rand shuffler;
std::string dropped;

struct Barrier {
  Site site;
  bool is_dropped;
};
std::vector<Barrier> reached;

}  // namespace

void arrange(std::vector<unsigned>& turns, unsigned count) {
  turns.resize(count);
  std::iota(turns.begin(), turns.end(), 0);
  if (order == kReverse) std::reverse(turns.begin(), turns.end());
  if (order == kShuffle) std::shuffle(turns.begin(), turns.end(), shuffler);
}

bool is_dropped(Site site) {
  for (const Barrier& barrier : reached) {
    if (barrier.site == site) return barrier.is_dropped;
  }
  return reached.emplace_back(Barrier{site, describe(site) == dropped}).is_dropped;
}

// `barrier` is the "file:line" of one to ignore, or empty.
EMULATOR_EXPORT void emulator_configure(int new_order, unsigned seed, const char* barrier) {
  order = Order(new_order);
  shuffler.seed(seed);
  dropped = barrier;
  reached.clear();
}

// The barriers reached since the last configuration, one "file:line" to a line.
EMULATOR_EXPORT const char* emulator_barriers() {
  static std::string lines;
  lines.clear();
  for (const Barrier& barrier : reached) lines += describe(barrier.site) + "\n";
  return lines.c_str();
}

}  // namespace emulator
