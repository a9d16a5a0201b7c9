// Decodes one signal, and repeats the last layer until the code explains the signal or gains no
// more. alista_fast/_ops/repeat.py has the same rule in torch.
//
// r = b - D x is computed as it stands, since its expansion through G cancels. b and r may be
// longer than a scratch row, so they lie in the history.
#pragma once

#include "stack/iterations.h"
#include "stack/layer.h"

namespace alista {
namespace {

// A step this much shorter than the residual has reached a fixed point.
constexpr double kStill = 0.05;

template <class T>
struct Needs<Repeat<T>> {
  static constexpr int kRows = kLayerRows + 4;
  static int64_t history(const Stack<T>& p) { return 2 * Rows<T>::stride(p.measurements); }
};

template <class Team, class T>
ALISTA_DEVICE void process(const Repeat<T>& job, Schedule<T> schedule, Team& team, int64_t signal,
                           const T* correlation, Rows<T> scratch, T* history) {
  using V = typename Team::Lanes;
  const Stack<T>& p = job.stack;
  Layer<Team> layer(p, team, scratch);
  T *x = scratch.take(), *previous = scratch.take(), *u = scratch.take(), *z = scratch.take();
  layer.begin(signal, correlation, x, previous);

  const int measurements = p.measurements;
  T *b = history, *r = history + Rows<T>::stride(measurements);
  V peak = splat<V>(smallest_normal<T>());
  team.each(measurements, [&](int i) {
    team.put(b + i, team.read(layer.b, i, measurements));
    peak = greater(peak, magnitude(team.get(b + i)));
  });
  // Squares of the raw values could overflow or vanish.
  const T unit = team.max(peak), inverse = 1 / unit;
  const auto norm = [&](int width, auto&& entry) {
    V squares{};
    team.each(width, [&](int i) {
      const V v = entry(i) * inverse;
      squares += v * v;
    });
    return root(team.sum(squares));
  };
  const T size = norm(measurements, [&](int i) { return team.get(b + i); });

  // The code that has been delivered: its residual, whether it is sound, and which repeat gave it.
  T kept = 0;
  bool kept_is_sound = false;
  int kept_at = 0;
  for (int k = 0;; ++k) {
    T* next = previous;
    layer.advance(schedule[lesser<int64_t>(k, p.layers - 1)], {x, previous, u, z, next}, k % 2);
    previous = x;
    x = next;
    const int repeats = k + 1 - p.layers;
    if (repeats < 0) continue;

    const auto larger_than = [&](T level) {
      return team.find(layer.atoms, layer.list,
                       [&](int i) { return ~(magnitude(team.get(x + i)) <= level); });
    };
    team.subtract_rows(r, b, x, layer.atoms, layer.by_atom(), layer.list, false);
    const T misfit = norm(measurements, [&](int i) { return team.get(r + i); });
    const T moved =
        norm(layer.atoms, [&](int i) { return team.get(x + i) - team.get(previous + i); });
    const bool is_sound = misfit <= T(job.misfit) * size &&
                          larger_than(unit * (misfit / root(T(measurements)))) <= job.most_active;
    const bool is_enough = misfit <= T(job.enough) * size;
    const bool gains = is_enough || misfit < (kept_is_sound ? T(job.gain) : 1) * kept;
    if (repeats == 0 || (is_sound == kept_is_sound ? gains : is_sound)) {
      layer.deliver(job.codes, signal, x);
      kept = misfit, kept_is_sound = is_sound, kept_at = repeats;
    }
    const bool stopped = is_enough || moved <= T(kStill) * misfit || !(misfit < infinity<T>()) ||
                         (kept_is_sound && repeats - kept_at >= job.patience);
    if (!stopped && repeats < job.most_repeats) continue;
    if (team.leads()) {
      job.residuals[signal] = kept == 0 ? 0 : kept / size;
      job.repeats[signal] = repeats;
      job.converged[signal] = stopped && kept_is_sound;
    }
    return;
  }
}

}  // namespace
}  // namespace alista
