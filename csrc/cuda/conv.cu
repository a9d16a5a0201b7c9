// The convolutional kernels of conv/params.h on a GPU.
#include "cuda/conv_backward.cuh"
#include "kernels.h"

namespace alista {
namespace {

template <class T>
void execute(const ConvForward<T>& forward, const Target& target) {
  const Conv<T>& p = forward.conv;
  const ConvLayers<T> layers(p, target);
  T *const residual = layers.allocate_canvases(), *const maps = layers.allocate_maps();
  layers.first_residual(residual);
  for (int64_t k = 0; k < p.layers; ++k) {
    const bool is_last = k == p.layers - 1;
    if (is_last && !p.reconstruct) return layers.update(k, residual, maps, forward.output);
    layers.update(k, residual, maps, maps);
    layers.find_residual(k, maps, residual, is_last ? forward.output : nullptr);
  }
}

template <class T>
void execute(const ConvBackward<T>& backward, const Target& target) {
  run_backward(backward, target);
}

}  // namespace

namespace cuda {
ALISTA_DEFINE_RUN(ConvForward)
ALISTA_DEFINE_RUN(ConvBackward)
}  // namespace cuda

}  // namespace alista
