# As TransformerEngine: the archive by its path, the inner include folder, and MPI.
cmake_minimum_required(VERSION 3.21)
project(transformer_engine LANGUAGES CXX HIP)

find_package(hip REQUIRED)
find_package(MPI REQUIRED)

add_library(archive STATIC IMPORTED)
set_target_properties(archive PROPERTIES IMPORTED_LOCATION $ENV{ROCSHMEM_HOME}/lib/librocshmem.a)

add_library(transformer_engine SHARED transformer_engine.cpp ${HARNESS})
set_source_files_properties(transformer_engine.cpp PROPERTIES LANGUAGE HIP)
set_target_properties(transformer_engine PROPERTIES HIP_STANDARD 17)
target_include_directories(transformer_engine PRIVATE
  $ENV{ROCSHMEM_HOME}/include/rocshmem ${CMAKE_CURRENT_SOURCE_DIR} ${SUPPORT})
target_compile_options(transformer_engine PRIVATE -fgpu-rdc)
target_link_options(transformer_engine PRIVATE -fgpu-rdc)
target_link_libraries(transformer_engine PRIVATE archive MPI::MPI_CXX hip::host hip::device)
