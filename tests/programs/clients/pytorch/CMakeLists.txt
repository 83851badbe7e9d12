# As PyTorch: the package is optional, and its target must bring every link flag.
cmake_minimum_required(VERSION 3.21)
project(pytorch LANGUAGES CXX HIP)

find_package(rocshmem QUIET)
if(NOT rocshmem_FOUND OR rocshmem_VERSION VERSION_LESS 3.3.0)
  message(FATAL_ERROR "PyTorch would build without rocSHMEM")
endif()

add_library(pytorch SHARED pytorch.cpp ${HARNESS})
set_source_files_properties(pytorch.cpp PROPERTIES LANGUAGE HIP)
set_target_properties(pytorch PROPERTIES LINKER_LANGUAGE HIP HIP_STANDARD 20)
target_include_directories(pytorch PRIVATE ${SUPPORT})
target_compile_definitions(pytorch PRIVATE __HIP_NO_HALF_OPERATORS__=1 __HIP_NO_HALF_CONVERSIONS__=1)
target_compile_options(pytorch PRIVATE -fgpu-rdc)
target_link_libraries(pytorch PRIVATE roc::rocshmem)
