// Says whether the CUDA runtime that is linked in can work with this machine's driver.
#include <cuda_runtime.h>

#include "kernels.h"

namespace alista::cuda {

const char* obstacle() {
  int devices = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess) return nullptr;
  if (status != cudaErrorInsufficientDriver) return cudaGetErrorString(status);
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  return CUDART_VERSION >= 13000
             ? "alista_fast was built with CUDA 13, which needs NVIDIA driver 580 or newer "
               "whatever torch uses. Update the driver, or rebuild with nvcc 12"
             : "alista_fast was built with CUDA 12, which needs NVIDIA driver 525 or newer";
}

}  // namespace alista::cuda
