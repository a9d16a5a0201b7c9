// A thread's 16 bytes of a row, with the arithmetic that stack/ expects of a SIMD vector.
//
// That is the widest load that a thread can make, and its values' operations do not wait for each
// other, as the turns of a loop over shared memory would.
#pragma once

#include "lanes.h"

namespace alista {
namespace {

// The outcome of comparing two packs.
template <int kSize>
struct Mask {
  bool at[kSize];

  ALISTA_INLINE friend Mask operator|(Mask a, Mask b) {
    ALISTA_UNROLL for (int v = 0; v < kSize; ++v) a.at[v] |= b.at[v];
    return a;
  }
  ALISTA_INLINE friend Mask operator~(Mask a) {
    ALISTA_UNROLL for (int v = 0; v < kSize; ++v) a.at[v] = !a.at[v];
    return a;
  }
};

// Defines a function of packs from an expression in their v-th values.
#define ALISTA_FOR_EACH_VALUE(Result, signature, expression)                 \
  ALISTA_INLINE friend Result signature {                                    \
    Result result;                                                           \
    ALISTA_UNROLL for (int v = 0; v < kSize; ++v) result.at[v] = expression; \
    return result;                                                           \
  }
#define ALISTA_OPERATOR(Result, op) \
  ALISTA_FOR_EACH_VALUE(Result, operator op(Pack a, Pack b), a.at[v] op b.at[v])

template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  using Flags = Mask<kSize>;
  T at[kSize];

  Pack() = default;
  ALISTA_INLINE Pack(T value) { ALISTA_UNROLL for (int v = 0; v < kSize; ++v) at[v] = value; }

  ALISTA_OPERATOR(Pack, +)
  ALISTA_OPERATOR(Pack, -)
  ALISTA_OPERATOR(Pack, *)
  ALISTA_OPERATOR(Pack, /)
  ALISTA_OPERATOR(Flags, ==)
  ALISTA_OPERATOR(Flags, !=)
  ALISTA_OPERATOR(Flags, <)
  ALISTA_OPERATOR(Flags, <=)
  ALISTA_OPERATOR(Flags, >)
  ALISTA_OPERATOR(Flags, >=)
  ALISTA_FOR_EACH_VALUE(Pack, operator-(Pack a), -a.at[v])
  ALISTA_FOR_EACH_VALUE(Pack, where(Flags test, Pack a, Pack b), test.at[v] ? a.at[v] : b.at[v])
  ALISTA_FOR_EACH_VALUE(Pack, lesser(Pack a, Pack b), lesser(a.at[v], b.at[v]))
  ALISTA_FOR_EACH_VALUE(Pack, greater(Pack a, Pack b), greater(a.at[v], b.at[v]))
  ALISTA_FOR_EACH_VALUE(Pack, magnitude(Pack a), magnitude(a.at[v]))
  ALISTA_FOR_EACH_VALUE(Pack, with_sign(Pack a, Pack b), with_sign(a.at[v], b.at[v]))
  ALISTA_FOR_EACH_VALUE(Pack, root(Pack a), root(a.at[v]))
  ALISTA_FOR_EACH_VALUE(Pack, multiply_add(Pack a, Pack b, Pack c),
                        multiply_add(a.at[v], b.at[v], c.at[v]))
  ALISTA_INLINE Pack& operator+=(Pack other) { return *this = *this + other; }
};

#undef ALISTA_OPERATOR
#undef ALISTA_FOR_EACH_VALUE

template <class T, class Combine>
ALISTA_DEVICE T reduce_pack(Pack<T> pack, Combine combine) {
  T total = pack.at[0];
  ALISTA_UNROLL for (int v = 1; v < Pack<T>::kSize; ++v) total = combine(total, pack.at[v]);
  return total;
}

template <class T>
ALISTA_DEVICE bool is_aligned(const T* address) {
  return reinterpret_cast<uintptr_t>(address) % sizeof(Pack<T>) == 0;
}

template <class T>
ALISTA_DEVICE Pack<T> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T>*>(from);
}

// Loads a pack from any address, with zeros past the row's end.
template <class T>
ALISTA_DEVICE Pack<T> load_part(const T* row, int column, int width) {
  Pack<T> pack;
  ALISTA_UNROLL for (int v = 0; v < Pack<T>::kSize; ++v) {
    pack.at[v] = column + v < width ? row[column + v] : 0;
  }
  return pack;
}

}  // namespace
}  // namespace alista
