// A loaded code object: storage for its variables, and the names of its kernels.
#pragma once

#include "address_space.hpp"
#include "code_object.hpp"

namespace standin {

class Module {
public:
  explicit Module(const void *image) : object_(read_code_object(image)) {}
  Module(const Module &) = delete;
  ~Module();

  // Null if there is no such name.
  const Region *variable(const std::string &name);
  hipFunction_t function(const std::string &name);

private:
  const CodeObject object_;
  std::map<std::string, const Region *> variables_;
  std::map<std::string, hipFunction_t> functions_;
};

} // namespace standin
