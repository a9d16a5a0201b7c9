// The gradients of one signal. It runs the layers again, keeping x, u and z of each in `history`,
// and then walks back through them:
//
//     dz = shrink'(z) dx_next             zero off the support of x_next
//     du = gamma dz + d_rms u / (M rms)
//     dx = (1 + beta) dz - G du           needed only on the support of x
//     dx_previous = -beta dz
#pragma once

#include "stack/layer.h"

namespace alista {
namespace {

template <class T>
class History {
 public:
  ALISTA_INLINE History(T* memory, const Stack<T>& p)
      : memory_(memory), stride_(Rows<T>::stride(p.atoms)), layers_(p.layers) {}

  ALISTA_INLINE static int64_t size(const Stack<T>& p) {
    return (3 * p.layers + 2) * Rows<T>::stride(p.atoms) + Rows<T>::stride(2 * p.layers);
  }
  // The input of layer k, from -1 (the start's previous) to K (the output).
  ALISTA_INLINE T* x(int64_t k) const { return memory_ + (k + 1) * stride_; }
  ALISTA_INLINE LayerRows<T> rows(int64_t k) const {
    return {x(k), x(k - 1), x(layers_ + 1 + k), x(2 * layers_ + 1 + k), x(k + 1)};
  }
  ALISTA_INLINE Levels<T>& levels(int64_t k) const {
    return reinterpret_cast<Levels<T>*>(x(3 * layers_ + 1))[k];
  }

 private:
  T* memory_;
  int64_t stride_, layers_;
};

template <class T>
struct Needs<StackBackward<T>> {
  static constexpr int kRows = kLayerRows + 5;
  static int64_t history(const Stack<T>& p) { return History<T>::size(p); }
};

template <class Team>
struct LayerGradient {
  using T = typename Team::Scalar;
  using V = typename Team::Lanes;

  const StackBackward<T>& job;
  const Stack<T>& p;
  Layer<Team>& layer;
  Team& team;
  const int64_t signal;
  const int atoms;
  T *const dx, *const d_previous, *const du, *const dc, *const work;
  T d_weight = 0;  // for the product of the signal's two threshold factors

  ALISTA_DEVICE LayerGradient(const StackBackward<T>& job, Layer<Team>& layer, int64_t signal,
                              Rows<T>& scratch)
      : job(job),
        p(job.stack),
        layer(layer),
        team(layer.team),
        signal(signal),
        atoms(layer.atoms),
        dx(scratch.take()),
        d_previous(scratch.take()),
        du(scratch.take()),
        dc(scratch.take()),
        work(scratch.take()) {
    layer.fetch(dx, job.d_codes, signal);
    layer.fetch(d_previous, job.d_previous, signal);
    layer.fetch(dc, nullptr, 0);
  }

  // Turns the gradients of layer k's outputs into those of its inputs.
  ALISTA_DEVICE void retreat(int64_t k, const LayerSettings<T>& s, const LayerRows<T>& rows,
                             Levels<T> levels) {
    const auto d = through_threshold(k, s, rows.z, levels);
    const T weight = layer.given_weight * layer.rescale;
    d_weight += d.theta * s.theta * levels.rms;
    const T d_rms = p.flags & kAdaptive ? d.theta * s.theta * weight : 0;
    const T d_gamma = through_update(s.gamma, rows.u, levels.rms, d_rms);
    through_gram(k, rows);
    const T d_beta = through_momentum(k, s.beta, rows);
    if (team.leads()) {
      const bool logarithmic = p.flags & kLogarithmic;
      T* out = job.d_scalars + signal * 4 * p.layers + k;
      out[0] = d_gamma * (logarithmic ? s.gamma : 1);
      out[p.layers] = d.theta * levels.rms * weight * (logarithmic ? s.theta : 1);
      out[2 * p.layers] = d_beta;
      out[3 * p.layers] = d.slope * (logarithmic ? s.slope - 1 : 1);
    }
  }

  ALISTA_DEVICE void finish() {
    if (layer.rescaled && layer.rescale > 0) {
      const T level = layer.rescale * p.fitted_range[1];
      const T d_level = d_weight * layer.given_weight / p.fitted_range[1] / layer.numbers();
      team.each(atoms, [&](int i) {
        team.put(dc + i, team.get(dc + i) + d_level * (team.get(layer.c + i) / level));
      });
    }
    if (job.d_signal_weight && team.leads()) job.d_signal_weight[signal] = d_weight * layer.rescale;
    layer.deliver(job.d_correlation, signal, dc);
    layer.deliver(job.d_start, signal, dx);
    layer.deliver(job.d_start_previous, signal, d_previous);
  }

