// The convolutional kernels of conv/params.h on a CPU.
#include "cpu/conv_backward.h"
#include "kernels.h"

namespace alista {
namespace {

template <class T>
void write_maps(const ConvLayers<T>& layers, const Span& span, Entries<T> entries, T* output) {
  const int64_t positions = layers.geometry.positions;
  T* const maps = output + span.image * layers.p.maps * positions + span.first;
  for (int64_t m = 0; m < layers.p.maps; ++m) {
    memset(maps + m * positions, 0, span.size * sizeof(T));
  }
  for (int64_t entry = 0; entries.keys[entry] != kEndKey; ++entry) {
    const int32_t key = entries.keys[entry];
    maps[layers.map_of(key) * positions + (key >> layers.shift)] = entries.values[entry];
  }
}

template <class T>
void execute(const ConvForward<T>& forward, const Target& target) {
  const Conv<T>& p = forward.conv;
  const ConvLayers<T> layers(p, target);
  const Lists<T> lists = layers.allocate_lists(layers.tasks);
  T* const residuals[] = {layers.allocate_canvases(), layers.allocate_canvases()};
  layers.for_each_group([&](Group group) {
    layers.paint(group, p.images, 1, residuals[0]);
    for (int64_t k = 0; k < p.layers; ++k) {
      layers.advance(group, k, residuals[k % 2], lists, lists, residuals[(k + 1) % 2]);
    }
    if (!p.reconstruct) {
      return layers.for_each_span(group, [&](const Span& span) {
        write_maps(layers, span, lists[span.task], forward.output);
      });
    }
    const T* residual = residuals[p.layers % 2];
    layers.for_each_row(group, [&](int64_t row, int64_t in_batch) {
      for (int64_t i = 0; i < p.width; ++i) {
        forward.output[in_batch + i] = p.images[in_batch + i] - residual[row + i];
      }
    });
  });
}

template <class T>
void execute(const ConvBackward<T>& backward, const Target& target) {
  ConvTape<T>(backward, target).run();
}

}  // namespace

namespace ALISTA_ISA {
ALISTA_DEFINE_RUN(ConvForward)
ALISTA_DEFINE_RUN(ConvBackward)
}  // namespace ALISTA_ISA

}  // namespace alista
