// Vectors at the width of the instruction set being compiled, and the few operations on them that
// the compiler's vector extensions lack.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "lanes.h"

namespace alista {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
};
template <class T, int kCount = kLanes<T>>
using Vector = typename VectorOf<T, kCount>::type;

template <class V>
using Lane = std::remove_reference_t<decltype(V{}[0])>;

// Loads and stores need no alignment.
template <class T>
ALISTA_INLINE Vector<T> load(const T* from) {
  Vector<T> v;
  memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
ALISTA_INLINE void store(T* to, Vector<T> v) {
  typedef Vector<T> Unaligned __attribute__((aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// Touches only the first `count` values, from 1 to a whole vector. The other lanes are zero.
template <class T>
ALISTA_INLINE Vector<T> load_first(const T* from, int count) {
  // AddressSanitizer does not see masked loads, so it is given the portable form.
#if defined(__AVX512F__) && !defined(__SANITIZE_ADDRESS__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1u << count) - 1, from);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
  const auto mask = __m256i(Vector<int>{0, 1, 2, 3, 4, 5, 6, 7} < count * int(sizeof(T) / 4));
  return Vector<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask));
#else
  if (count == kLanes<T>) return load(from);
  Vector<T> v{};
  for (int lane = 0; lane < kLanes<T>; ++lane) v[lane] = lane < count ? from[lane] : 0;
  return v;
#endif
}

template <class T>
ALISTA_INLINE void store_first(T* to, Vector<T> v, int count) {
  if (count == kLanes<T>) return store(to, v);
  for (int lane = 0; lane < count; ++lane) to[lane] = v[lane];
}

// a b + c. Spelled out, so that every copy of a loop rounds alike.
template <class V>
ALISTA_INLINE V multiply_add(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 4) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof(Lane<V>) == 8) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (sizeof(Lane<V>) == 4) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(Lane<V>) == 8) return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

// c - a b.
template <class V>
ALISTA_INLINE V multiply_subtract(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 4) return _mm512_fnmadd_ps(a, b, c);
  if constexpr (sizeof(Lane<V>) == 8) return _mm512_fnmadd_pd(a, b, c);
#else
  return multiply_add(-a, b, c);
#endif
}

template <class V>
ALISTA_INLINE V root(V v) {
  for (int lane = 0; lane < kLanes<Lane<V>>; ++lane) v[lane] = root(v[lane]);
  return v;
}

// For each byte, the positions of its set bits.
struct BitPositions {
  alignas(64) int of[256][8] = {};
  constexpr BitPositions() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, count = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) of[byte][count++] = bit;
      }
    }
  }
};
[[maybe_unused]] constexpr BitPositions kBitPositions;

// Bit i says whether lane i of a comparison is true.
template <class Mask>
ALISTA_INLINE unsigned to_bits(Mask mask) {
  [[maybe_unused]] constexpr bool kNarrow = sizeof(Lane<Mask>) == 4;
#if defined(__AVX512F__)
  return kNarrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return kNarrow ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  return kNarrow ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes<Lane<Mask>>; ++lane) bits |= (mask[lane] & 1) << lane;
  return bits;
#endif
}

// Combines the lanes by halves.
template <class V, class Combine>
ALISTA_INLINE auto fold(V v, Combine combine) {
  using T = Lane<V>;
  constexpr int kHalf = sizeof(V) / sizeof(T) / 2;
  if constexpr (kHalf == 1) {
    return combine(v[0], v[1]);
  } else {
    Vector<T, kHalf> halves[2];
    memcpy(halves, &v, sizeof v);
    return fold(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
ALISTA_INLINE auto sum_lanes(V v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}

template <class V>
ALISTA_INLINE auto max_lanes(V v) {
  return fold(v, [](auto a, auto b) { return greater(a, b); });
}

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls body(Constant<value>), for a value from 1 to kMost, so that it can size a register tile.
template <int kMost, class Body>
ALISTA_INLINE void with_constant(int value, Body&& body) {
  if constexpr (kMost > 1) {
    if (value < kMost) return with_constant<kMost - 1>(value, body);
  }
  body(Constant<kMost>{});
}

}  // namespace
}  // namespace alista
