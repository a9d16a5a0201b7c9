// The lasso for one signal, by FISTA. With u = c - x G, a step is
//
//     y = x + beta (x - x_previous),    x_next = shrink(y + gamma u(y), gamma max(penalty, level))
//
// u is linear in x, so u(y) is the same blend of the last two u. A step then reads only the rows of
// G in x_next's support, and the curvature along the step and the duality gap cost no product.
// All rows live in scratch memory. alista_fast/_ops/lasso_specification.py is the same in torch.
#pragma once

#include "stack/iterations.h"
#include "stack/layer.h"

namespace alista {
namespace {

// The level stays at this share of the largest |u| so far, which keeps early codes sparse.
constexpr double kContinuation = 0.6;
// The step size follows the curvature on the support, which is far below G's largest.
constexpr double kGrowth = 1.03, kRetreat = 0.6;
// u is wrong by at most about this many roundings of its terms.
constexpr int kRoundings = 4;
// A step within this share of that noise is the last. Float stops late, since going on in double
// costs more. Double stops early, since nothing else ends a problem with unpenalised atoms.
constexpr double kSettledFloat = 0.125, kSettledDouble = 4;
// The gap takes four reductions, so it is not measured after every step.
constexpr int kGapInterval = 4;

template <class T>
struct Needs<Lasso<T>> {
  static constexpr int kRows = kLayerRows + 7;
  static int64_t history(const Stack<T>&) { return 0; }
};

template <class Team>
class LassoSolver {
 public:
  using T = typename Team::Scalar;
  using V = typename Team::Lanes;

  ALISTA_DEVICE LassoSolver(const Lasso<T>& job, Team& team, Rows<T>& scratch)
      : job_(job),
        p_(job.stack),
        team_(team),
        layer_(job.stack, team, scratch),
        penalty_(scratch.take()),
        now_{scratch.take(), scratch.take()},
        last_{scratch.take(), scratch.take()},
        next_{scratch.take(), scratch.take()} {}

  ALISTA_DEVICE void solve(int64_t signal, const T* correlation) {
    LassoOutcome outcome = begin(signal, correlation) ? kOutOfSteps : kUnusable;
    T gap = not_a_number<T>();
    int steps = 0;
    for (; outcome != kUnusable; ++steps) {
      const bool is_last = outcome == kAtRounding || steps == p_.layers;
      if (is_last || steps % kGapInterval == 0) {
        gap = relative_gap();
        if (gap <= T(job_.tolerance)) outcome = kWithinTolerance;
        if (is_last || outcome == kWithinTolerance) break;
      }
      if (step(steps % 2)) outcome = kAtRounding;
    }
    if (outcome == kUnusable) each([&](int i) { team_.put(now_.x + i, splat<V>(gap)); });
    layer_.deliver(job_.codes, signal, now_.x);
    if (team_.leads()) {
      job_.gaps[signal] = gap;
      job_.steps[signal] = steps;
      job_.outcomes[signal] = outcome;
    }
  }

 private:
  struct Point {
    T *x, *u;
  };

  // Returns whether the signal is finite and its penalties are not negative.
  ALISTA_DEVICE bool begin(int64_t signal, const T* correlation) {
    layer_.begin(signal, correlation, now_.x, last_.x);
    layer_.fetch(penalty_, job_.penalty, signal);
    layer_.correlate(now_.u, now_.x, false);
    V squares{};
    each([&](int i) {
      const V c = at(layer_.c, i);
      squares += where(at(penalty_, i) >= 0, c * c, splat<V>(not_a_number<T>()));
      team_.put(last_.u + i, at(now_.u, i));
    });
    c_squared_ = team_.sum(squares);
    squares = V{};
    team_.each(p_.measurements, [&](int i) {
      const V b = team_.read(layer_.b, i, p_.measurements);
      squares += b * b;
    });
    b_squared_ = team_.sum(squares);
    gamma_ = p_.gamma[0], age_ = 0, level_ = infinity<T>();
    return c_squared_ < infinity<T>();
  }

