// Two loops that do nothing but multiply-add, and nothing but read. bench/limits.py times them.
#include <cstddef>

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kBytes)));

// Enough independent sums to hide the latency of each.
constexpr int kChains = 12;

static float total(const Vector (&sums)[kChains]) {
  Vector sum{};
  for (const Vector& chain : sums) sum += chain;
  return sum[0];
}

// Returns how many multiply-adds it did.
extern "C" double multiply_adds(long rounds, float* result) {
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = Vector{} + float(i);
  const Vector factor = Vector{} + *result;
  for (long round = 0; round < rounds; ++round) {
    for (Vector& chain : sums) chain = chain * factor + factor;
  }
  *result = total(sums);
  return double(rounds) * kChains * kBytes / sizeof(float);
}

// Returns how many bytes it read.
extern "C" double read_bytes(const Vector* data, long bytes, long rounds, float* result) {
  const long steps = bytes / kBytes / kChains;
  Vector sums[kChains] = {};
  for (long round = 0; round < rounds; ++round) {
    for (long step = 0; step < steps; ++step) {
      for (int i = 0; i < kChains; ++i) sums[i] += data[step * kChains + i];
    }
  }
  *result = total(sums);
  return double(rounds) * steps * kChains * kBytes;
}
