// A C++ program that uses MPI itself while the library's traffic crosses it. Its argument names a
// scenario.
#include "check.h"
#include "placement.h"

#include <mpi.h>
#include <rocshmem/rocshmem.hpp>

#include <string>
#include <unistd.h>
#include <vector>

using namespace rocshmem;

namespace {

int world_rank, provided;

// The PEs are the ranks of `comm`, and keep the nodes of their ranks in the world.
void check_job(MPI_Comm comm) {
  int rank, size;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  CHECK(rocshmem_my_pe() == rank && rocshmem_n_pes() == size);
  std::vector<int> world_ranks(size);
  MPI_Allgather(&world_rank, 1, MPI_INT, world_ranks.data(), 1, MPI_INT, comm);

  // It would take the library's messages, if those used the program's communicator.
  int received = -1;
  MPI_Request request;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
  int *words = static_cast<int *>(rocshmem_malloc(size * sizeof(int)));
  for (int pe = 0; pe < size; pe++)
    rocshmem_int_p(words + rank, world_rank, pe);
  rocshmem_barrier_all();
  for (int pe = 0; pe < size; pe++) {
    CHECK(words[pe] == world_ranks[pe]);
    CHECK((rocshmem_ptr(words, pe) != nullptr) == share_a_node(world_rank, world_ranks[pe]));
  }
  MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(received == (rank + size - 1) % size);
  rocshmem_free(words);
}

void overloads() {
  MPI_Comm half, reversed;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
  rocshmem_init(half);
  MPI_Barrier(MPI_COMM_WORLD); // Both jobs exist at once.
  check_job(half);
  rocshmem_finalize();
  CHECK(rocshmem_init_thread(ROCSHMEM_THREAD_MULTIPLE, &provided, reversed) == 0);
  CHECK(int(rocshmem_query_backend_type()) == expected_backend());
  check_job(reversed);
  rocshmem_finalize();
  rocshmem_init();
  check_job(MPI_COMM_WORLD);
  rocshmem_finalize();
  MPI_Finalize();
}

// PE 0 is still served by the others while they wait for it in MPI_Finalize.
void finalize_mpi_only() {
  rocshmem_init();
  int *word = static_cast<int *>(rocshmem_malloc(sizeof(int)));
  *word = 100 + world_rank;
  rocshmem_barrier_all();
  if (world_rank == 0) {
    usleep(200000);
    for (int pe = 0; pe < rocshmem_n_pes(); pe++)
      CHECK(rocshmem_int_g(word, pe) == 100 + pe);
  }
  MPI_Finalize();
  usleep(50000); // MPI would end the process if the proxy called it now.
}

} // namespace

int main(int argc, char **argv) {
  CHECK(argc == 2);
  const std::string name = argv[1];
  const int level = name == "one_thread" ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE;
  MPI_Init_thread(&argc, &argv, level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  name == "overloads" ? overloads() : finalize_mpi_only();
  if (name == "barrier_after_mpi")
    rocshmem_barrier_all();
  if (name == "finalize_mpi_first")
    rocshmem_finalize();
  std::printf("PE %d passed\n", world_rank);
}
