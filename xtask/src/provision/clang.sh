#!/bin/bash
# ROCm's clang finds HIP and the device libraries around itself. This makes another one do so.
root=$(realpath "$(dirname "$(realpath "$0")")/../../..")
# --rocm-path alone loses to older HIP headers in /usr/include.
exec "$(readlink "$root/lib/llvm/bin/compiler")" "$@" --start-no-unused-arguments \
  --rocm-path="$root" -isystem "$root/include" -L"$root/lib" --end-no-unused-arguments
