// The forward layers of conv/params.h on a CPU.
//
// A task is a span of positions of one image. It analyses the residual a chunk at a time, with the
// maps along the SIMD lanes, keeps the survivors as a list, and takes their synthesis off the next
// residual. So dense maps exist only as one chunk, in the L1 cache.
#pragma once

#include "cpu/conv_sparse.h"
#include "cpu/parallel.h"

namespace alista {
namespace {

template <class T>
T* allocate_zeros(const Target& target, int64_t count) {
  return static_cast<T*>(memset(allocate<T>(target, count), 0, count * sizeof(T)));
}

// The same number of lists for each task. Only the pages that entries reach take up memory.
template <class T>
struct Lists {
  int32_t* keys;
  T* values;
  int64_t capacity;

  Entries<T> operator[](int64_t i) const { return {keys + i * capacity, values + i * capacity}; }
};

// The images that are worked on together, enough to occupy the threads.
struct Group {
  int64_t first, size;
};

struct Span {
  int64_t image;   // in the batch
  int64_t task;    // in the group
  int64_t first;   // position
  int64_t size;    // positions
  int64_t canvas;  // where the first position lies in the group's canvases
  int worker;
};

template <class T>
class ConvLayers {
 public:
  using V = Vector<T>;
  // The register tile of the analysis, and a chunk whose 64 maps fit in L1 beside the filters.
  static constexpr int kTilePositions = 6, kTileVectors = kRegisters / 8, kChunk = 24;

  const Conv<T>& p;
  const Target& target;
  const Geometry geometry{p};
  const int64_t padded_maps = round_up(p.maps, kLanes<T>);
  const int shift = 64 - __builtin_clzll(padded_maps - 1);
  const int64_t span_size = size_of_span(geometry);
  const int64_t spans = ceil_div(geometry.positions, span_size);
  const int64_t group_size = lesser(p.batch, 1 + 16 * (target.threads - 1) / spans);
  const int64_t tasks = group_size * spans;
  const int workers = workers_for(target, tasks);
  const Patches<T> patches{geometry, p.maps, shift, target};
  T* const negated_filters = allocate<T>(target, p.layers* patches.bank_size());

  ConvLayers(const Conv<T>& conv, const Target& where) : p(conv), target(where) {
    if (span_size << shift >= kEndKey) {
      reject("%lld filters of height %lld are too many for images of width %lld", (long long)p.maps,
             (long long)p.filter_height, (long long)p.width);
    }
    for (int64_t i = 0; i < p.batch * p.layers * p.maps; ++i) {
      if (p.theta[i] < 0) reject("theta must not be negative, but holds %g", p.theta[i]);
    }
    for (int64_t i = 0; i < p.layers * p.maps; ++i) {
      if (p.slope[i] < 1) reject("slope must be at least 1, but holds %g", p.slope[i]);
    }
    for (int64_t i = 0; i < p.layers * p.maps * geometry.taps; ++i) {
      if (!(magnitude(p.filters[i]) < infinity<T>())) reject("the filters hold NaN or infinity");
    }
    for (int64_t k = 0; k < p.layers; ++k) {
      patches.pack(p.filters + k * p.maps * geometry.taps, -1,
                   negated_filters + k * patches.bank_size());
    }
    for (int64_t tap = 0; tap < geometry.taps; ++tap) {
      offsets_[tap] = geometry.offset(tap);
      const T* from = p.weights + geometry.index_in_filter(tap);
      for (int64_t k = 0; k < p.layers; ++k) {
        T* to = weights_ + (k * geometry.taps + tap) * padded_maps;
        for (int64_t m = 0; m < p.maps; ++m) to[m] = from[(k * p.maps + m) * geometry.taps];
      }
    }
  }

  Lists<T> allocate_lists(int64_t count) const {
    const int64_t capacity = span_size * padded_maps + 2 * kLanes<T>;
    return {allocate<int32_t>(target, count * capacity), allocate<T>(target, count * capacity),
            capacity};
  }

  T* allocate_canvases() const { return allocate<T>(target, group_size * geometry.canvas_size()); }

  int32_t map_of(int32_t key) const { return key & ((1 << shift) - 1); }

  // A worker's dense chunk, indexed by key. It is all zeros between uses.
  T* chunk_of(int worker) const { return chunks_ + worker * (int64_t(kChunk) << shift); }

  template <class Body>
  void for_each_group(Body&& body) const {
    for (int64_t first = 0; first < p.batch && !target.host->interrupted(); first += group_size) {
      body(Group{first, lesser(group_size, p.batch - first)});
    }
  }

