// The layout that turns every convolution into a sum of shifted copies of flat arrays.
//
// A map is H + h - 1 rows of `pitch` = W + w - 1 positions. An image is kept on a canvas with the
// same pitch, below h - 1 rows of zeros and after w - 1 zeros in each row, which also serve as the
// right margin of the row before. Position n of a map then touches the canvas at n + offset(tap),
// whatever the image's shape, with no test for a border. Taps count through a filter backwards.
#pragma once

#include "conv/params.h"
#include "shrink.h"

namespace alista {
namespace {

struct Geometry {
  // A kernel may read this far past the last tap of the last position.
  static constexpr int64_t kSlack = 16;

  int64_t channels, height, width, filter_height, filter_width;
  int64_t pitch, positions, taps;
  int64_t lead;   // where a plane of the canvas has its first pixel
  int64_t plane;  // from one channel of a canvas to the next

  template <class T>
  explicit Geometry(const Conv<T>& p)
      : channels(p.channels),
        height(p.height),
        width(p.width),
        filter_height(p.filter_height),
        filter_width(p.filter_width),
        pitch(width + filter_width - 1),
        positions((height + filter_height - 1) * pitch),
        taps(channels * filter_height * filter_width),
        lead((filter_height - 1) * pitch + filter_width - 1),
        plane(positions + lead + kSlack) {}

  ALISTA_INLINE int64_t canvas_size() const { return channels * plane; }
  ALISTA_INLINE int64_t image_size() const { return channels * height * width; }

  ALISTA_INLINE int64_t offset(int64_t tap) const {
    const int64_t row = tap / filter_width;
    return row / filter_height * plane + row % filter_height * pitch + tap % filter_width;
  }

  // Where a filter of shape (C, h, w) keeps a tap.
  ALISTA_INLINE int64_t index_in_filter(int64_t tap) const {
    const int64_t area = filter_height * filter_width;
    return tap / area * area + area - 1 - tap % area;
  }
};

// The rule of a convolutional layer, which has no support selection.
template <class T, class V>
ALISTA_INLINE Shrink<V> firm_rule(V theta, V slope) {
  return {theta, slope, splat<V>(infinity<T>())};
}

// An input that the rule maps to x, so that the backward pass needs only the maps. It is the only
// one unless x is zero.
template <class V>
ALISTA_INLINE V before_shrinking(const Shrink<V>& rule, V x) {
  const V size = magnitude(x);
  return x == 0 ? V{} : with_sign(greater(size, size / rule.slope + rule.theta), x);
}

}  // namespace
}  // namespace alista
