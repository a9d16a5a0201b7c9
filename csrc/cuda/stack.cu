// The stack's forward and backward kernels for CUDA.
#include "cuda/signals.cuh"
#include "kernels.h"
#include "stack/backward.h"
#include "stack/forward.h"

namespace alista::cuda {

ALISTA_DEFINE_RUN(StackForward)
ALISTA_DEFINE_RUN(StackBackward)

}  // namespace alista::cuda
