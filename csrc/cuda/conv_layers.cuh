// The forward layers of conv/params.h on a GPU.
//
// The maps are dense, in device memory. A layer's analysis, update and threshold read and write
// them once, and its synthesis reads them once more.
#pragma once

#include "cuda/conv_product.cuh"

namespace alista {
namespace {

// The thresholds of one layer.
template <class T>
struct LayerRules {
  const T *theta, *slope;
  int64_t theta_stride;  // between images

  // Raising an error for a bad value would make the host wait, so it gives NaN.
  ALISTA_DEVICE Shrink<T> of(const Strip& strip) const {
    const T t = theta[strip.image * theta_stride + strip.output], s = slope[strip.output];
    return firm_rule<T>(t < 0 || s < 1 ? not_a_number<T>() : t, s);
  }
};

template <class T>
struct UpdateMaps {
  LayerRules<T> rules;
  const T* before;  // or null for 0
  T* after;

  ALISTA_DEVICE void operator()(const Strip& strip, const T (&update)[kPositions]) const {
    const Shrink<T> rule = rules.of(strip);
#pragma unroll
    for (int i = 0; i < kPositions; ++i) {
      const int64_t at = strip.index + i * kWarp;
      if (i < strip.count) after[at] = rule.of_signed((before ? before[at] : 0) + update[i]);
    }
  }
};

template <class T>
struct StoreRows {
  T* rows;

  ALISTA_DEVICE void operator()(const Strip& strip, const T (&values)[kPositions]) const {
#pragma unroll
    for (int i = 0; i < kPositions; ++i) {
      if (i < strip.count) rows[strip.index + i * kWarp] = values[i];
    }
  }
};

// canvas = sign * images + synthesis, and total += total_sign * synthesis. Each pointer but the
// canvas may be null.
template <class T>
struct Painting {
  T* canvases;
  const T* images;
  T sign;
  const T* rows;  // (B, C, h, positions), which sum to the synthesis
  T* total;       // (B, C, H, W)
  T total_sign;
  bool total_is_new;
};

template <class T>
__global__ void paint_canvases(Painting<T> p, Geometry g, int64_t batch) {
  const int64_t i = thread_index();
  if (i >= batch * g.canvas_size()) return;
  const int64_t plane = i / g.plane, n = i % g.plane - g.lead;
  const int64_t row = n / g.pitch, column = n % g.pitch;
  if (n < 0 || row >= g.height || column >= g.width) {
    p.canvases[i] = 0;
    return;
  }
  T synthesis = 0;
  for (int64_t u = 0; p.rows && u < g.filter_height; ++u) {
    synthesis += p.rows[(plane * g.filter_height + u) * g.positions + n + u * g.pitch];
  }
  const int64_t pixel = (plane * g.height + row) * g.width + column;
  p.canvases[i] = (p.images ? p.sign * p.images[pixel] : 0) + synthesis;
  if (p.total) p.total[pixel] = (p.total_is_new ? 0 : p.total[pixel]) + p.total_sign * synthesis;
}

template <class T>
class ConvLayers {
 public:
  const Conv<T>& p;
  const Target& target;
  const Geometry geometry{p};
  const int64_t filters_size = p.maps * geometry.taps;

  ConvLayers(const Conv<T>& conv, const Target& where) : p(conv), target(where) {}

  T* allocate_canvases() const {
    return allocate<T>(target, p.batch * geometry.canvas_size() + kTilePositions);
  }

  T* allocate_maps() const {
    return allocate<T>(target,
                       p.batch * p.maps * geometry.positions + kTilePositions + p.filter_width);
  }

  LayerRules<T> rules(int64_t k) const {
    return {p.theta + k * p.maps, p.slope + k * p.maps, p.layers * p.maps};
  }

  Product<T> weights(Direction direction) const {
    return prepare_product(p, direction, p.weights, T(1), target);
  }

  Product<T> negated_filters(Direction direction) const {
    return prepare_product(p, direction, p.filters, T(-1), target);
  }

  void paint(const Painting<T>& painting) const {
    launch(paint_canvases<T>, threads_for(p.batch * geometry.canvas_size()), target, painting,
           geometry, p.batch);
  }

  // Returns the rows for a Painting, which last until the next call.
  const T* synthesise(const Product<T>& synthesis, const T* maps) const {
    launch_product(synthesis, maps, StoreRows<T>{rows_}, target);
    return rows_;
  }

  // `before` is ignored in the first layer, and may be the same as `after`.
  void update(int64_t k, const T* residual, const T* before, T* after) const {
    launch_product(analysis_.from_layer(k), residual,
                   UpdateMaps<T>{rules(k), k ? before : nullptr, after}, target);
  }

  void first_residual(T* residual) const {
    paint({residual, p.images, 1, nullptr, nullptr, 0, true});
  }

  // The residual of layer k's maps. The reconstruction may be null.
  void find_residual(int64_t k, const T* maps, T* residual, T* reconstruction = nullptr) const {
    const T* rows = synthesise(synthesis_.from_layer(k), maps);
    paint({residual, p.images, 1, rows, reconstruction, -1, true});
  }

 private:
  const Product<T> analysis_ = weights(Direction::kAnalysis);
  const Product<T> synthesis_ = negated_filters(Direction::kSynthesis);
  T* const rows_ = allocate<T>(target, p.batch* p.channels* p.filter_height* geometry.positions);
};

}  // namespace
}  // namespace alista
