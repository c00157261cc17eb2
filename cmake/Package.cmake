# `cpack` makes a .tar.gz, and on Debian and Ubuntu a .deb.

if(MGPU_LOCAL_GPUS AND MGPU_HAVE_CUDA)
    file(WRITE ${PROJECT_BINARY_DIR}/CPackConfig.cmake "message(FATAL_ERROR \"This build is only \
for this machine's GPUs. For a package, run `cmake --preset release`, and build again.\")\n")
    return()
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "The mgpu maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_DESCRIPTION
    "Libraries, headers and command-line tools that train and run dense networks.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git" "^${PROJECT_SOURCE_DIR}/(build|runs|results)/")

find_program(MGPU_SHLIBDEPS dpkg-shlibdeps)
if(MGPU_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "dataset-fashion-mnist, curl | wget")

# dpkg-shlibdeps passes over a CUDA runtime that no package declares. To depend on a package where
# the toolkit came from none would keep the .deb from installing on machines like this one.
if(MGPU_HAVE_CUDA AND MGPU_SHLIBDEPS)
    get_target_property(runtime CUDA::cudart LOCATION)
    file(REAL_PATH ${runtime} runtime)
    execute_process(COMMAND dpkg-query --search ${runtime} OUTPUT_VARIABLE owner ERROR_QUIET)
    if(owner MATCHES "^([^: ]+):")
        set(CPACK_DEBIAN_PACKAGE_DEPENDS ${CMAKE_MATCH_1})
    else()
        string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS
            ", cuda-cudart-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}")
    endif()
    string(APPEND CPACK_PACKAGE_DESCRIPTION
        "\nThey need the CUDA runtime, libcudart.so.${CUDAToolkit_VERSION_MAJOR}.")
endif()

include(CPack)
