// Code maps as lists of their non-zeros, and the products that visit only those.
#pragma once

#include "conv/geometry.h"
#include "cpu/simd.h"

namespace alista {
namespace {

// The non-zeros of a run of positions, in order. A key is (position << shift) + map, and kEndKey
// follows the last one.
template <class T>
struct Entries {
  int32_t* keys;
  T* values;
};
constexpr int32_t kEndKey = INT32_MAX;

// A patch is the part of a canvas that one position touches. Its rows are cut into pieces, and a
// block of pieces is what the registers hold: all of an 8 x 8 filter, with AVX2 or AVX-512.
template <class T>
class Patches {
 public:
  static constexpr int kPiece = lesser(kLanes<T>, 8), kPieces = 8, kBlock = kPiece * kPieces;

  Patches(const Geometry& geometry, int64_t maps, int shift, const Target& target)
      : geometry_(geometry),
        maps_(maps),
        shift_(shift),
        row_size_(round_up(geometry.filter_width, kPiece)),
        blocks_(ceil_div(geometry.channels * geometry.filter_height * row_size_, kBlock)),
        offsets_(allocate<int64_t>(target, blocks_ * kPieces)) {
    for (int64_t piece = 0; piece < blocks_ * kPieces; ++piece) {
      const int64_t tap =
          piece * kPiece / row_size_ * geometry.filter_width + piece * kPiece % row_size_;
      offsets_[piece] = tap < geometry.taps ? geometry.offset(tap) : kNoPiece;
    }
  }

  // A bank is (block, map, kBlock), with zeros wherever a filter has no tap.
  int64_t bank_size() const { return blocks_ * maps_ * kBlock; }

  // Calls body(index in a bank, index in filters of shape (M, C, h, w)) for every tap.
  template <class Body>
  void for_each_tap(Body&& body) const {
    for (int64_t tap = 0; tap < geometry_.taps; ++tap) {
      const int64_t at = tap / geometry_.filter_width * row_size_ + tap % geometry_.filter_width;
      const int64_t in_bank = at / kBlock * maps_ * kBlock + at % kBlock;
      const int64_t in_filter = geometry_.index_in_filter(tap);
      for (int64_t m = 0; m < maps_; ++m) {
        body(in_bank + m * kBlock, m * geometry_.taps + in_filter);
      }
    }
  }

  void pack(const T* filters, T sign, T* bank) const {
    memset(bank, 0, bank_size() * sizeof(T));
    for_each_tap([&](int64_t to, int64_t from) { bank[to] = sign * filters[from]; });
  }

  // Adds each entry times its filter to the canvas, which starts at the entries' first position.
  void synthesise(Entries<T> entries, const T* bank, T* canvas) const {
    for_each_position(entries, [&](int position, const int64_t* offsets, auto for_each_entry) {
      V sums[kVectors] = {};
      for_each_entry([&](int64_t entry, int64_t filter) {
        const V value = splat<V>(entries.values[entry]);
#pragma GCC unroll 8
        for (int i = 0; i < kVectors; ++i) {
          sums[i] = multiply_add(value, load(bank + filter + i * kLanes<T>), sums[i]);
        }
      });
#pragma GCC unroll 8
      for (int piece = 0; piece < kPieces; ++piece) {
        if (offsets[piece] == kNoPiece) break;
        piece_at(canvas + position + offsets[piece]) += piece_of(sums, piece);
      }
    });
  }

  // Adds each entry times its patch to its filter's place in `d_bank`. With kAnalyse, also adds
  // the inner product of its patch and its filter to `analysed`.
  template <bool kAnalyse>
  void correlate(Entries<T> entries, const T* canvas, T* d_bank, const T* bank = nullptr,
                 T* analysed = nullptr) const {
    for_each_position(entries, [&](int position, const int64_t* offsets, auto for_each_entry) {
      V patch[kVectors];
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) {
        patch[i] = gather(canvas + position, offsets + i * kPiecesInVector);
      }
      for_each_entry([&](int64_t entry, int64_t filter) {
        const V value = splat<V>(entries.values[entry]);
        V product{};
#pragma GCC unroll 8
        for (int i = 0; i < kVectors; ++i) {
          const int64_t at = filter + i * kLanes<T>;
          store(d_bank + at, multiply_add(value, patch[i], load(d_bank + at)));
          if constexpr (kAnalyse) product = multiply_add(patch[i], load(bank + at), product);
        }
        if constexpr (kAnalyse) analysed[entry] += sum_lanes(product);
      });
    });
  }

