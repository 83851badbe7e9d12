#!/bin/sh
# Stands between mpirun and a PE: puts it on its node, and keeps its output and its own status.
rank=$(printenv "$SUITE_RANK_VARIABLE")
record=$SUITE_RECORDS/$rank
if [ -n "$SUITE_HOSTS" ]; then
  ROCSHMEM_BOOTSTRAP_HOSTID=node-$(echo "$SUITE_HOSTS" | cut -c $((rank + 1)))
  export ROCSHMEM_BOOTSTRAP_HOSTID
fi
LD_PRELOAD=$SUITE_PRELOAD "$@" >"$record.out" 2>"$record.err"
status=$?
echo $status >"$record.draft" && mv "$record.draft" "$record.status"

# mpirun would end the other PEs now, and they are to end by themselves.
while set -- "$SUITE_RECORDS"/*.status && [ $# -lt "$SUITE_PES" ] && [ -e "$record.status" ]; do
  sleep 0.05
done
exit $status
