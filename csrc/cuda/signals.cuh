// Runs a job of stack/ on a GPU, one block for each signal at a time.
//
// Shared memory holds the reductions and, where they fit, the scratch rows. The history, and rows
// that do not fit, lie in global memory, one share for each block.
#pragma once

#include <cstdlib>

#include "cuda/product.cuh"
#include "cuda/team.cuh"
#include "stack/layer.h"

namespace alista {
namespace {

// Blocks that own global memory loop over signals. Each multiprocessor gets this many of them.
constexpr int kResidentBlocks = 4;

template <class T>
struct Workspace {
  const T* correlations;  // (B, M), or null if each block computes its own
  T* memory;
  int64_t share, history_size;
};

template <template <class> class Job, class T, bool kRowsShared>
__global__ void __launch_bounds__(BlockTeam<T>::kMostThreads, 1)
    signal_kernel(const Job<T> job, const Workspace<T> workspace) {
  ALISTA_DYNAMIC_SHARED(shared);
  const Stack<T>& p = job.stack;
  const Schedule<T> schedule{p, reinterpret_cast<LayerSettings<T>*>(shared)};
  T* partials = reinterpret_cast<T*>(schedule.table + schedule.kept(p));
  T* history = workspace.memory + blockIdx.x * workspace.share;
  const Rows<T> scratch(
      kRowsShared ? partials + BlockTeam<T>::kPartials : history + workspace.history_size, p.atoms);
  BlockTeam<T> team(partials);
  // Layer::begin has a barrier before anyone reads these.
  each_index(schedule.kept(p), [&](int k) { schedule.fill(k); });
  T* const product = Rows<T>(scratch).take();  // The row where the Layer keeps c.
  for (int64_t signal = blockIdx.x; signal < p.batch; signal += gridDim.x) {
    if (!workspace.correlations) {
      const T* b = p.signals + signal * p.measurements;
      const Matrix<T> weights{p.weights, p.weight_stride, int(p.atoms)};
      if (sizeof(T) < sizeof(double) && p.flags & kWideProduct) {
        team.template multiply<double>(product, b, p.measurements, weights);
      } else {
        team.template multiply<T>(product, b, p.measurements, weights);
      }
    }
    const T* c = workspace.correlations ? workspace.correlations + signal * p.atoms : product;
    process(job, schedule, team, signal, c, scratch, history);
  }
}

// A launch setting that bench/test_launch.py is trying out, or else zero.
inline int64_t trial(const char* variable) {
  const char* text = getenv(variable);
  return text ? greater(0, atoi(text)) : 0;
}

template <template <class> class Job, class T>
void execute(const Job<T>& job, const Target& target) {
  const Stack<T>& p = job.stack;
  if (p.batch == 0) return;
  const int64_t trial_blocks = trial("ALISTA_FAST_CUDA_BLOCKS");
  const int64_t trial_warps = trial("ALISTA_FAST_CUDA_WARPS");
  const int64_t resident =
      (trial_blocks ? trial_blocks : kResidentBlocks) * multiprocessors(target);

  // Until the GPU is full, a block reading all of W for itself costs less than a second launch.
  Workspace<T> workspace{p.weights ? nullptr : p.signals, nullptr, 0, Needs<Job<T>>::history(p)};
  if (p.weights && p.batch > resident / 2) {
    T* correlations = allocate<T>(target, p.batch * p.atoms);
    multiply(p, correlations, target);
    workspace.correlations = correlations;
  }

  const int64_t rows_size = Needs<Job<T>>::kRows * Rows<T>::stride(p.atoms);
  const int64_t team_bytes =
      Schedule<T>::kept(p) * sizeof(LayerSettings<T>) + BlockTeam<T>::kPartials * sizeof(T);
  const bool rows_shared = team_bytes + rows_size * int64_t(sizeof(T)) <= kMaxSharedBytes;
  workspace.share = workspace.history_size + (rows_shared ? 0 : rows_size);
  const int64_t blocks = lesser(p.batch, workspace.share || trial_blocks ? resident : kMaxBlocks);
  if (workspace.share) workspace.memory = allocate<T>(target, blocks * workspace.share);

  // One thread for each 16 bytes of a row of G.
  const int64_t warps = trial_warps ? trial_warps : ceil_div(p.atoms, Pack<T>::kSize * kWarp);
  const int64_t threads = lesser<int64_t>(warps * kWarp, BlockTeam<T>::kMostThreads);
  const int64_t shared_bytes = team_bytes + (rows_shared ? rows_size : 0) * sizeof(T);
  launch(rows_shared ? signal_kernel<Job, T, true> : signal_kernel<Job, T, false>,
         {blocks, threads, shared_bytes}, target, job, workspace);
}

}  // namespace
}  // namespace alista