  // Tries a step. Returns whether it was too short to tell from rounding.
  ALISTA_DEVICE bool step(bool reversed) {
    if (level_ > 0) lower_level();
    const T beta = age_ / (age_ + 1), gamma = gamma_;
    const auto ahead = [&](const T* now, const T* last, int i) {
      return at(now, i) + beta * (at(now, i) - at(last, i));
    };
    each([&](int i) {
      team_.put(next_.x + i, ahead(now_.x, last_.x, i) + gamma * ahead(now_.u, last_.u, i));
    });
    shrink(next_.x);
    layer_.correlate(next_.u, next_.x, reversed);

    V moves{}, bends{}, gains{}, sizes{};
    each([&](int i) {
      const V x = at(next_.x, i), move = x - ahead(now_.x, last_.x, i);
      moves += move * move;
      bends += move * (ahead(now_.u, last_.u, i) - at(next_.u, i));
      gains += move * (x - at(now_.x, i));
      sizes += x * x;
    });
    const T squared = team_.sum(moves), distance = root(squared), bend = team_.sum(bends);
    const T epsilon = sizeof(T) == 4 ? FLT_EPSILON : DBL_EPSILON;
    const T noise = kRoundings * epsilon * root(c_squared_ + team_.sum(sizes));
    if (gamma * bend > squared + gamma * distance * noise) {
      gamma_ = lesser(T(kRetreat) * gamma, squared / bend);
      return false;
    }
    if (T(kGrowth) * gamma * bend < squared) gamma_ *= T(kGrowth);
    age_ = team_.sum(gains) < 0 ? 0 : age_ + 1;  // Momentum that points uphill starts afresh.
    const Point spare = last_;
    last_ = now_, now_ = next_, next_ = spare;
    const T least = T(sizeof(T) == 4 ? kSettledFloat : kSettledDouble) * noise;
    return distance <= gamma * least && level_ <= least;
  }

  ALISTA_DEVICE void lower_level() {
    const T* pull = pulls();
    V peak{};
    each([&](int i) {
      peak = greater(peak, where(at(penalty_, i) < level_, magnitude(at(pull, i)), V{}));
    });
    level_ = lesser(level_, T(kContinuation) * team_.max(peak));
  }

  ALISTA_DEVICE void shrink(T* z) {
    if (p_.flags & kNonnegative) clip(z, z);
    const T* sizes = measured(z);
    const T gamma = gamma_, level = level_;
    each([&](int i) {
      const V theta = gamma * greater(at(penalty_, i), splat<V>(level));
      const Shrink<V> soft{theta, splat<V>(T(1)), splat<V>(infinity<T>())};
      if (sizes == z) return team_.put(z + i, soft.of_signed(at(z, i)));
      const V kept = soft.of_magnitude(at(sizes, i));
      team_.put(z + i, where(kept == 0, V{}, at(z, i) * (kept / at(sizes, i))));
    });
  }

  // The dual point is r = b - D x, scaled down until no group's pull exceeds its penalty.
  ALISTA_DEVICE T relative_gap() {
    const T* pull = pulls();
    V excess{};
    each([&](int i) {
      const V size = magnitude(at(pull, i)), penalty = at(penalty_, i);
      excess = greater(excess, where(size > penalty, (size - penalty) / size, V{}));
    });
    const T shortfall = team_.max(excess);
    const T* sizes = measured(now_.x);
    V costs{}, with_u{}, with_c{};
    each([&](int i) {
      costs += at(penalty_, i) * magnitude(at(sizes, i));
      with_u += at(now_.x, i) * at(now_.u, i);
      with_c += at(now_.x, i) * at(layer_.c, i);
    });
    const T cost = team_.sum(costs) / layer_.group, x_u = team_.sum(with_u);
    // This |r|^2 cancels, but it is only wrong by a rounding of |b|^2, and only sets the scale.
    const T misfit = greater(b_squared_ - team_.sum(with_c) - x_u, T(0)) / 2;
    const T gap = shortfall * shortfall * misfit + cost - (1 - shortfall) * x_u;
    return misfit + cost == 0 ? shortfall : magnitude(gap) / (misfit + cost);
  }

  // A row whose magnitudes say how hard u pulls each group away from zero.
  ALISTA_DEVICE const T* pulls() {
    const bool one_sided = p_.flags & kNonnegative;
    if (one_sided) clip(next_.u, now_.u);
    return measured(one_sided ? next_.u : now_.u);
  }

  // A row whose magnitudes are the norms of this one's groups.
  ALISTA_DEVICE const T* measured(const T* row) {
    if (layer_.group == 1) return row;
    layer_.measure_groups(row);
    return layer_.norms;
  }

  ALISTA_DEVICE void clip(T* to, const T* from) {
    each([&](int i) { team_.put(to + i, greater(V{}, at(from, i))); });
  }

  template <class Body>
  ALISTA_DEVICE void each(Body&& body) const {
    team_.each(layer_.atoms, body);
  }
  ALISTA_DEVICE static V at(const T* row, int i) { return Team::get(row + i); }

  const Lasso<T>& job_;
  const Stack<T>& p_;
  Team& team_;
  Layer<Team> layer_;
  T* const penalty_;
  Point now_, last_, next_;
  T b_squared_, c_squared_, gamma_, age_, level_;
};

template <class Team, class T>
ALISTA_DEVICE void process(const Lasso<T>& job, Schedule<T>, Team& team, int64_t signal,
                           const T* correlation, Rows<T> scratch, T* /*history*/) {
  LassoSolver<Team>(job, team, scratch).solve(signal, correlation);
}

}  // namespace
}  // namespace alista
