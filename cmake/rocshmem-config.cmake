# find_package(rocshmem), or ROCSHMEM. It looks for no other package, so none can be missing.
#
#   roc::rocshmem          librocshmem.a, as upstream
#   roc::rocshmem_shared   librocshmem.so

cmake_policy(PUSH)
cmake_policy(VERSION 3.16...3.25)

# The package may have been found through a link, such as /lib for /usr/lib.
get_filename_component(_rocshmem_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${_rocshmem_prefix}/include/rocshmem")
  get_filename_component(_rocshmem_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_rocshmem_prefix "${_rocshmem_prefix}/../../.." ABSOLUTE)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/rocshmem-usage.cmake")

if(NOT TARGET roc::rocshmem)
  add_library(roc::rocshmem STATIC IMPORTED)
  # These libraries are part of libc from glibc 2.34.
  set_target_properties(roc::rocshmem PROPERTIES
    IMPORTED_LOCATION "${_rocshmem_prefix}/lib/librocshmem.a"
    INTERFACE_LINK_LIBRARIES "-lpthread;-ldl")
  _rocshmem_add_usage(roc::rocshmem "${_rocshmem_prefix}")
endif()

if(NOT TARGET roc::rocshmem_shared)
  add_library(roc::rocshmem_shared SHARED IMPORTED)
  set_target_properties(roc::rocshmem_shared PROPERTIES
    IMPORTED_LOCATION "${_rocshmem_prefix}/lib/librocshmem.so.3"
    IMPORTED_SONAME librocshmem.so.3)
  _rocshmem_add_usage(roc::rocshmem_shared "${_rocshmem_prefix}")
endif()

foreach(_rocshmem_name rocshmem ROCSHMEM)
  set(${_rocshmem_name}_INCLUDE_DIR "${_rocshmem_prefix}/include")
  set(${_rocshmem_name}_INCLUDE_DIRS "${_rocshmem_prefix}/include")
  set(${_rocshmem_name}_LIBRARY roc::rocshmem)
  set(${_rocshmem_name}_LIBRARIES roc::rocshmem)
  set(${_rocshmem_name}_VERSION "${${CMAKE_FIND_PACKAGE_NAME}_VERSION}")
endforeach()

unset(_rocshmem_name)
unset(_rocshmem_prefix)
cmake_policy(POP)
