# A project that sets no GPU flag itself, though its kernel calls a function of another file.
cmake_minimum_required(VERSION 3.21)
project(device_code LANGUAGES C CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_STANDARD 14)

find_package(rocshmem REQUIRED)
if(HIP_ROOT)
  find_package(hip REQUIRED PATHS "${HIP_ROOT}")
endif()
if(CMAKE_HIP_COMPILER)
  enable_language(HIP)
  set_source_files_properties(callee.cpp kernel.cpp PROPERTIES LANGUAGE HIP)
endif()

add_library(kernels SHARED callee.cpp kernel.cpp host.cpp ../part.c)
target_include_directories(kernels PRIVATE ../../../support)
target_link_options(kernels PRIVATE LINKER:-z,defs)
target_link_libraries(kernels PRIVATE roc::rocshmem)
