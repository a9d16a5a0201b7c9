// The Python module: one function for each kernel in kernels.h.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels.h"

#ifndef ALISTA_MODULE
#define ALISTA_MODULE _C
#endif

namespace py = pybind11;

namespace alista {

void reject(const char* format, ...) {
  char message[256];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  throw std::invalid_argument(message);
}

namespace {

enum Backend { kSimd128, kAvx2, kAvx512, kCuda };

bool can_run(int backend) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (backend == kAvx2) return avx2;
  if (backend == kAvx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  }
#endif
#if defined(ALISTA_CUDA)
  if (backend == kCuda) return true;
#endif
  return backend == kSimd128;
}

template <class Params>
void run_on(int backend, const Params& params, const Target& target) {
#if defined(ALISTA_CUDA)
  if constexpr (cuda::kHas<Params>) {
    if (backend == kCuda) return cuda::run(params, target);
  }
  if (backend == kCuda) reject("this kernel runs only on a CPU");
#endif
#if defined(__x86_64__)
  if (backend == kAvx512) return avx512::run(params, target);
  if (backend == kAvx2) return avx2::run(params, target);
#endif
  simd128::run(params, target);
}

int64_t address_of(py::handle tensor) {
  static PyObject* const method = PyUnicode_InternFromString("data_ptr");
  PyObject* address = PyObject_CallMethodNoArgs(tensor.ptr(), method);
  if (!address) throw py::error_already_set();
  const auto word = py::reinterpret_steal<py::int_>(address).cast<int64_t>();
  if (word == 0 && tensor.attr("numel")().cast<int64_t>() > 0) {
    reject("a tensor has elements but no memory; pass a clone, or restore its storage");
  }
  return word;
}

// None is a null pointer, a tensor is its address, and numbers are int64_t or double.
int64_t to_word(py::handle field) {
  if (field.is_none()) return 0;
  if (PyLong_Check(field.ptr())) return field.cast<int64_t>();
  if (!PyFloat_CheckExact(field.ptr())) return address_of(field);
  const double value = PyFloat_AS_DOUBLE(field.ptr());
  int64_t word;
  std::memcpy(&word, &value, sizeof word);
  return word;
}

template <class Params>
Params to_params(const py::tuple& fields) {
  static_assert(std::is_trivially_copyable_v<Params> && sizeof(void*) == sizeof(int64_t));
  std::array<int64_t, sizeof(Params) / sizeof(int64_t)> words;
  if (fields.size() != words.size()) {
    reject("the kernel takes %zu fields but got %zu; rebuild alista_fast", words.size(),
           fields.size());
  }
  for (size_t i = 0; i < words.size(); ++i) words[i] = to_word(PyTuple_GET_ITEM(fields.ptr(), i));
  Params params;
  std::memcpy(&params, words.data(), sizeof params);
  return params;
}

// Serves a kernel while the GIL is released.
class PythonHost final : public Host {
 public:
  // `allocator` maps a number of bytes to a tensor on the device, or is None for host memory.
  explicit PythonHost(py::handle allocator) : allocator_(allocator) {}

  void* allocate(size_t bytes) override {
    if (allocator_.is_none()) {
      Memory memory(::operator new(bytes, kAlignment));
      return memory_.emplace_back(std::move(memory)).get();
    }
    py::gil_scoped_acquire gil;
    return reinterpret_cast<void*>(address_of(tensors_.emplace_back(allocator_(bytes))));
  }

  bool interrupted() override {
    if (!signal_ && Clock::now() > next_poll_) {
      py::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) signal_.emplace();
      next_poll_ = Clock::now() + kPollInterval;
    }
    return signal_.has_value();
  }

  void raise_if_interrupted() const {
    if (signal_) throw *signal_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPollInterval{100};
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };
  using Memory = std::unique_ptr<void, Free>;

  py::handle allocator_;
  std::vector<Memory> memory_;
  std::vector<py::object> tensors_;
  Clock::time_point next_poll_ = Clock::now() + kPollInterval;
  std::optional<py::error_already_set> signal_;
};

template <template <class> class Params>
void call(const py::tuple& fields, bool is_double, int backend, int threads, int device,
          uintptr_t stream, py::handle allocator) {
  if (!can_run(backend)) reject("backend %d cannot run here", backend);
  PythonHost host(allocator);
  const Target target{&host, threads, device, reinterpret_cast<void*>(stream)};
  const auto run = [&](const auto& params) {
    py::gil_scoped_release no_gil;
    run_on(backend, params, target);
  };
  is_double ? run(to_params<Params<double>>(fields)) : run(to_params<Params<float>>(fields));
  host.raise_if_interrupted();
}

std::optional<std::string> cuda_obstacle() {
#if defined(ALISTA_CUDA)
  const char* obstacle = cuda::obstacle();
  return obstacle ? std::optional<std::string>(obstacle) : std::nullopt;
#else
  return "this build of alista_fast has no CUDA kernels. Put nvcc 12 or 13 on the PATH and run "
         "`pip install --force-reinstall --no-deps --no-cache-dir .` in its source folder";
#endif
}

}  // namespace
}  // namespace alista

PYBIND11_MODULE(ALISTA_MODULE, module) {
  using namespace alista;
  module.def("can_run", can_run);
  module.def("cuda_obstacle", cuda_obstacle);
#define ALISTA_BIND(name, Params) module.def(#name, call<Params>);
  ALISTA_KERNELS(ALISTA_BIND)
}
