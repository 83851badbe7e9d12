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

foreach(_rocshmem_name roc::rocshmem roc::rocshmem_shared)
  if(TARGET ${_rocshmem_name})
    continue()
  endif()
  # The Python wheel has no archive, since its extensions must share the interpreter's job.
  if(_rocshmem_name STREQUAL "roc::rocshmem" AND EXISTS "${_rocshmem_prefix}/lib/librocshmem.a")
    add_library(${_rocshmem_name} STATIC IMPORTED)
    # These libraries are part of libc from glibc 2.34.
    set_target_properties(${_rocshmem_name} PROPERTIES
      IMPORTED_LOCATION "${_rocshmem_prefix}/lib/librocshmem.a"
      INTERFACE_LINK_LIBRARIES "-lpthread;-ldl")
  else()
    add_library(${_rocshmem_name} SHARED IMPORTED)
    set_target_properties(${_rocshmem_name} PROPERTIES
      IMPORTED_LOCATION "${_rocshmem_prefix}/lib/librocshmem.so.3"
      IMPORTED_SONAME librocshmem.so.3)
  endif()
  _rocshmem_add_usage(${_rocshmem_name} "${_rocshmem_prefix}")
endforeach()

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
