#!/bin/bash
# As much of hipcc as builds rely on: C++ sources are HIP, -O3 is the default, and links are HIP's.
arguments=()
for argument; do
  case $argument in
  *.cpp | *.cc | *.cxx | *.cu) arguments+=(-x hip "$argument" -x none) ;;
  *) arguments+=("$argument") ;;
  esac
done
exec "$(dirname "$(realpath "$0")")/../lib/llvm/bin/clang++" -O3 --hip-link \
  -Wno-unused-command-line-argument "${arguments[@]}"
