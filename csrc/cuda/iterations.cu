// The kernels that iterate to convergence, for CUDA.
#include "cuda/signals.cuh"
#include "kernels.h"
#include "stack/lasso.h"
#include "stack/repeat.h"

namespace alista::cuda {

ALISTA_DEFINE_RUN(Lasso)
ALISTA_DEFINE_RUN(Repeat)

}  // namespace alista::cuda
