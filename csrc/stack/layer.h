// One layer of params.h on one signal, written once for the CPU and for CUDA.
//
// A Team is whoever works on the signal together: one core's SIMD lanes (cpu/team.h) or a block's
// threads (cuda/team.cuh). Its `each` always gives an entry to the same member, so passes over
// entries need no barrier between them, and its other operations bring their own.
//
// All rows live in scratch memory: the L1 cache on a CPU, shared memory on a GPU.
#pragma once

#include "shrink.h"
#include "stack/schedule.h"
#include "stack/views.h"

namespace alista {
namespace {

// Hands out rows of scratch memory. Each holds `width` values and a spare 64 bytes.
template <class T>
class Rows {
 public:
  ALISTA_INLINE Rows(T* memory, int64_t width) : next_(memory), stride_(stride(width)) {}
  ALISTA_INLINE static int64_t stride(int64_t width) { return round_up(width, kLine) + kLine; }
  ALISTA_INLINE T* take(int64_t count = 1) {
    T* rows = next_;
    next_ += count * stride_;
    return rows;
  }

 private:
  static constexpr int kLine = 64 / sizeof(T);
  T* next_;
  int stride_;
};

// Each job says how many scratch rows (kRows) and values of slower memory (history) it needs.
template <class Job>
struct Needs;

// What a layer's threshold took from the signal.
template <class T>
struct Levels {
  T rms, cutoff;
};

// The rows that one layer reads and writes. `next` may be `previous`.
template <class T>
struct LayerRows {
  const T *x, *previous;
  T *u, *z, *next;
};

// The scratch rows that a Layer takes.
constexpr int kLayerRows = 4;

template <class Team>
struct Layer {
  using T = typename Team::Scalar;
  using V = typename Team::Lanes;

  const Stack<T>& p;
  Team& team;
  const int atoms, group;
  T *const c, *const norms;
  const List<T> list;
  const T* b;
  T unit;                   // the signal's largest value: squares are taken in this unit
  T given_weight, rescale;  // the two factors of the signal's thresholds
  bool rescaled;

  ALISTA_DEVICE Layer(const Stack<T>& p, Team& team, Rows<T>& scratch)
      : p(p),
        team(team),
        atoms(p.atoms),
        group(p.group),
        c(scratch.take()),
        norms(scratch.take()),
        list{scratch.take(), reinterpret_cast<int*>(scratch.take())} {}

  // Copies a signal's row of a (B, M) array into scratch. Null stands for zeros.
  ALISTA_DEVICE void fetch(T* row, const T* array, int64_t signal) const {
    team.each(atoms, [&](int i) {
      team.put(row + i, array ? team.read(array + signal * atoms, i, atoms) : V{});
    });
  }

  ALISTA_DEVICE void deliver(T* array, int64_t signal, const T* row) const {
    if (!array) return;
    team.each(atoms,
              [&](int i) { team.write(array + signal * atoms, i, atoms, team.get(row + i)); });
  }

  // Takes up a signal whose c is at `correlation`, and fills x and previous with its start.
  ALISTA_DEVICE void begin(int64_t signal, const T* correlation, T* x, T* previous) {
    b = p.signals + signal * p.measurements;
    fetch(c, correlation, 0);
    fetch(x, p.start, signal);
    fetch(previous, p.start_previous, signal);
    V peak = splat<V>(smallest_normal<T>());
    team.each(atoms, [&](int i) {
      const V size = magnitude(team.get(c + i)) + magnitude(team.get(x + i));
      peak = greater(peak, where(size == size, size, splat<V>(infinity<T>())));
    });
    unit = team.max(peak);
    given_weight = p.signal_weight ? p.signal_weight[signal] : 1;
    if (unit == infinity<T>() || !(given_weight >= 0)) {
      team.each(atoms, [&](int i) { team.put(c + i, splat<V>(not_a_number<T>())); });
    }
    const T level = p.fitted_range ? rms(c) : 0;
    rescaled = p.fitted_range && (level < p.fitted_range[0] || level > p.fitted_range[2]);
    rescale = rescaled ? level / p.fitted_range[1] : 1;
  }

  ALISTA_DEVICE Levels<T> advance(const LayerSettings<T>& s, const LayerRows<T>& rows,
                                  bool reversed) {
    Levels<T> levels{propose(s, rows, reversed), infinity<T>()};
    if (group > 1) measure_groups(rows.z);
    const T theta = threshold(s, levels);
    if (s.support > 0) {
      // An entry under its own atom's threshold can still outrank one over another's.
      const T floor = s.atom_weight ? 0 : theta;
      levels.cutoff = select(group > 1 ? norms : rows.z, floor, s.support * group);
    }
    const Shrink<V> shared = rule(s, levels);
    const T* const z = rows.z;
    T* const next = rows.next;
    if (group > 1) {
      team.each(atoms, [&](int i) {
        const V norm = team.get(norms + i), kept = for_atoms(shared, s, i).of_magnitude(norm);
        team.put(next + i, where(kept == 0, V{}, team.get(z + i) * (kept / norm)));
      });
    } else if (s.atom_weight) {
      team.each(atoms, [&](int i) {
        team.put(next + i, for_atoms(shared, s, i).of_signed(team.get(z + i)));
      });
    } else {
      team.each(atoms, [&](int i) { team.put(next + i, shared.of_signed(team.get(z + i))); });
    }
    return levels;
  }