  // Even spans and then odd ones, so a canvas is summed in one order however many threads run.
  // Does nothing once the user has interrupted, since earlier steps are then incomplete.
  template <class Body>
  void for_each_span(Group group, Body&& body) const {
    for (int64_t parity = 0; parity < 2 && !target.host->interrupted(); ++parity) {
      const int64_t count = (spans + 1 - parity) / 2;
      parallel_for(target, group.size * count, [&](int64_t i, int worker) {
        const int64_t image = i / count, span = i % count * 2 + parity, first = span * span_size;
        body(Span{group.first + image, image * spans + span, first,
                  lesser(span_size, geometry.positions - first),
                  image * geometry.canvas_size() + first, worker});
      });
    }
  }

  // Calls body(where a row lies in the canvases, where it lies in the batch).
  template <class Body>
  void for_each_row(Group group, Body&& body) const {
    int64_t in_batch = group.first * geometry.image_size();
    for (int64_t plane = 0; plane < group.size * p.channels; ++plane) {
      for (int64_t row = 0; row < p.height; ++row, in_batch += p.width) {
        body(plane * geometry.plane + geometry.lead + row * geometry.pitch, in_batch);
      }
    }
  }

  void clear_margins(Group group, T* canvases) const {
    int64_t done = 0;
    for_each_row(group, [&](int64_t row, int64_t) {
      memset(canvases + done, 0, (row - done) * sizeof(T));
      done = row + p.width;
    });
    memset(canvases + done, 0, (group.size * geometry.canvas_size() - done) * sizeof(T));
  }

  void paint(Group group, const T* images, T sign, T* canvases) const {
    for_each_row(group, [&](int64_t row, int64_t in_batch) {
      for (int64_t i = 0; i < p.width; ++i) canvases[row + i] = sign * images[in_batch + i];
    });
    clear_margins(group, canvases);
  }

  // Runs layer k. `before` is ignored in the first layer, and may be the same as `after`.
  void advance(Group group, int64_t k, const T* residual, Lists<T> before, Lists<T> after,
               T* next_residual) const {
    paint(group, p.images, 1, next_residual);
    for_each_span(group, [&](const Span& span) {
      const Entries<T> fresh = spare_[span.worker];
      const int64_t count = update(span, k, residual + span.canvas, before[span.task], fresh);
      patches.synthesise(fresh, negated_filters + k * patches.bank_size(),
                         next_residual + span.canvas);
      memcpy(after[span.task].keys, fresh.keys, (count + 1) * sizeof(int32_t));
      memcpy(after[span.task].values, fresh.values, count * sizeof(T));
    });
    clear_margins(group, next_residual);
  }

  // Writes the entries from `entry` on that belong to the chunk at `position` into it, and returns
  // the first that does not.
  ALISTA_INLINE int64_t expand(Entries<T> entries, int64_t entry, int64_t position,
                               T* chunk) const {
    const int32_t first_key = position << shift, next_key = (position + kChunk) << shift;
    for (; entries.keys[entry] < next_key; ++entry) {
      chunk[entries.keys[entry] - first_key] = entries.values[entry];
    }
    return entry;
  }

  // Calls body(first, size, thetas, slopes) with the rules of a run of entries, which it may
  // overwrite. Runs are long enough that no vector is loaded just after its lanes were stored.
  template <class Body>
  void for_each_run(const Span& span, int64_t k, const int32_t* keys, int64_t count,
                    Body&& body) const {
    constexpr int kRun = 256;
    const T *theta = thresholds(span, k), *slope = p.slope + k * p.maps;
    T thetas[kRun] = {}, slopes[kRun] = {};
    for (int64_t first = 0; first < count; first += kRun) {
      const int size = lesser<int64_t>(kRun, count - first);
      for (int i = 0; i < size; ++i) {
        const int32_t m = map_of(keys[first + i]);
        thetas[i] = theta[m], slopes[i] = slope[m];
      }
      body(first, size, thetas, slopes);
    }
  }

 private:
  // A span reaches no further than the next one, so every other span can write at the same time.
  // Several come in fours, so that two threads have equal shares of the even ones and of the odd.
  static int64_t size_of_span(const Geometry& g) {
    constexpr int64_t kUsualSize = 1536;
    const int64_t count = ceil_div(g.positions, kUsualSize);
    const int64_t size = ceil_div(g.positions, count > 2 ? round_up(count, 4) : 1);
    return round_up(lesser(g.positions, greater(size, g.lead + Geometry::kSlack)), kChunk);
  }

