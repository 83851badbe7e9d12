/*
 * Heat spreading through a plate whose left edge is kept hot and whose other edges are kept cold.
 *
 * Each PE owns a band of rows. At every step it sends its outermost rows to its neighbours, and
 * now and then a reduction tells all PEs whether the plate has settled. The symmetric heap may be
 * GPU memory, so the program reaches it only through put and get.
 *
 *   cc halo.c $(pkg-config --cflags --libs rocshmem) -o halo
 *   rocshmem-run -n 4 ./halo
 */
#include <rocshmem/rocshmem.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS_PER_PE = 8, COLUMNS = 16, MAX_STEPS = 400, STEPS_PER_CHECK = 10 };

/* The plate has settled when no cell changes by more than this in a step. */
static const double SETTLED = 0.02;
static const double TOLERANCE = 1e-9;

/* A row includes the plate's left and right edges. */
typedef double Row[COLUMNS + 2];

/* Rows 1 to `rows` are the band's own; the two around them are a neighbour's, or an edge. */
typedef struct {
  int rows;
  Row *now;
  Row *next;
} Band;

/* What a PE keeps in the symmetric heap. */
typedef struct {
  /* Odd and even steps use different rows, so that a neighbour that is one step ahead cannot
   * overwrite a row that has yet to be read. That saves a second barrier. */
  Row from_above[2];
  Row from_below[2];
  double operand;
  double result;
} Mailbox;

static void require(int condition, const char *problem) {
  if (!condition) {
    fprintf(stderr, "halo: %s\n", problem);
    rocshmem_global_exit(EXIT_FAILURE);
  }
}

static double larger(double a, double b) { return a > b ? a : b; }

static double distance(double a, double b) { return larger(a - b, b - a); }

static Band band_create(int first_row, int rows) {
  Band band = {rows, calloc((size_t)rows + 2, sizeof(Row)), calloc((size_t)rows + 2, sizeof(Row))};
  require(band.now && band.next, "out of memory");
  /* The heat varies along the edge, so that no two neighbouring bands are alike. */
  for (int row = 1; row <= rows; row++)
    band.now[row][0] = band.next[row][0] = 100.0 - 5.0 * ((first_row + row) % 11);
  return band;
}

static void band_destroy(Band *band) {
  free(band->now);
  free(band->next);
}

/* Takes one Jacobi step, and returns the largest change. */
static double band_step(Band *band) {
  Row *now = band->now, *next = band->next;
  double change = 0;
  for (int r = 1; r <= band->rows; r++) {
    for (int c = 1; c <= COLUMNS; c++) {
      next[r][c] = (now[r - 1][c] + now[r + 1][c] + now[r][c - 1] + now[r][c + 1]) / 4;
      change = larger(change, distance(next[r][c], now[r][c]));
    }
  }
  band->now = next;
  band->next = now;
  return change;
}

static void exchange_halos(Band *band, Mailbox *mailbox, int step) {
  const int me = rocshmem_my_pe();
  double *from_above = mailbox->from_above[step % 2];
  double *from_below = mailbox->from_below[step % 2];

  if (me > 0)
    rocshmem_putmem(from_below, band->now[1], sizeof(Row), me - 1);
  if (me < rocshmem_n_pes() - 1)
    rocshmem_putmem(from_above, band->now[band->rows], sizeof(Row), me + 1);
  rocshmem_barrier_all();
  /* Where there is no neighbour the row is still zero, which is the cold edge. */
  rocshmem_getmem(band->now[0], from_above, sizeof(Row), me);
  rocshmem_getmem(band->now[band->rows + 1], from_below, sizeof(Row), me);
}

static double largest_of_all_pes(Mailbox *mailbox, double value) {
  const int me = rocshmem_my_pe();
  rocshmem_double_p(&mailbox->operand, value, me);
  rocshmem_barrier_all();
  const int status = rocshmem_ctx_double_max_reduce(ROCSHMEM_CTX_DEFAULT, ROCSHMEM_TEAM_WORLD,
                                                    &mailbox->result, &mailbox->operand, 1);
  require(status == ROCSHMEM_SUCCESS, "the reduction failed");
  return rocshmem_double_g(&mailbox->result, me);
}

/* Steps until the plate settles, and returns how many steps that took. With no mailbox, the band
 * is the whole plate. */
static int solve(Band *band, Mailbox *mailbox) {
  for (int step = 1; step <= MAX_STEPS; step++) {
    if (mailbox)
      exchange_halos(band, mailbox, step);
    const double change = band_step(band);
    if (step % STEPS_PER_CHECK == 0 &&
        (mailbox ? largest_of_all_pes(mailbox, change) : change) < SETTLED)
      return step;
  }
  require(0, "the plate did not settle");
  return MAX_STEPS;
}

static int band_matches(const Band *band, const Band *plate, int first_row) {
  for (int r = 1; r <= band->rows; r++)
    for (int c = 1; c <= COLUMNS; c++)
      if (!(distance(band->now[r][c], plate->now[first_row + r][c]) <= TOLERANCE))
        return 0;
  return 1;
}

int main(void) {
  rocshmem_init();
  const int me = rocshmem_my_pe(), pes = rocshmem_n_pes();
  const int first_row = me * ROWS_PER_PE;

  Mailbox *mailbox = rocshmem_calloc(1, sizeof(Mailbox));
  require(mailbox != NULL, "the symmetric heap is too small");
  Band band = band_create(first_row, ROWS_PER_PE);
  const int steps = solve(&band, mailbox);

  Band plate = band_create(0, pes * ROWS_PER_PE);
  require(solve(&plate, NULL) == steps, "the serial solution took a different number of steps");
  require(band_matches(&band, &plate, first_row), "the result differs from the serial solution");

  rocshmem_barrier_all();
  if (me == 0)
    printf("halo: %d x %d cells on %d PE%s settled in %d steps and match the serial solution\n",
           plate.rows, COLUMNS, pes, pes == 1 ? "" : "s", steps);

  band_destroy(&plate);
  band_destroy(&band);
  rocshmem_free(mailbox);
  rocshmem_finalize();
  return EXIT_SUCCESS;
}
