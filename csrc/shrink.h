// The threshold rules of every kernel, and their derivatives.
//
// A magnitude m becomes
//
//     0                          if m <= theta,
//     m                          if m > cutoff,
//     min(m, slope (m - theta))  otherwise.
//
// A slope of 1 is the soft threshold and a greater one the firm threshold. A finite cutoff is
// support selection. V is a number or a SIMD vector. A NaN stays a NaN.
#pragma once

#include "lanes.h"

namespace alista {
namespace {

// A gradient, carried back to each input of the rule.
template <class V>
struct ShrinkGradient {
  V input, theta, slope;
};

template <class V>
struct Shrink {
  V theta, slope, cutoff;

  ALISTA_INLINE V of_magnitude(V m) const { return where(m <= theta, V{}, survivor(m)); }

  ALISTA_INLINE V of_signed(V z) const {
    const V m = magnitude(z);
    return where(m <= theta, V{}, with_sign(survivor(m), z));
  }

  ALISTA_INLINE ShrinkGradient<V> magnitude_gradient(V m, V gradient) const {
    const V alive = where(m <= theta, V{}, gradient);
    const V on_ramp = where(spared(m), V{}, alive);
    return {where(spared(m), alive, slope * alive), -slope * on_ramp, (m - theta) * on_ramp};
  }

  ALISTA_INLINE ShrinkGradient<V> signed_gradient(V z, V gradient) const {
    const auto d = magnitude_gradient(magnitude(z), where(z < 0, -gradient, gradient));
    return {where(z < 0, -d.input, d.input), d.theta, d.slope};
  }

 private:
  ALISTA_INLINE V ramp(V m) const { return slope * (m - theta); }
  // A tie counts as the ramp, so a soft threshold of zero still has a gradient.
  ALISTA_INLINE auto spared(V m) const { return (m > cutoff) | (ramp(m) > m); }
  ALISTA_INLINE V survivor(V m) const { return where(m > cutoff, m, lesser(m, ramp(m))); }
};

// Support selection's cutoff: a value that exactly the magnitudes strictly above the
// (keep + 1)-th largest exceed. It bisects bit patterns, which order like the magnitudes do.
// Requires count_above(low) > keep >= count_above(high), with 0 <= low.
template <class T, class Count>
ALISTA_DEVICE T selection_cutoff(T low, T high, int keep, Count count_above) {
  auto below = reinterpret<Bits<T>>(magnitude(low));
  auto above = reinterpret<Bits<T>>(high);
  while (above - below > 1) {
    const auto middle = below + (above - below) / 2;
    const int count = count_above(reinterpret<T>(middle));
    if (count == keep) return reinterpret<T>(middle);
    below = count > keep ? middle : below;
    above = count > keep ? above : middle;
  }
  return reinterpret<T>(above);
}

}  // namespace
}  // namespace alista
