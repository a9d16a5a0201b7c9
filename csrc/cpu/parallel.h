// Spreads independent tasks over the threads of the OpenMP runtime that torch has loaded.
#pragma once

#if defined(_OPENMP)
#include <omp.h>
#endif

#include "target.h"

namespace alista {
namespace {

// How many threads share `tasks`, and so how many scratch areas they need.
inline int workers_for([[maybe_unused]] const Target& target, [[maybe_unused]] int64_t tasks) {
#if defined(_OPENMP)
  return greater<int64_t>(1, lesser<int64_t>(target.threads, tasks));
#else
  return 1;
#endif
}

// Calls body(task, worker) for each task, in no fixed order, until the user interrupts.
// The body must not throw.
template <class Body>
void parallel_for(const Target& target, int64_t tasks, Body&& body) {
  int64_t next = 0;
  const auto work = [&](int worker) {
    for (int64_t task; (task = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < tasks;) {
      body(task, worker);
      if (worker == 0 && target.host->interrupted()) {
        __atomic_store_n(&next, tasks, __ATOMIC_RELAXED);
      }
    }
  };
  // One worker never enters OpenMP, whose thread pool does not survive a fork.
  const int workers = workers_for(target, tasks);
  if (workers == 1) return work(0);
#if defined(_OPENMP)
  // A smaller team than torch's would make the runtime end its threads and start them again.
#pragma omp parallel num_threads(target.threads)
  if (omp_get_thread_num() < workers) work(omp_get_thread_num());
#endif
}

}  // namespace
}  // namespace alista