 private:
  using V = Vector<T>;
  using Piece = Vector<T, kPiece>;
  typedef Piece UnalignedPiece __attribute__((aligned(sizeof(T))));
  static constexpr int kPiecesInVector = kLanes<T> / kPiece, kVectors = kBlock / kLanes<T>;
  static constexpr int64_t kNoPiece = -1;

  static ALISTA_INLINE UnalignedPiece& piece_at(const T* at) {
    return *reinterpret_cast<UnalignedPiece*>(const_cast<T*>(at));
  }

  static ALISTA_INLINE Piece piece_of(const V* vectors, int piece) {
    if constexpr (kPiecesInVector == 1) {
      return vectors[piece];
    } else {
      const V v = vectors[piece / 2];
      return piece % 2 ? __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)
                       : __builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7);
    }
  }

  // A missing piece meets only zeros in a bank, so any pixels will do for it.
  static ALISTA_INLINE V gather(const T* canvas, const int64_t* offsets) {
    const Piece first = piece_at(canvas + greater<int64_t>(offsets[0], 0));
    if constexpr (kPiecesInVector == 1) {
      return first;
    } else {
      const Piece second = piece_at(canvas + greater<int64_t>(offsets[1], 0));
      return __builtin_shufflevector(first, second, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
                                     14, 15);
    }
  }

  // For each block and each position that has entries, calls body(position, the block's offsets,
  // for_each_entry). The body must call for_each_entry(visit) once, which calls
  // visit(entry, where its filter's block lies in a bank).
  template <class Body>
  ALISTA_INLINE void for_each_position(Entries<T> entries, Body&& body) const {
    const int shift = shift_;
    for (int64_t block = 0; block < blocks_; ++block) {
      int64_t offsets[kPieces];
      memcpy(offsets, offsets_ + block * kPieces, sizeof offsets);
      const int64_t first_filter = block * maps_;
      for (int64_t entry = 0; entries.keys[entry] != kEndKey;) {
        const int32_t position = entries.keys[entry] >> shift;
        const int32_t first_key = position << shift, next_key = (position + 1) << shift;
        body(position, offsets, [&](auto visit) __attribute__((always_inline)) {
          do {
            visit(entry, (first_filter - first_key + entries.keys[entry]) * kBlock);
          } while (entries.keys[++entry] < next_key);
        });
      }
    }
  }

  const Geometry& geometry_;
  int64_t maps_;
  int shift_;
  int64_t row_size_, blocks_;
  int64_t* offsets_;
};

// Appends those of the lanes in `wanted` that survive their threshold, with keys that count up from
// `key`, and returns the new count. It may write a whole vector.
template <class T>
ALISTA_INLINE int64_t append_survivors(Vector<T> z, Vector<T> theta, unsigned wanted, int32_t key,
                                       Entries<T> to, int64_t count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    const __mmask16 alive = _mm512_mask_cmp_ps_mask(wanted, magnitude(z), theta, _CMP_NLE_UQ);
    const auto keys =
        __m512i(key + Vector<int32_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
    // The forms that zero the other lanes wait for their destination on AMD processors.
    store(to.values + count, _mm512_mask_compress_ps(z, alive, z));
    _mm512_storeu_si512(to.keys + count, _mm512_mask_compress_epi32(keys, alive, keys));
    return count + __builtin_popcountll(alive);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {  // The loop below mispredicts at most survivors.
    const unsigned alive = ~to_bits(magnitude(z) <= theta) & wanted;
    const Vector<int32_t> lanes = load(kBitPositions.of[alive]);
    store(to.values + count, _mm256_permutevar8x32_ps(z, __m256i(lanes)));
    store(to.keys + count, key + lanes);
    return count + __builtin_popcount(alive);
  }
#endif
  for (unsigned bits = ~to_bits(magnitude(z) <= theta) & wanted; bits; bits &= bits - 1, ++count) {
    const int lane = __builtin_ctz(bits);
    to.keys[count] = key + lane;
    to.values[count] = z[lane];
  }
  return count;
}

}  // namespace
}  // namespace alista
