cmake_minimum_required(VERSION 3.21)
project(rocshmem_examples LANGUAGES C CXX)

find_package(rocshmem 3.7 REQUIRED)

add_executable(halo halo.c)
target_link_libraries(halo PRIVATE roc::rocshmem m)

# The GPU examples take hipcc as the C++ compiler, else CMake's HIP language, else nvcc.
if(CMAKE_CXX_COMPILER MATCHES "hipcc[^/]*$")
  set(gpu_language CXX)
else()
  include(CheckLanguage)
  foreach(language HIP CUDA)
    check_language(${language})
    if(CMAKE_${language}_COMPILER)
      enable_language(${language})
      set(gpu_language ${language})
      break()
    endif()
  endforeach()
endif()

if(NOT gpu_language)
  message(STATUS "No HIP or CUDA compiler was found, so only halo is built")
  return()
endif()

foreach(example stencil experts recovery)
  add_executable(${example} ${example}.hip)
  set_source_files_properties(${example}.hip PROPERTIES LANGUAGE ${gpu_language})
  target_compile_features(${example} PRIVATE cxx_std_17)
  target_link_libraries(${example} PRIVATE roc::rocshmem)
endforeach()
