// Decodes one signal through every layer, without leaving scratch memory.
#pragma once

#include "stack/layer.h"

namespace alista {
namespace {

template <class T>
struct Needs<StackForward<T>> {
  static constexpr int kRows = kLayerRows + 4;
  static int64_t history(const Stack<T>&) { return 0; }
};

template <class Team, class T>
ALISTA_DEVICE void process(const StackForward<T>& job, Schedule<T> schedule, Team& team,
                           int64_t signal, const T* correlation, Rows<T> scratch, T* /*history*/) {
  Layer<Team> layer(job.stack, team, scratch);
  T *x = scratch.take(), *previous = scratch.take(), *u = scratch.take(), *z = scratch.take();
  layer.begin(signal, correlation, x, previous);
  for (int64_t k = 0; k < job.stack.layers; ++k) {
    T* next = previous;
    layer.advance(schedule[k], {x, previous, u, z, next}, k % 2);
    previous = x;
    x = next;
  }
  layer.deliver(job.codes, signal, x);
  layer.deliver(job.previous, signal, previous);
}

}  // namespace
}  // namespace alista
