# What a target passes on to its users.
#
# The library itself needs no GPU flag. But projects written for upstream's target count on it to
# compile them as HIP with relocatable device code, and to link them so. Each flag therefore goes
# only to a compiler that takes it: never to C, g++ or nvcc.

function(_rocshmem_add_usage target prefix)
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
  foreach(language CXX HIP CUDA)
    string(TOLOWER "${language}_std_17" feature)
    if(feature IN_LIST CMAKE_${language}_COMPILE_FEATURES)
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_FEATURES ${feature})
    endif()
  endforeach()

  # C++ is HIP under hipcc, and under any clang once the project has found HIP, before or after us.
  get_filename_component(compiler "${CMAKE_CXX_COMPILER}" NAME)
  if(compiler MATCHES "hipcc")
    set(wants_hip 1)
  else()
    set(wants_hip "$<TARGET_EXISTS:hip::device>")
  endif()
  set(cxx_is_hip "$<AND:$<CXX_COMPILER_ID:Clang,CrayClang>,${wants_hip}>")

  set(compiles_cxx "$<AND:$<COMPILE_LANGUAGE:CXX>,${cxx_is_hip}>")
  if(CMAKE_VERSION VERSION_LESS 3.21) # which brought the HIP language
    set(compiles_hip 0)
    set(links_hip 0)
    set(links_cxx "${cxx_is_hip}")
  else()
    set(compiles_hip "$<COMPILE_LANG_AND_ID:HIP,Clang>")
    # HIP's own FindHIP module links as HIP without enabling the language, so with no compiler id.
    set(links_hip "$<AND:$<LINK_LANGUAGE:HIP>,$<NOT:$<LINK_LANG_AND_ID:HIP,NVIDIA>>>")
    set(links_cxx "$<AND:$<LINK_LANGUAGE:CXX>,${cxx_is_hip}>")
  endif()

  set(compile "$<${compiles_cxx}:SHELL:-x hip>")
  # As link items, unlike link options, flags also pass through a static library's PRIVATE links.
  set(link
    "$<${cxx_is_hip}:$<TARGET_NAME_IF_EXISTS:hip::device>>"
    "$<TARGET_NAME_IF_EXISTS:hip::host>"
    "$<TARGET_NAME_IF_EXISTS:hsa-runtime64::hsa-runtime64>"
    "$<$<OR:${links_cxx},${links_hip}>:--hip-link>")

  if(NOT DEFINED ROCSHMEM_GPU_RDC OR ROCSHMEM_GPU_RDC)
    list(APPEND compile "$<$<OR:${compiles_cxx},${compiles_hip}>:-fgpu-rdc>")
    list(APPEND link "$<$<OR:${links_cxx},${links_hip}>:-fgpu-rdc>")
  endif()

  # Otherwise hip::device has read this variable.
  if(NOT hip_FOUND)
    foreach(gpu IN LISTS GPU_TARGETS)
      list(APPEND compile "$<${compiles_cxx}:--offload-arch=${gpu}>")
      list(APPEND link "$<${links_cxx}:--offload-arch=${gpu}>")
    endforeach()
  endif()

  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS ${compile})
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${link})
endfunction()
