#include "fiber.h"

#include <sys/mman.h>

#include <new>

#if defined(EMULATOR_SANITIZED)
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#define ASAN_UNPOISON_MEMORY_REGION(...)
#endif

#if !defined(EMULATOR_UCONTEXT)
// swapcontext makes a system call, which would take most of the emulator's time. This saves only
// the registers that a callee must preserve.
extern "C" void emulator_switch_stack(void** from, void* to);
asm(R"(
.pushsection .text
emulator_switch_stack:
  .irp name, rbx, rbp, r12, r13, r14, r15
    push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
    pop %\name
  .endr
  pop %rax
  jmp *%rax
.popsection
)");
#endif

namespace emulator {
namespace {

// The guard is a whole page on any system.
constexpr size_t kGuardBytes = 64 << 10, kMappedBytes = kGuardBytes + (256 << 10);

Fiber* running;
Fiber::Context resumer;
[[maybe_unused]] const void* resumer_stack;
[[maybe_unused]] size_t resumer_stack_bytes;

#if defined(EMULATOR_UCONTEXT)
void transfer(Fiber::Context& from, Fiber::Context& to) { swapcontext(&from, &to); }

void prepare(Fiber::Context& context, char* stack, size_t bytes, void (*entry)()) {
  ASAN_UNPOISON_MEMORY_REGION(stack, bytes);
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = bytes;
  makecontext(&context, entry, 0);
}
#else
void transfer(Fiber::Context& from, Fiber::Context& to) { emulator_switch_stack(&from, to); }

void prepare(Fiber::Context& context, char* stack, size_t bytes, void (*entry)()) {
  char* const top = stack + bytes;
  // Frames that never returned have left their red zones behind.
  if (context) ASAN_UNPOISON_MEMORY_REGION(context, top - static_cast<char*>(context));
  // Six registers, where to jump, and a null return address to end backtraces.
  void** const frame = reinterpret_cast<void**>(top) - 8;
  for (int i = 0; i < 8; ++i) frame[i] = nullptr;
  frame[6] = reinterpret_cast<void*>(entry);
  context = frame;
}
#endif

}  // namespace

Fiber::Fiber() {
  void* const memory =
      mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE)) throw std::bad_alloc();
  stack_ = static_cast<char*>(memory) + kGuardBytes;
  // Stacks that all began at the same offset would compete for the same sets of the cache.
  static size_t made = 0;
  stack_bytes_ = kMappedBytes - kGuardBytes - made++ % 64 * 320;
}

Fiber::~Fiber() {
  ASAN_UNPOISON_MEMORY_REGION(stack_, stack_bytes_);
  munmap(stack_ - kGuardBytes, kMappedBytes);
}

void Fiber::reset(void (*body)()) {
  body_ = body;
  prepare(context_, stack_, stack_bytes_, enter);
}

void Fiber::enter() {
  __sanitizer_finish_switch_fiber(running->fake_stack_, &resumer_stack, &resumer_stack_bytes);
  running->body_();
}

void Fiber::resume() {
  [[maybe_unused]] void* fake_stack;
  running = this;
  __sanitizer_start_switch_fiber(&fake_stack, stack_, stack_bytes_);
  transfer(resumer, context_);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void Fiber::pause() {
  __sanitizer_start_switch_fiber(&running->fake_stack_, resumer_stack, resumer_stack_bytes);
  transfer(running->context_, resumer);
  __sanitizer_finish_switch_fiber(running->fake_stack_, &resumer_stack, &resumer_stack_bytes);
}

}  // namespace emulator
