"""What lies between the public functions and the kernels: backends, autograd and engines."""
