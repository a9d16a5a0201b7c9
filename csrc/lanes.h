// Arithmetic that reads the same on a number, a CPU's SIMD vector and a CUDA thread's Pack.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "target.h"

namespace alista {
namespace {

// The signed integer, or vector of them, that has the width of V.
template <class V>
using Bits =
    std::conditional_t<std::is_floating_point_v<V>,
                       std::conditional_t<sizeof(V) == 4, int32_t, int64_t>, decltype(V{} < V{})>;

template <class To, class From>
ALISTA_INLINE To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// `?:`, which a CUDA thread's Pack cannot overload.
template <class Test, class V>
ALISTA_INLINE V where(Test test, V yes, V no) {
  return test ? yes : no;
}

// Subtracting zero changes no value, not even -0, so the compiler leaves only the broadcast.
template <class V, class T>
ALISTA_INLINE V splat(T value) {
  return value - V{};
}

template <class V>
ALISTA_INLINE V magnitude(V v) {
  return reinterpret<V>(reinterpret<Bits<V>>(v) & ~reinterpret<Bits<V>>(-V{}));
}

// Gives `size`, which is not negative, the sign of `sign`.
template <class V>
ALISTA_INLINE V with_sign(V size, V sign) {
  const auto sign_bit = reinterpret<Bits<V>>(sign) & reinterpret<Bits<V>>(-V{});
  return reinterpret<V>(reinterpret<Bits<V>>(size) | sign_bit);
}

ALISTA_INLINE float root(float v) { return sqrtf(v); }
ALISTA_INLINE double root(double v) { return sqrt(v); }
ALISTA_INLINE float exponential(float v) { return expf(v); }
ALISTA_INLINE double exponential(double v) { return exp(v); }

ALISTA_INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
ALISTA_INLINE double multiply_add(double a, double b, double c) { return fma(a, b, c); }

template <class T>
ALISTA_INLINE T smallest_normal() {
  return sizeof(T) == 4 ? FLT_MIN : DBL_MIN;
}
template <class T>
ALISTA_INLINE T infinity() {
  return T(INFINITY);
}
template <class T>
ALISTA_INLINE T not_a_number() {
  return T(NAN);
}

}  // namespace
}  // namespace alista
