// What the tests may ask of the scheduler, through the C functions in controls.cpp.
#pragma once

#include <string>
#include <vector>

#include "scheduler.h"

#define EMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

namespace emulator {

inline bool operator==(Site a, Site b) {
  return a.line == b.line && (a.file == b.file || __builtin_strcmp(a.file, b.file) == 0);
}

inline std::string describe(Site site) { return site.file + (":" + std::to_string(site.line)); }

// Fills `turns` with 0 to count - 1 in the chosen order.
void arrange(std::vector<unsigned>& turns, unsigned count);

// Notes that a kernel reached the barrier, and says whether a test has taken it out.
bool is_dropped(Site barrier);

}  // namespace emulator
