// The backward pass of conv/params.h on a CPU.
//
// It runs the layers again and keeps each one's residual and list. A threshold passes no gradient
// where its output is zero, so the way back visits only the entries of those lists. With x the
// output of layer k, r its input residual and r_next the residual of x:
//
//     dx = dz_next - analysis of dr_next with the filters
//     dz = dx through the threshold                          (it replaces x in its list)
//     dr = synthesis of dz with the weights
//     d_filters[k] = -x correlated with dr_next,  d_weights[k] = dz correlated with r
#pragma once

#include "cpu/conv_layers.h"

namespace alista {
namespace {

template <class T>
class ConvTape {
 public:
  ConvTape(const ConvBackward<T>& out, const Target& target) : out_(out), target_(target) {
    for (int64_t k = 0; k <= p.layers; ++k) residuals_[k] = layers_.allocate_canvases();
    for (int64_t k = 0; k < p.layers; ++k) {
      lists_[k] = layers_.allocate_lists(layers_.tasks);
      patches_.pack(p.weights + k * filters_size_, 1, weights_ + k * bank_size_);
    }
  }

  void run() const {
    memset(out_.d_images, 0, p.batch * layers_.geometry.image_size() * sizeof(T));
    memset(out_.d_theta, 0, p.batch * p.layers * p.maps * sizeof(T));
    memset(out_.d_slope, 0, p.batch * p.layers * p.maps * sizeof(T));
    layers_.for_each_group([&](Group group) {
      layers_.paint(group, p.images, 1, residuals_[0]);
      for (int64_t k = 0; k < p.layers; ++k) {
        layers_.advance(group, k, residuals_[k], lists_[k ? k - 1 : 0], lists_[k],
                        residuals_[k + 1]);
      }
      // Once a residual has served, its canvas holds gradients.
      T *d_next = residuals_[p.layers], *d_residual = spare_canvases_;
      layers_.paint(group, p.reconstruct ? out_.d_output : p.images, p.reconstruct ? -1 : 0,
                    d_next);
      for (int64_t k = p.layers - 1; k >= 0; --k) {
        retreat(group, k, d_next, d_residual);
        d_next = d_residual;
        d_residual = residuals_[k];
      }
    });
    for (int64_t k = 0; k < p.layers; ++k) {
      const T* totals = totals_ + k * 2 * bank_size_;
      patches_.for_each_tap([&](int64_t from, int64_t to) {
        out_.d_filters[k * filters_size_ + to] = -totals[from];
        out_.d_weights[k * filters_size_ + to] = totals[bank_size_ + from];
      });
    }
  }

 private:
  using V = Vector<T>;

  void retreat(Group group, int64_t k, const T* d_next, T* d_residual) const {
    memset(d_residual, 0, group.size * layers_.geometry.canvas_size() * sizeof(T));
    layers_.for_each_span(group, [&](const Span& span) {
      const Entries<T> x = lists_[k][span.task];
      T* const dx = gradients_ + span.worker * lists_[k].capacity;
      T* const sums = sums_ + span.task * sums_size_;
      memset(sums, 0, sums_size_ * sizeof(T));
      const int64_t count = gather_gradients(span, k, dx);
      patches_.template correlate<true>(x, d_next + span.canvas, sums,
                                        layers_.negated_filters + k * bank_size_, dx);
      through_threshold(span, k, dx, count, sums + 2 * bank_size_);
      patches_.template correlate<false>(x, residuals_[k] + span.canvas, sums + bank_size_);
      patches_.synthesise(x, weights_ + k * bank_size_, d_residual + span.canvas);
    });
    layers_.clear_margins(group, d_residual);
    layers_.for_each_row(group, [&](int64_t row, int64_t in_batch) {
      add(d_residual + row, p.width, out_.d_images + in_batch);
    });
    for (int64_t task = 0; task < group.size * layers_.spans; ++task) {
      const T* sums = sums_ + task * sums_size_;
      const int64_t at = ((group.first + task / layers_.spans) * p.layers + k) * p.maps;
      add(sums, 2 * bank_size_, totals_ + k * 2 * bank_size_);
      add(sums + 2 * bank_size_, p.maps, out_.d_theta + at);
      add(sums + 2 * bank_size_ + p.maps, p.maps, out_.d_slope + at);
    }
  }

