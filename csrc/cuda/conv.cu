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
  for (int64_t k = 0; k < p.layers; ++k) {
    const bool is_output = k == p.layers - 1 && !p.reconstruct;
    layers.find_residual(k ? maps : nullptr, residual);
    layers.update(k, residual, maps, is_output ? forward.output : maps);
  }
  if (p.reconstruct) layers.find_residual(maps, residual, forward.output);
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
