// A stack of convolutional layers, as the CPU and CUDA kernels receive it. For each image b:
//
//     z[m] = x[m] + the adjoint of weights[k, m] (*), applied to r
//     x = shrink(z)                                   (shrink.h)
//     r = b - sum over m of filters[k, m] (*) x[m]    ((*) is the valid cross-correlation)
//
// x starts at zero and r at b. The step sizes are part of the weights.
//
// alista_fast/_ops/conv_kernels.py fills these fields in order.
#pragma once

#include <cstdint>

namespace alista {

template <class T>
struct Conv {
  const T* images;                                    // (B, C, H, W)
  const T* filters;                                   // (K, M, C, h, w)
  const T* weights;                                   // (K, M, C, h, w)
  const T* theta;                                     // (B, K, M)
  const T* slope;                                     // (K, M)
  int64_t batch, channels, height, width;             // B, C, H, W
  int64_t maps, filter_height, filter_width, layers;  // M, h, w, K
  // The output is the image that the maps synthesise, (B, C, H, W), or else the maps themselves,
  // (B, M, H + h - 1, W + w - 1).
  int64_t reconstruct;
};

template <class T>
struct ConvForward {
  Conv<T> conv;
  T* output;
};

// Each gradient has the shape of its input, but for the slope's.
template <class T>
struct ConvBackward {
  Conv<T> conv;
  const T* d_output;
  T* d_images;
  T* d_filters;
  T* d_weights;
  T* d_theta;
  T* d_slope;  // (B, K, M)
};

}  // namespace alista
