// A function with a stack of its own, which can pause and be resumed.
#pragma once

#include <cstddef>

#if !defined(__x86_64__) || !defined(__ELF__)
#define EMULATOR_UCONTEXT
#endif
#if defined(EMULATOR_UCONTEXT)
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
 public:
  Fiber();
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Forgets whatever the fiber was doing. `body` ends by pausing, and must not return.
  void reset(void (*body)());
  // Runs the fiber until it pauses.
  void resume();
  // Returns from the running fiber to whoever resumed it.
  static void pause();

#if defined(EMULATOR_UCONTEXT)
  using Context = ucontext_t;
#else
  using Context = void*;  // The stack pointer.
#endif

 private:
  static void enter();

  char* stack_;
  size_t stack_bytes_;
  Context context_{};
  void (*body_)() = nullptr;
  void* fake_stack_ = nullptr;  // AddressSanitizer's
};

}  // namespace emulator
