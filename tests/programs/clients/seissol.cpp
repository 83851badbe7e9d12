// Uses the library as SeisSol's halo exchange does: from its own communicator, and on streams.
#include <mpi.h>

#include "harness.hpp"
#include "names.hpp"

SCENARIO(seissol_exchanges_halos_in_its_own_communicator) {
  MPI_Init(nullptr, nullptr);
  MPI_Comm reversed;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &reversed);
  MPI_Comm_rank(reversed, &me);
  rocshmem_init_attr_t attr;
  attr.mpi_comm = &reversed;
  CHECK_EQ(rocshmem_init_attr(ROCSHMEM_INIT_WITH_MPI_COMM, &attr), 0);
  CHECK(rocshmem_my_pe() == me && rocshmem_get_device_ctx() != nullptr);

  for (int round = 0; round < 3; round++) {
    constexpr size_t size = 40001;
    const Buffer halos(2 * size), edges(2 * size, Buffer::Device), junk(size, Buffer::Device);
    const Signals arrived(2);
    const Stream streams[2];
    const int neighbours[] = {left(), right()};
    upload(edges.at(), pattern(2 * size, me, round));
    for (int side : {0, 1}) {
      rocshmem_putmem_signal_on_stream(halos.at(side * size), edges.at(side * size), size,
                                       arrived[side], 1, ROCSHMEM_SIGNAL_ADD, neighbours[side],
                                       streams[side]);
      // The put is complete once its stream moves on.
      gpu_copy_on_stream(edges.at(side * size), junk.at(), size, streams[side]);
    }
    for (int side : {0, 1})
      rocshmem_signal_wait_until_on_stream(arrived[side], ROCSHMEM_CMP_GE, 1, streams[side]);
    for (int side : {0, 1}) {
      streams[side].sync();
      const Bytes sent = pattern(2 * size, neighbours[1 - side], round);
      CHECK_MEMORY(halos.at(side * size), slice(sent, side * size, size));
    }
  }
  rocshmem_finalize();
  MPI_Comm_free(&reversed);
  MPI_Finalize();
}
