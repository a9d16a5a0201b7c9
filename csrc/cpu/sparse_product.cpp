// The product of sparse_product.h, in tiles whose part of A stays in the L2 cache.
//
// A task lists the non-zeros of its rows of x. It then copies one narrow panel of A after another
// into scratch, and runs every list over it. Each sum is in order, whatever the tiles and threads.
#include "cpu/parallel.h"
#include "cpu/team.h"
#include "kernels.h"

namespace alista {
namespace {

// A panel takes 64 KB with AVX2 and 128 KB with AVX-512, which leaves room in L2 for the lists.
constexpr int kPanelVectors = 8, kPanelDepth = 256;
constexpr int kTileRows = 512;

struct Range {
  int64_t first;
  int size;
};

// Calls body(range) for consecutive ranges of at most `step` that make up first to last - 1.
template <class Body>
void for_ranges(int64_t first, int64_t last, int step, Body&& body) {
  for (; first < last; first += step) body(Range{first, int(lesser<int64_t>(step, last - first))});
}

// One thread's scratch, and the steps that work on it.
template <class T>
struct Tile {
  using Team = CoreTeam<T>;
  static constexpr int kPanelWidth = kPanelVectors * kLanes<T>;
  // Listing may write a vector past the end.
  static constexpr int kMostEntries = kTileRows * kPanelDepth + kLanes<int>;

  alignas(64) T panel[kPanelDepth][kPanelWidth];
  T values[kMostEntries];
  int indices[kMostEntries];
  int ends[kTileRows];

  // A panel's part of one row is too short for the processor to foresee the next.
  ALISTA_INLINE static void prefetch(const T* part) {
    for (int i = 0; i <= kPanelWidth; i += 64 / sizeof(T)) __builtin_prefetch(part + i);
  }

  void list(const SparseProduct<T>& p, Range rows, Range inner) {
    for (int r = 0, end = 0; r < rows.size; ends[r++] = end) {
      const T* x = p.x + (rows.first + r) * p.inner + inner.first;
      const int count = Team::find(inner.size, {nullptr, indices + end},
                                   [&](int i) { return Team::read(x, i, inner.size) != 0; });
      for (const int last = end + count; end < last; ++end) values[end] = x[indices[end]];
    }
  }

  void pack(const SparseProduct<T>& p, Range inner, Range columns) {
    for (int m = 0; m < inner.size; ++m) {
      const T* from = p.matrix + (inner.first + m) * p.row_stride + columns.first * p.column_stride;
      if (p.column_stride == 1) {
        if (m + 8 < inner.size) prefetch(from + 8 * p.row_stride);
        Team::each(columns.size,
                   [&](int i) { store(panel[m] + i, Team::read(from, i, columns.size)); });
      } else {
        store(panel[m] + (columns.size - 1) / kLanes<T> * kLanes<T>, Vector<T>{});
        for (int i = 0; i < columns.size; ++i) panel[m][i] = from[i * p.column_stride];
      }
    }
  }

  template <int kVectors>
  void subtract(const SparseProduct<T>& p, const T* from, Range rows, Range columns) const {
    for (int r = 0, entry = 0; r < rows.size; ++r) {
      const int64_t at = (rows.first + r) * p.width + columns.first;
      if (r + 2 < rows.size) {
        prefetch(p.out + at + 2 * p.width);
        if (from && from != p.out) prefetch(from + at + 2 * p.width);
      }
      Vector<T> sums[kVectors] = {};
      for (const int end = ends[r]; entry < end; ++entry) {
        const Vector<T> factor = splat<Vector<T>>(values[entry]);
        const T* row = panel[indices[entry]];
        ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[v] = multiply_add(factor, load(row + v * kLanes<T>), sums[v]);
        }
      }
      ALISTA_UNROLL for (int v = 0; v < kVectors; ++v) {
        const int i = v * kLanes<T>;
        const Vector<T> start = from ? Team::read(from + at, i, columns.size) : Vector<T>{};
        Team::write(p.out + at, i, columns.size, start - sums[v]);
      }
    }
  }
};

template <class T>
void execute(const SparseProduct<T>& p, const Target& target) {
  // Threads share the columns before they shorten the tiles, each of which copies its part of A.
  const int64_t heights = ceil_div(p.batch, kTileRows), height = ceil_div(p.batch, heights);
  const int64_t widths = heights % target.threads ? target.threads : 1;
  const int64_t width = round_up(ceil_div(p.width, widths), Tile<T>::kPanelWidth);
  Tile<T>* const tiles = allocate<Tile<T>>(target, workers_for(target, heights * widths));
  parallel_for(target, heights * widths, [&](int64_t task, int worker) {
    Tile<T>& tile = tiles[worker];
    const int64_t top = task / widths * height, left = task % widths * width;
    const Range rows{top, int(lesser(height, p.batch - top))};
    for_ranges(0, p.inner, kPanelDepth, [&](Range inner) {
      tile.list(p, rows, inner);
      for_ranges(left, lesser(left + width, p.width), tile.kPanelWidth, [&](Range columns) {
        tile.pack(p, inner, columns);
        with_constant<kPanelVectors>(ceil_div(columns.size, kLanes<T>), [&](auto vectors) {
          tile.template subtract<vectors.value>(p, inner.first ? p.out : p.start, rows, columns);
        });
      });
    });
  });
}

}  // namespace

namespace ALISTA_ISA {
ALISTA_DEFINE_RUN(SparseProduct)
}  // namespace ALISTA_ISA

}  // namespace alista
