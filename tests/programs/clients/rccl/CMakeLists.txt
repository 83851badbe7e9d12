# As RCCL with ENABLE_DEVICE_LINKER off. It looks for files, and so finds the shared library.
cmake_minimum_required(VERSION 3.16)
project(rccl LANGUAGES CXX)

find_package(hip REQUIRED)
find_path(ROCSHMEM_INCLUDE_DIR rocshmem/rocshmem.hpp HINTS ${ROCSHMEM_INSTALL_DIR}/include)
find_library(ROCSHMEM_LIBRARY rocshmem HINTS ${ROCSHMEM_INSTALL_DIR}/lib)
find_library(IBVERBS ibverbs)

add_library(rccl SHARED rccl.cpp ${HARNESS})
set_target_properties(rccl PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
target_include_directories(rccl PRIVATE ${ROCSHMEM_INCLUDE_DIR} ${SUPPORT})
target_compile_options(rccl PRIVATE -fgpu-rdc -Wall -Werror=uninitialized)
target_link_libraries(rccl PRIVATE hip::device ${ROCSHMEM_LIBRARY} ${IBVERBS})
target_link_options(rccl PRIVATE -fgpu-rdc --hip-link)
