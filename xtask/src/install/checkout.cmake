# Makes this folder pass for a checkout of rocSHMEM, for a client that builds and installs one with
# CMake. There is nothing to build, and installing copies the tree that holds this file.
cmake_minimum_required(VERSION 3.16)
project(rocshmem LANGUAGES NONE)

get_filename_component(here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(tree "${here}/../.." ABSOLUTE)

# The tree may share its prefix with other packages, so only its own files are taken.
file(STRINGS "${here}/manifest" files)
list(TRANSFORM files REPLACE "^[0-9a-f]+  " "")
foreach(file IN LISTS files ITEMS share/rocshmem/manifest)
  get_filename_component(folder "${file}" DIRECTORY)
  if(file MATCHES "^bin/")
    install(PROGRAMS "${tree}/${file}" DESTINATION "${folder}")
  else()
    install(FILES "${tree}/${file}" DESTINATION "${folder}")
  endif()
endforeach()
