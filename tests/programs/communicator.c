/* Jobs made from MPI communicators, with Open MPI or MPICH. The argument names a scenario. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <mpi.h>
#include <rocshmem/rocshmem.h>
#include <string.h>

#ifdef OPEN_MPI
#define init rocshmemx_init_openmpi
#define init_thread(provided, comm) rocshmem_init_thread(0, provided, comm)
#define init_for_other_mpi(provided) rocshmemx_init_thread_mpich(0, provided, 0x44000000)
#else
#define init rocshmemx_init_mpich
#define init_thread(provided, comm) rocshmemx_init_thread_mpich(0, provided, comm)
#define init_for_other_mpi(provided) rocshmem_init_thread(0, provided, provided)
#endif

static int world_rank, provided;

static int init_attr(void *address) {
  rocshmem_init_attr_t attr;
  memset(&attr, 0xff, sizeof attr); /* Only `mpi_comm` counts. */
  attr.mpi_comm = address;
  return rocshmem_init_attr(ROCSHMEM_INIT_WITH_MPI_COMM, &attr);
}

/* Ranks run against the world's, so that PE numbers cannot come from the launcher. */
static MPI_Comm split(int colour) {
  MPI_Comm comm;
  MPI_Comm_split(MPI_COMM_WORLD, colour, -world_rank, &comm);
  return comm;
}

/* The job is exactly the ranks of `comm`: a put reaches the process that MPI's send does. */
static void check_job(MPI_Comm comm) {
  static int round;
  int rank, size, expected, *word = rocshmem_malloc(sizeof *word);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  CHECK(rocshmem_my_pe() == rank && rocshmem_n_pes() == size);
  int mine = 1000 * ++round + world_rank, next = (rank + 1) % size;
  MPI_Sendrecv(&mine, 1, MPI_INT, next, 0, &expected, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm,
               MPI_STATUS_IGNORE);
  rocshmem_int_p(word, mine, next);
  rocshmem_barrier_all();
  CHECK(rocshmem_int_g(word, rank) == expected);
  rocshmem_free(word);
}

static void check_and_finalize(MPI_Comm comm) {
  check_job(comm);
  rocshmem_finalize();
  CHECK(rocshmem_n_pes() == -1);
}

static void each_form(void) {
  MPI_Comm half = split(world_rank % 2), all = split(0), none = MPI_COMM_NULL, copy;
  init(half);
  MPI_Barrier(MPI_COMM_WORLD); /* Both jobs exist at once. */
  check_and_finalize(half);
  CHECK(init_thread(&provided, all) == 0 && provided == ROCSHMEM_THREAD_MULTIPLE);
  CHECK(init_attr(&all) == 0); /* Counted. */
  rocshmem_finalize();
  check_and_finalize(all);
  MPI_Comm_dup(half, &copy);
  CHECK(init_attr(&copy) == 0);
  MPI_Comm_free(&copy);
  check_and_finalize(half);
  init(MPI_COMM_SELF);
  check_and_finalize(MPI_COMM_SELF);
  CHECK(init_attr(&none) == 0);
  check_and_finalize(MPI_COMM_WORLD);
  CHECK(init_thread(&provided, 0) == 0);
  check_and_finalize(MPI_COMM_WORLD);
}

static void bad_communicators(void) {
  MPI_Comm half, both;
  MPI_Datatype type = MPI_INT;
  CHECK(init_attr(NULL) == 1 && init_attr((void *)64) == 1);
  for (long value = 0; value <= 64; value += 64)
    CHECK(init_attr(&value) == 1);
  CHECK(init_attr(&type) == 1);
  CHECK(init_for_other_mpi(&provided) == 1);
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &both);
  CHECK(init_attr(&both) == 1);
  init(half);
  check_and_finalize(half);
}

/* Each time, only rank 1 is at fault. */
static void one_rank_fails(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  if (world_rank == 1)
    setenv("ROCSHMEM_BACKEND", "gda", 1);
  CHECK(init_attr(&world) == 1 && rocshmem_n_pes() == -1);
  unsetenv("ROCSHMEM_BACKEND");
  CHECK(init_thread(world_rank == 1 ? NULL : &provided, world) == 1);
  if (world_rank == 1)
    init(MPI_COMM_SELF);
  CHECK(init_attr(&world) == 1);
  if (world_rank == 1)
    rocshmem_finalize();
  init(world);
  check_and_finalize(world);
}

static void one_rank_is_late(void) {
  MPI_Comm comm = split(0);
  setenv("ROCSHMEM_BOOTSTRAP_TIMEOUT", "1", 1);
  if (world_rank != 1)
    CHECK(init_attr(&comm) == 1);
  MPI_Barrier(MPI_COMM_WORLD);
  /* It meets the others' pending exchange, which MPI needs completed, but they have gone. */
  if (world_rank == 1)
    CHECK(init_attr(&comm) == 1);
}

static void hide_launcher(void) {
  unsetenv("OMPI_COMM_WORLD_RANK");
  unsetenv("PMI_SIZE");
}

static void unknown_launcher(void) {
  hide_launcher();
  rocshmem_init();
  if (world_rank == 1) {
    rocshmem_init();
    rocshmem_finalize();
  }
  check_and_finalize(MPI_COMM_WORLD);
}

/* Not `main`, so that the file can also be a plugin. */
int scenario(const char *name) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {{"each_form", each_form},
                   {"bad_communicators", bad_communicators},
                   {"one_rank_fails", one_rank_fails},
                   {"one_rank_is_late", one_rank_is_late},
                   {"unknown_launcher", unknown_launcher}};
  MPI_Comm world = MPI_COMM_WORLD;
  int finalized;
  if (strcmp(name, "library_starts_mpi") == 0) {
    init(world);
    check_and_finalize(world);
  } else {
    size_t i = 0;
    while (strcmp(name, scenarios[i].name) != 0)
      CHECK(++i < sizeof scenarios / sizeof *scenarios);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &world_rank);
    scenarios[i].run();
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    MPI_Finalize();
  }
  MPI_Finalized(&finalized);
  CHECK(finalized && init_attr(&world) == 1);
  printf("PE %d passed\n", world_rank);
  return 0;
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  return scenario(argv[1]);
}