  // Fills u and z, and returns rms(u) if the thresholds follow it and 1 if not.
  // Layers read G's rows in alternate directions, to find the last ones in L1.
  ALISTA_DEVICE T propose(const LayerSettings<T>& s, const LayerRows<T>& rows, bool reversed) {
    const T gamma = s.gamma, beta = s.beta;
    const auto extrapolated = [&](int i) {
      const V x = team.get(rows.x + i);
      return multiply_add(splat<V>(beta), x - team.get(rows.previous + i), x);
    };
    if (p.gram || p.by_atom) {
      const T* point = rows.x;
      if (p.flags & kLookahead) {
        team.each(atoms, [&](int i) { team.put(rows.z + i, extrapolated(i)); });
        point = rows.z;
      }
      p.gram ? correlate(rows.u, point, reversed) : correlate_by_factors(rows.u, point, reversed);
    } else {
      team.each(atoms, [&](int i) { team.put(rows.u + i, team.get(c + i)); });
    }
    const V floor = splat<V>(p.flags & kNonnegative ? T(0) : -infinity<T>());
    const auto update = [&](int i) {
      const V u = team.get(rows.u + i);
      team.put(rows.z + i, greater(floor, multiply_add(splat<V>(gamma), u, extrapolated(i))));
      return u;
    };
    if (p.flags & kAdaptive) return rms_of(update);
    team.each(atoms, update);
    return 1;
  }

  // u = c - x G
  ALISTA_DEVICE void correlate(T* u, const T* x, bool reversed) const {
    team.subtract_rows(u, c, x, atoms, gram(), list, reversed);
  }

  // u = (b - x D^T) W. The residual takes the row of the norms, which is free until z is known.
  ALISTA_DEVICE void correlate_by_factors(T* u, const T* x, bool reversed) const {
    const int length = p.measurements;
    T* const r = norms;
    team.each(length, [&](int i) { team.put(r + i, team.read(b, i, length)); });
    team.subtract_rows(r, r, x, atoms, by_atom(), list, reversed);
    team.each(length, [&](int i) { team.put(r + i, -team.get(r + i)); });
    // Zeros, but for the NaN with which `begin` marks a signal that cannot be used.
    team.each(atoms, [&](int i) { team.put(u + i, team.get(c + i) - team.get(c + i)); });
    team.subtract_rows(u, u, r, length, weights(), list, reversed);
  }

  ALISTA_DEVICE Matrix<T> gram() const { return {p.gram, p.gram_stride, atoms}; }
  ALISTA_DEVICE Matrix<T> weights() const { return {p.weights, p.weight_stride, atoms}; }
  ALISTA_DEVICE Matrix<T> by_atom() const {
    return {p.by_atom, p.measurements, int(p.measurements)};
  }

  // How many numbers a row holds.
  ALISTA_DEVICE T numbers() const { return p.flags & kComplex ? atoms / 2 : atoms; }

  ALISTA_DEVICE T rms(const T* row) const {
    return rms_of([&](int i) { return team.get(row + i); });
  }

  template <class Value>
  ALISTA_DEVICE T rms_of(Value&& value) const {
    const T inverse = 1 / unit, share = 1 / numbers();  // Neither has to wait for the sum.
    V squares{};
    team.each(atoms, [&](int i) {
      const V v = value(i) * inverse;
      squares = multiply_add(v, v, squares);
    });
    return unit * root(team.sum(squares) * share);
  }

  // Gives each entry its group's norm.
  ALISTA_DEVICE void measure_groups(const T* z) const {
    const T scale = unit, inverse = 1 / unit;
    team.group_sums(norms, atoms, group,
                    [=](int i) { return (z[i] * inverse) * (z[i] * inverse); });
    team.each(atoms, [&](int i) { team.put(norms + i, scale * root(team.get(norms + i))); });
  }

  ALISTA_DEVICE T threshold(const LayerSettings<T>& s, Levels<T> levels) const {
    return s.theta * levels.rms * (given_weight * rescale);
  }

  ALISTA_DEVICE Shrink<V> rule(const LayerSettings<T>& s, Levels<T> levels) const {
    return {splat<V>(threshold(s, levels)), splat<V>(s.slope), splat<V>(levels.cutoff)};
  }

  ALISTA_DEVICE Shrink<V> for_atoms(Shrink<V> shrink, const LayerSettings<T>& s, int i) const {
    if (s.atom_weight) {
      const V weight = team.read(s.atom_weight, i, atoms);
      shrink.theta = where(weight < 0, splat<V>(not_a_number<T>()), shrink.theta * weight);
    }
    return shrink;
  }

  // Only magnitudes above `floor` can survive, so the search is among those few.
  ALISTA_DEVICE T select(const T* row, T floor, int keep) const {
    const int count = team.gather_above(row, atoms, floor, list);
    if (count <= keep) return 0;
    const T* const sizes = list.values;
    if constexpr (Team::kMostRanked >
                  0) {  // Many threads compare all pairs faster than they search.
      if (count <= Team::kMostRanked) return team.value_of_rank(sizes, count, keep);
    }
    V peak{};
    team.each(count, [&](int j) { peak = greater(peak, team.get(sizes + j)); });
    return selection_cutoff(floor, team.max(peak), keep,
                            [&](T level) { return team.count_above(sizes, count, level); });
  }
};

}  // namespace
}  // namespace alista
