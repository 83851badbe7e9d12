#!/bin/busybox sh
# The guest's first process. It mounts the host's files on /host and the writable folder on /shared.
set -e
/bin/busybox --install -s /bin
for module in $(cat /modules/order); do insmod "/modules/$module"; done

options=trans=virtio,version=9p2000.L,msize=512000
mkdir -p /shared /host /dev /proc
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t 9p -o $options shared /shared
mount -t 9p -o $options,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mkdir /host/dev/shm
mount -t tmpfs shm /host/dev/shm
hostname localhost
ulimit -l unlimited
ulimit -n 4096

# Soft-RoCE needs an interface for its address. This one leads nowhere, and its MTU allows a path's
# largest.
ip link set lo up
ip address add 192.0.2.1/24 dev dummy0
ip link set dummy0 mtu 9000 up
chroot /host /bin/sh -c 'PATH=/usr/sbin:/usr/bin rdma link add rxe0 type rxe netdev dummy0'

touch /shared/ready
while read -r script; do sh "/shared/$script" </dev/null || true; done
