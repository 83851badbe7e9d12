#!/bin/sh
# Takes the place of a PE's program, and runs that under Valgrind. Threads that spin need fair turns.
export HWLOC_COMPONENTS=-x86 # Under MPI it would say on stderr that it cannot work.
exec valgrind --quiet --fair-sched=yes --log-file="$SUITE_REPORTS/%p" --error-markers=FINDING,END \
  --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite \
  --num-callers=40 --keep-debuginfo=yes --read-inline-info=no --vgdb=no \
  --suppressions="$(dirname "$0")/valgrind.supp" "$SUITE_PROGRAM" "$@"
