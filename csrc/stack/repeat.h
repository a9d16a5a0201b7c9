// Decodes one signal, and repeats the last layer until the code explains the signal or stands
// still. alista_fast/_ops/repeat.py has the same rule in torch.
//
// r = b - D x is computed as it stands, since its expansion through G cancels. b and r may be
// longer than a scratch row, so they lie in the history.
#pragma once

#include "stack/iterations.h"
#include "stack/layer.h"

namespace alista {
namespace {

template <class T>
struct Needs<Repeat<T>> {
  static constexpr int kRows = kLayerRows + 4;
  static int64_t history(const Stack<T>& p) { return 2 * Rows<T>::stride(p.measurements); }
};

template <class Team, class T>
ALISTA_DEVICE void process(const Repeat<T>& job, Team& team, int64_t signal, const T* correlation,
                           Rows<T> scratch, T* history) {
  using V = typename Team::Lanes;
  const Stack<T>& p = job.stack;
  Layer<Team> layer(p, team, scratch);
  T *x = scratch.take(), *previous = scratch.take(), *u = scratch.take(), *z = scratch.take();
  layer.begin(signal, correlation, x, previous);

  const int measurements = p.measurements;
  T *b = history, *r = history + Rows<T>::stride(measurements);
  V peak = splat<V>(smallest_normal<T>());
  team.each(measurements, [&](int i) {
    team.put(b + i, team.read(p.signals + signal * measurements, i, measurements));
    peak = greater(peak, magnitude(team.get(b + i)));
  });
  const T inverse = 1 / team.max(peak);  // Squares of the raw values could overflow or vanish.
  const auto norm = [&](int width, auto&& entry) {
    V squares{};
    team.each(width, [&](int i) {
      const V v = entry(i) * inverse;
      squares += v * v;
    });
    return root(team.sum(squares));
  };
  const T size = norm(measurements, [&](int i) { return team.get(b + i); });

  T kept = 0;  // the residual of the code that has been delivered
  for (int k = 0;; ++k) {
    T* next = previous;
    layer.advance({p, lesser<int64_t>(k, p.layers - 1)}, {x, previous, u, z, next}, k % 2);
    previous = x;
    x = next;
    const int repeats = k + 1 - p.layers;
    if (repeats < 0) continue;

    const int active =
        team.find(layer.atoms, layer.indices, [&](int i) { return team.get(x + i) != 0; });
    team.subtract_rows(r, b, {job.atoms, measurements, measurements}, x,
                       {layer.indices, active, false});
    const T misfit = norm(measurements, [&](int i) { return team.get(r + i); });
    const T moved =
        norm(layer.atoms, [&](int i) { return team.get(x + i) - team.get(previous + i); });
    const bool stopped = misfit <= T(job.exact) * size || moved <= T(job.still) * misfit;
    const bool converged = stopped && active <= job.most_active && misfit <= T(job.misfit) * size;
    const bool is_last = stopped || !(misfit < infinity<T>()) || repeats == job.most_repeats;
    // Repeating can also lead astray, so a code that has not converged must beat the first.
    if (repeats == 0 || (is_last && (converged || misfit < kept))) {
      layer.deliver(job.codes, signal, x);
      kept = misfit;
    }
    if (!is_last) continue;
    if (team.leads()) {
      job.residuals[signal] = kept == 0 ? 0 : kept / size;
      job.repeats[signal] = repeats;
      job.converged[signal] = converged;
    }
    return;
  }
}

}  // namespace
}  // namespace alista