  // For each entry of layer k's list, finds dz_next, or the caller's gradient in the last layer.
  // Returns the number of entries.
  int64_t gather_gradients(const Span& span, int64_t k, T* dx) const {
    const int32_t* keys = lists_[k][span.task].keys;
    const int shift = layers_.shift;
    int64_t entry = 0;
    if (k == p.layers - 1) {
      const int64_t positions = layers_.geometry.positions;
      for (; keys[entry] != kEndKey; ++entry) {
        const int64_t map = span.image * p.maps + layers_.map_of(keys[entry]);
        const int64_t at = map * positions + span.first + (keys[entry] >> shift);
        dx[entry] = p.reconstruct ? 0 : out_.d_output[at];
      }
      return entry;
    }
    constexpr int kChunk = ConvLayers<T>::kChunk;
    const Entries<T> later = lists_[k + 1][span.task];
    T* const chunk = layers_.chunk_of(span.worker);
    for (int64_t first = 0, done = 0; first < span.size; first += kChunk) {
      const int32_t first_key = first << shift, next_key = (first + kChunk) << shift;
      const int64_t end = layers_.expand(later, done, first, chunk);
      for (; keys[entry] < next_key; ++entry) dx[entry] = chunk[keys[entry] - first_key];
      for (; done < end; ++done) chunk[later.keys[done] - first_key] = 0;
    }
    return entry;
  }

  // Replaces x by dz, and adds to `d_rules` the gradients of the M thresholds and the M slopes.
  void through_threshold(const Span& span, int64_t k, const T* dx, int64_t count,
                         T* d_rules) const {
    const Entries<T> x = lists_[k][span.task];
    layers_.for_each_run(span, k, x.keys, count,
                         [&](int64_t first, int size, T* thetas, T* slopes) {
                           for (int i = 0; i < size; i += kLanes<T>) {
                             const auto rule = firm_rule<T>(load(thetas + i), load(slopes + i));
                             const V z = before_shrinking(rule, load(x.values + first + i));
                             const auto d = rule.signed_gradient(z, load(dx + first + i));
                             store(x.values + first + i, d.input);
                             store(thetas + i, d.theta);
                             store(slopes + i, d.slope);
                           }
                           for (int i = 0; i < size; ++i) {
                             const int32_t m = layers_.map_of(x.keys[first + i]);
                             d_rules[m] += thetas[i], d_rules[p.maps + m] += slopes[i];
                           }
                         });
  }

  static void add(const T* from, int64_t count, T* to) {
    for (int64_t i = 0; i < count; ++i) to[i] += from[i];
  }

  const ConvBackward<T>& out_;
  const Target& target_;
  const Conv<T>& p = out_.conv;
  const ConvLayers<T> layers_{p, target_};
  const Patches<T>& patches_ = layers_.patches;
  const int64_t filters_size_ = p.maps * layers_.geometry.taps, bank_size_ = patches_.bank_size();
  // A task's share of the gradients of the filters, the weights, the thresholds and the slopes.
  const int64_t sums_size_ = round_up(2 * bank_size_ + 2 * p.maps, kLanes<T>);
  T* const sums_ = allocate<T>(target_, layers_.tasks* sums_size_);
  // The first two, summed over the batch for each layer.
  T* const totals_ = allocate_zeros<T>(target_, p.layers * 2 * bank_size_);
  T* const weights_ = allocate<T>(target_, p.layers* bank_size_);
  T** const residuals_ = allocate<T*>(target_, p.layers + 1);
  T* const spare_canvases_ = layers_.allocate_canvases();
  Lists<T>* const lists_ = allocate<Lists<T>>(target_, p.layers);
  T* const gradients_ = layers_.allocate_lists(layers_.workers).values;
};

}  // namespace
}  // namespace alista
