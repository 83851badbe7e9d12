#!/bin/sh
# Usage: boot FOLDER. Starts the guest, which has no network card and emulates its processor.
# It can read all of this machine's files, and write to FOLDER. Each line on stdin names a script
# there, which it runs.
here=$(dirname "$(readlink -f "$0")")
usr=$here/qemu/usr
export LD_LIBRARY_PATH="$usr/lib/x86_64-linux-gnu:$usr/lib:$here/qemu/lib/x86_64-linux-gnu"
export QEMU_MODULE_DIR="$usr/lib/x86_64-linux-gnu/qemu"
[ "$1" = --version ] && exec "$usr/bin/qemu-system-x86_64" --version

# With two processors, one spins while the other waits for a core of the host's.
share=security_model=none,multidevs=remap
exec "$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" \
  -accel tcg -cpu Nehalem -smp 1 -m 2G -nodefaults -nic none -display none -serial stdio -no-reboot \
  -kernel "$here/kernel" -initrd "$here/initrd" \
  -append 'console=ttyS0 loglevel=4 panic=-1 mitigations=off tsc=reliable init_on_alloc=0 cryptomgr.notests' \
  -virtfs "local,path=/,mount_tag=host,readonly=on,$share" \
  -virtfs "local,path=$1,mount_tag=shared,$share"
