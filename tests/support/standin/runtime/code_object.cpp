#include "code_object.hpp"

#include <cstring>
#include <elf.h>
#include <string_view>

namespace standin {
namespace {

constexpr std::string_view bundle_magic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view triple = "amdgcn-amd-amdhsa--";
constexpr std::string_view descriptor_suffix = ".kd";

// An embedded image need not be aligned.
template <typename T> T read(const char *array, size_t index = 0) {
  T value;
  std::memcpy(&value, array + index * sizeof value, sizeof value);
  return value;
}

bool starts_with(const char *image, std::string_view magic) {
  return std::strncmp(image, magic.data(), magic.size()) == 0;
}

// Whether `text` holds a target id that this device can run.
bool names_this_device(std::string_view text) {
  const size_t start = text.find(triple);
  if (start == text.npos)
    return false;
  text.remove_prefix(start + triple.size());
  text = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789:+-"));
  return text.substr(0, text.find(':')) == settings().arch && text.find("xnack+") == text.npos &&
         text.find("sramecc-") == text.npos;
}

const char *unbundle(const char *bundle) {
  struct Entry {
    uint64_t offset, size, id_length;
  };
  const char *next = bundle + bundle_magic.size() + sizeof(uint64_t);
  for (auto left = read<uint64_t>(bundle + bundle_magic.size()); left > 0; --left) {
    const auto entry = read<Entry>(next);
    if (names_this_device({next + sizeof entry, entry.id_length}))
      return bundle + entry.offset;
    next += sizeof entry + entry.id_length;
  }
  throw hipErrorNoBinaryForGpu;
}

class Elf {
public:
  explicit Elf(const char *image) : image_(image) {
    require(starts_with(image, ELFMAG), hipErrorInvalidImage);
    header_ = read<Elf64_Ehdr>(image);
    require(header_.e_machine == EM_AMDGPU && header_.e_type == ET_DYN, hipErrorInvalidImage);
  }

  CodeObject contents() const {
    CodeObject object;
    bool runs_here = false;
    for (size_t i = 0; i < header_.e_shnum; ++i) {
      const Elf64_Shdr found = section(i);
      if (found.sh_type == SHT_NOTE)
        runs_here |= names_this_device({image_ + found.sh_offset, found.sh_size});
      if (found.sh_type == SHT_DYNSYM)
        add_symbols(found, object);
    }
    require(runs_here, hipErrorNoBinaryForGpu);
    return object;
  }

private:
  Elf64_Shdr section(size_t index) const {
    return read<Elf64_Shdr>(image_ + header_.e_shoff, index);
  }

  void add_symbols(const Elf64_Shdr &table, CodeObject &object) const {
    const char *names = image_ + section(table.sh_link).sh_offset;
    for (size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
      const auto symbol = read<Elf64_Sym>(image_ + table.sh_offset, i);
      // Nothing else is loaded that could define it.
      require(i == 0 || symbol.st_shndx != SHN_UNDEF, hipErrorInvalidImage);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx >= header_.e_shnum)
        continue;
      const std::string name = names + symbol.st_name;
      const size_t stem = name.rfind(descriptor_suffix);
      if (stem != name.npos && stem + descriptor_suffix.size() == name.size())
        object.kernels.insert(name.substr(0, stem));
      else
        object.variables[name] = {symbol.st_size, initial_value(symbol)};
    }
  }

  std::string initial_value(const Elf64_Sym &symbol) const {
    const Elf64_Shdr home = section(symbol.st_shndx);
    if (home.sh_type == SHT_NOBITS)
      return {};
    return {image_ + home.sh_offset + (symbol.st_value - home.sh_addr), symbol.st_size};
  }

  const char *image_;
  Elf64_Ehdr header_;
};

} // namespace

CodeObject read_code_object(const void *image) {
  const char *bytes = static_cast<const char *>(image);
  return Elf(starts_with(bytes, bundle_magic) ? unbundle(bytes) : bytes).contents();
}

} // namespace standin