  const T* thresholds(const Span& span, int64_t k) const {
    return p.theta + (span.image * p.layers + k) * p.maps;
  }

  int64_t update(const Span& span, int64_t k, const T* residual, Entries<T> before,
                 Entries<T> after) const {
    T* const chunk = chunk_of(span.worker);
    const T* theta = thresholds(span, k);
    int64_t entry = 0, count = 0;
    for (int64_t first = 0; first < span.size; first += kChunk) {
      const int size = lesser<int64_t>(kChunk, span.size - first);
      if (k > 0) entry = expand(before, entry, first, chunk);
      for (int64_t m = 0; m < padded_maps; m += kTileVectors * kLanes<T>) {
        const T* weights = weights_ + k * geometry.taps * padded_maps + m;
        with_constant<kTileVectors>((padded_maps - m) / kLanes<T>, [&](auto vectors) {
          for (int at = 0; at < size; at += kTilePositions) {
            analyse<vectors.value>(residual + first + at, weights, chunk + (at << shift) + m);
          }
        });
      }
      count = compact(chunk, theta, first, size, after, count);
    }
    after.keys[count] = kEndKey;
    for_each_run(span, k, after.keys, count, [&](int64_t first, int size, T* thetas, T* slopes) {
      for (int i = 0; i < size; i += kLanes<T>) {
        T* const z = after.values + first + i;
        store(z, firm_rule<T>(load(thetas + i), load(slopes + i)).of_signed(load(z)));
      }
    });
    return count;
  }

  // Adds the analysis to one register tile of the chunk. Inlined, it would get an extra
  // instruction for each pixel's address.
  template <int kVectors>
  __attribute__((noinline)) void analyse(const T* residual, const T* weights, T* x) const {
    const int64_t stride = int64_t(1) << shift, taps = geometry.taps, row = padded_maps;
    V z[kTilePositions][kVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kTilePositions * kVectors; ++i) {
      z[i / kVectors][i % kVectors] = load(x + i / kVectors * stride + i % kVectors * kLanes<T>);
    }
    int64_t tap = 0;
    do {
      const T* pixels = residual + offsets_[tap];
#pragma GCC unroll 24
      for (int i = 0; i < kTilePositions * kVectors; ++i) {
        V& sum = z[i / kVectors][i % kVectors];
        const V weight = load(weights + tap * row + i % kVectors * kLanes<T>);
        sum = multiply_add(splat<V>(pixels[i / kVectors]), weight, sum);
      }
    } while (++tap < taps);
#pragma GCC unroll 24
    for (int i = 0; i < kTilePositions * kVectors; ++i) {
      store(x + i / kVectors * stride + i % kVectors * kLanes<T>, z[i / kVectors][i % kVectors]);
    }
  }

  // Moves the survivors of a chunk's first `size` positions to a list, and clears the chunk.
  ALISTA_INLINE int64_t compact(T* chunk, const T* theta, int32_t first, int size, Entries<T> to,
                                int64_t count) const {
    const int32_t first_key = first << shift, end = size << shift, stride = 1 << shift;
    // Lanes beyond the last map have no weights, but would still catch a NaN.
    const int32_t last_vector = padded_maps - kLanes<T>, last_lanes = p.maps - last_vector;
    const V last_theta = load_first(theta + last_vector, last_lanes);
    const auto move = [&](int32_t key, V thresholds, int lanes) {
      count = append_survivors<T>(load(chunk + key), thresholds, (1u << lanes) - 1, first_key + key,
                                  to, count);
      store(chunk + key, V{});
    };
    for (int32_t position = 0; position < end; position += stride) {
#pragma GCC unroll 4
      for (int32_t m = 0; m < last_vector; m += kLanes<T>) {
        move(position + m, load(theta + m), kLanes<T>);
      }
      move(position + last_vector, last_theta, last_lanes);
    }
    if (size < kChunk) memset(chunk + end, 0, ((kChunk - size) << shift) * sizeof(T));
    return count;
  }

  int64_t* const offsets_ = allocate<int64_t>(target, geometry.taps);
  // (K, taps, padded maps)
  T* const weights_ = allocate_zeros<T>(target, p.layers* geometry.taps* padded_maps);
  // For each worker: a chunk and a list.
  T* const chunks_ = allocate_zeros<T>(target, workers*(int64_t(kChunk) << shift));
  const Lists<T> spare_ = allocate_lists(workers);
};

}  // namespace
}  // namespace alista
