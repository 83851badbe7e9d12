# As upstream's Python binding: hipcc, and the targets and the version read from a header's text.
cmake_minimum_required(VERSION 3.16)
project(rocshmem4py LANGUAGES CXX)

find_package(hip REQUIRED)
find_package(rocshmem 3.5.0 CONFIG REQUIRED)

file(READ "${rocshmem_INCLUDE_DIRS}/rocshmem/rocshmem_config.h" config)
if(NOT config MATCHES "#define ROCSHMEM_VERSION \"${rocshmem_VERSION}\"\n")
  message(FATAL_ERROR "the header's text lacks version ${rocshmem_VERSION}")
endif()
if(NOT config MATCHES "#define ROCSHMEM_OFFLOAD_TARGETS \"(gfx[0-9a-z ]+)\"")
  message(FATAL_ERROR "the header's text lists no targets")
endif()
string(REPLACE " " ";" listed "${CMAKE_MATCH_1}")
foreach(target IN LISTS GPU_TARGETS)
  if(NOT target IN_LIST listed AND NOT target STREQUAL native)
    message(FATAL_ERROR "${target} is not among ${listed}")
  endif()
endforeach()

add_library(rocshmem4py MODULE rocshmem4py.cpp ${HARNESS})
set_target_properties(rocshmem4py PROPERTIES CXX_STANDARD 17)
target_include_directories(rocshmem4py PRIVATE ${SUPPORT})
target_compile_options(rocshmem4py PRIVATE -fPIC -Wall -O3)
target_link_options(rocshmem4py PRIVATE -fgpu-rdc --hip-link)
target_link_libraries(rocshmem4py PRIVATE
  roc::rocshmem amdhip64 hsa-runtime64 dl stdc++ m pthread)