 private:
  // Replaces dx with dz. Returns the sums for the signal's threshold and for the slope.
  ALISTA_DEVICE ShrinkGradient<T> through_threshold(int64_t k, const LayerSettings<T>& s,
                                                    const T* z_row, Levels<T> levels) {
    const bool grouped = layer.group > 1, per_layer = p.atom_weight_stride != 0;
    const Shrink<V> shared = layer.rule(s, levels);
    T* d_atom_weight = job.d_atom_weight;
    if (d_atom_weight) d_atom_weight += (per_layer ? signal * p.layers + k : signal) * atoms;
    if (grouped) layer.measure_groups(z_row);
    V d_theta{}, d_slope{};
    team.each(atoms, [&](int i) {
      const Shrink<V> shrink = layer.for_atoms(shared, s, i);
      const V z = team.get(z_row + i), gradient = team.get(dx + i);
      ShrinkGradient<V> d;
      if (grouped) {
        // x_next = gain z. What reaches z through its group's norm is summed below.
        const V norm = team.get(layer.norms + i), divisor = where(norm == 0, V{} + 1, norm);
        const V gain = shrink.of_magnitude(norm) / divisor, along = gradient * (z / divisor);
        d = shrink.magnitude_gradient(norm, along);
        team.put(du + i, d.input - gain * along);
        d.input = gain * gradient;
      } else {
        d = shrink.signed_gradient(z, gradient);
      }
      team.put(dx + i, d.input);
      d_theta += s.atom_weight ? d.theta * team.read(s.atom_weight, i, atoms) : d.theta;
      d_slope += d.slope;
      if (d_atom_weight) {
        const V later = per_layer || k == p.layers - 1 ? V{} : team.read(d_atom_weight, i, atoms);
        team.write(d_atom_weight, i, atoms, later + d.theta * shared.theta);
      }
    });
    if (grouped) {
      team.group_sums(work, atoms, layer.group, [row = du](int i) { return row[i]; });
      team.each(atoms, [&](int i) {
        const V z = team.get(z_row + i), norm = team.get(layer.norms + i);
        const V dz = team.get(dx + i) + where(norm == 0, V{}, team.get(work + i) * (z / norm));
        team.put(dx + i, p.flags & kNonnegative ? where(z == 0, V{}, dz) : dz);
      });
    }
    return {0, team.sum(d_theta), p.slope ? team.sum(d_slope) : 0};
  }

  // Fills du and adds it to dc. Returns gamma's gradient.
  ALISTA_DEVICE T through_update(T gamma, const T* u_row, T rms, T d_rms) {
    const T share = d_rms / layer.numbers(), inverse = 1 / greater(rms, smallest_normal<T>());
    V d_gamma{};
    team.each(atoms, [&](int i) {
      const V u = team.get(u_row + i), dz = team.get(dx + i);
      const V d = gamma * dz + share * (u * inverse);
      d_gamma += dz * u;
      team.put(du + i, d);
      team.put(dc + i, team.get(dc + i) + d);
    });
    return team.sum(d_gamma);
  }

  // Fills `work` with G du wherever an earlier threshold, or the caller, can pass it on.
  ALISTA_DEVICE void through_gram(int64_t k, const LayerRows<T>& rows) {
    if (!p.gram && !p.by_atom) return layer.fetch(work, nullptr, 0);
    const bool lookahead = p.flags & kLookahead;
    const bool whole = (job.d_start || job.d_start_previous) && k <= lookahead;
    const T *first = rows.x, *second = lookahead ? rows.previous : rows.x;
    if (layer.group > 1) {
      team.group_sums(work, atoms, layer.group,
                      [=](int i) { return magnitude(first[i]) + magnitude(second[i]); });
      first = second = work;
    }
    const bool reversed = k % 2 == 0;
    if (!p.gram) {  // G du = D^T (W du)
      const int all = team.find(p.measurements, layer.list, [](int) { return V{} == V{}; });
      team.dot_rows(layer.norms, p.measurements, layer.weights(), du,
                    {layer.list.indices, all, reversed});
    }
    const T floor = whole ? -1 : 0;
    const int count = team.find(atoms, layer.list, [&](int i) {
      return magnitude(team.get(first + i)) + magnitude(team.get(second + i)) != floor;
    });
    team.dot_rows(work, atoms, p.gram ? layer.gram() : layer.by_atom(), p.gram ? du : layer.norms,
                  {layer.list.indices, count, reversed});
  }

  // Replaces dz with the gradient of x, and d_previous likewise. Returns beta's gradient.
  ALISTA_DEVICE T through_momentum(int64_t k, T beta, const LayerRows<T>& rows) {
    const bool lookahead = p.flags & kLookahead;
    const int64_t trace = signal * p.layers + k;
    V d_beta{};
    team.each(atoms, [&](int i) {
      const V x = team.get(rows.x + i), step = x - team.get(rows.previous + i);
      const V dz = team.get(dx + i), direct = dz - team.get(work + i);
      const V dy = lookahead ? direct : dz;
      d_beta += dy * step;
      team.put(dx + i, team.get(d_previous + i) + direct + beta * dy);
      team.put(d_previous + i, -beta * dy);
      if (job.gram_inputs) {
        team.write(job.gram_inputs + trace * atoms, i, atoms, lookahead ? x + beta * step : x);
      }
    });
    layer.deliver(job.d_updates, trace, du);
    return p.beta ? team.sum(d_beta) : 0;
  }
};

template <class Team, class T>
ALISTA_DEVICE void process(const StackBackward<T>& job, Schedule<T> schedule, Team& team,
                           int64_t signal, const T* correlation, Rows<T> scratch, T* memory) {
  const Stack<T>& p = job.stack;
  const History<T> history(memory, p);
  Layer<Team> layer(p, team, scratch);
  layer.begin(signal, correlation, history.x(0), history.x(-1));
  for (int64_t k = 0; k < p.layers; ++k) {
    const Levels<T> levels = layer.advance(schedule[k], history.rows(k), k % 2);
    if (team.leads()) history.levels(k) = levels;
  }
  team.wait();  // Everyone reads the levels that the leader wrote.
  LayerGradient<Team> gradient(job, layer, signal, scratch);
  for (int64_t k = p.layers - 1; k >= 0; --k)
    gradient.retreat(k, schedule[k], history.rows(k), history.levels(k));
  gradient.finish();
}

}  // namespace
}  // namespace alista
