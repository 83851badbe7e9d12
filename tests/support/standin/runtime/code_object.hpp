// Reads what a loader needs from an AMDGPU code object. Its machine code is never run.
#pragma once

#include "api.hpp"

#include <set>

namespace standin {

struct CodeObject {
  struct Variable {
    size_t size;
    std::string initial; // empty when it starts as zeros
  };

  std::set<std::string> kernels;
  std::map<std::string, Variable> variables;
};

// Takes a plain ELF file or an uncompressed offload bundle, and refuses one for another GPU.
CodeObject read_code_object(const void *image);

} // namespace standin
