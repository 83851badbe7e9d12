// Diffusion on a grid that wraps round in both directions, with halos sent from inside the kernel.
//
// Each PE owns a band of rows. A step is one kernel: two blocks wait for the neighbours' rows,
// compute the band's first and last row and send them on, while all the others compute the
// interior. The host queues every step at once, and there is no barrier between steps.
//
//   stencil [ROWS_PER_PE [COLUMNS [STEPS]]]
#include "common.hpp"

#include <cstdint>
#include <utility>

using namespace rocshmem;

constexpr int kThreads = 256;

// Rows 1 to `rows` of a buffer are the PE's own. Row 0 and row `rows + 1` are the halos: copies of
// the nearest rows of the PEs above and below.
struct Band {
  int rows, columns;
  float *now, *next;
  // How many steps' results have arrived in each halo.
  uint64_t *from_above, *from_below;
};

__host__ __device__ float average(const float *above, const float *row, const float *below,
                                  int column, int columns) {
  const int left = (column + columns - 1) % columns, right = (column + 1) % columns;
  return 0.2f * (row[column] + row[left] + row[right] + above[column] + below[column]);
}

__device__ void compute_row(const Band &band, size_t row) {
  const int columns = band.columns;
  const float *now = band.now + row * columns;
  for (int column = threadIdx.x; column < columns; column += blockDim.x)
    band.next[row * columns + column] = average(now - columns, now, now + columns, column, columns);
}

// Computes a row that borders on `neighbour`, and sends it to that PE's row `halo`.
__device__ void exchange_row(const Band &band, int step, size_t row, uint64_t *incoming,
                             int neighbour, size_t halo, uint64_t *outgoing) {
  // The signal comes from the neighbour's previous kernel, which needs nothing from this one. It
  // also says that the neighbour has finished reading the halo that is overwritten below.
  if (threadIdx.x == 0)
    rocshmem_uint64_wait_until(incoming, ROCSHMEM_CMP_GE, step);
  __syncthreads();

  compute_row(band, row);
  __syncthreads();

  // Whoever sees the signal sees the row.
  rocshmem_float_put_signal_wg(band.next + halo * band.columns, band.next + row * band.columns,
                               band.columns, outgoing, step + 1, ROCSHMEM_SIGNAL_SET, neighbour);
}

// One block for each row. Only two of them wait, so they cannot crowd out a PE that shares the GPU.
__global__ void take_step(Band band, int step) {
  const int me = rocshmem_my_pe(), pes = rocshmem_n_pes();
  const int above = (me + pes - 1) % pes, below = (me + 1) % pes;
  // The edges get the first blocks, so that their rows travel while the interior is computed.
  if (blockIdx.x == 0)
    exchange_row(band, step, 1, band.from_above, above, band.rows + 1, band.from_below);
  else if (blockIdx.x == 1)
    exchange_row(band, step, band.rows, band.from_below, below, 0, band.from_above);
  else
    compute_row(band, blockIdx.x);
}

// Rows `first` to `first + count - 1` of the whole grid at the start, wrapping round.
std::vector<float> initial_rows(const Band &band, int first, int count) {
  const int all_rows = band.rows * rocshmem_n_pes();
  std::vector<float> cells;
  for (int row = first; row < first + count; row++) {
    const uint32_t wrapped = (row % all_rows + all_rows) % all_rows;
    for (int column = 0; column < band.columns; column++) {
      const uint32_t mixed = (wrapped * band.columns + column) * 0x9E3779B1u;
      cells.push_back(static_cast<float>(mixed * mixed >> 22));
    }
  }
  return cells;
}

// The band after `steps`, worked out by the CPU alone. A cell's influence spreads by a row a step,
// so this starts with that many more rows on each side, and drops two at every step.
std::vector<float> expected_rows(const Band &band, int steps) {
  const int columns = band.columns, first = rocshmem_my_pe() * band.rows;
  std::vector<float> cells = initial_rows(band, first - steps, band.rows + 2 * steps);
  for (int step = 0; step < steps; step++) {
    std::vector<float> next(cells.size() - 2 * columns);
    for (size_t start = 0; start < next.size(); start += columns) {
      const float *row = &cells[start + columns];
      for (int column = 0; column < columns; column++)
        next[start + column] = average(row - columns, row, row + columns, column, columns);
    }
    cells = std::move(next);
  }
  return cells;
}

int main(int argc, char **argv) {
  const int rows = argument(argc, argv, 1, 256), columns = argument(argc, argv, 2, 1024);
  const int steps = argument(argc, argv, 3, 20);
  require(rows >= 2, "a PE needs two rows or more");

  choose_gpu();
  rocshmem_init();
  const int me = rocshmem_my_pe(), pes = rocshmem_n_pes();

  const size_t own_cells = static_cast<size_t>(rows) * columns, cells = own_cells + 2 * columns;
  float *buffers = allocate<float>(2 * cells);
  uint64_t *signals = allocate<uint64_t>(2);
  Band band = {rows, columns, buffers, buffers + cells, &signals[0], &signals[1]};

  upload(band.now, initial_rows(band, me * rows - 1, rows + 2));
  // A neighbour must not write to this buffer until it is filled. Its second step is the first to
  // do so, and that waits for our first, so no barrier is needed here either.
  for (int step = 0; step < steps; step++) {
    hipLaunchKernelGGL(take_step, rows, kThreads, 0, 0, band, step);
    check(hipGetLastError());
    std::swap(band.now, band.next);
  }

  // The CPU does the same operations in the same order, so the results are equal to the bit.
  require(download(band.now + columns, own_cells) == expected_rows(band, steps),
          "the band differs from the CPU's");

  rocshmem_barrier_all();
  if (me == 0)
    std::printf("stencil: %d steps of %d x %d cells on %d PEs are correct\n", steps, rows * pes,
                columns, pes);
  rocshmem_free(signals);
  rocshmem_free(buffers);
  rocshmem_finalize();
}
