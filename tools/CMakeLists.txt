pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip>=1.5)

file(GLOB sources CONFIGURE_DEPENDS common/*.c datafiles/*.c)
add_library(mgpu_tools_common STATIC ${sources})
target_link_libraries(mgpu_tools_common PUBLIC
    mgpu_internal mgpu_static PkgConfig::JANSSON PkgConfig::LIBZIP m)

# Starting ranks, as threads or under a launcher.
file(GLOB sources CONFIGURE_DEPENDS ranks/*.c)
add_library(mgpu_tools_ranks STATIC ${sources})
target_link_libraries(mgpu_tools_ranks PUBLIC mgpu_tools_common ${CMAKE_DL_LIBS})

# Each program is every C file in the folder of its name.
foreach(program mgpu_ckpt mgpu_eval mgpu_predict mgpu_train)
    file(GLOB sources CONFIGURE_DEPENDS ${program}/*.c)
    add_executable(${program} ${sources})
    target_link_libraries(${program} PRIVATE mgpu_tools_common)
    mgpu_install(${program})
endforeach()

target_link_libraries(mgpu_train PRIVATE mgpu_tools_ranks)

if(MGPU_HAVE_MPI)
    add_library(mgpu_mpi MODULE mgpu_mpi/plugin.c)
    target_link_libraries(mgpu_mpi PRIVATE mgpu_internal MPI::MPI_C)
    add_dependencies(mgpu_tools_ranks mgpu_mpi)
    # mgpu_train looks for it there, whatever the folder of the libraries is called.
    cmake_path(SET folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib)
    mgpu_install(mgpu_mpi DESTINATION ${folder})
endif()

# mgpu_train names this copy, beside itself, when a data set is missing.
configure_file(fetch_data ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mgpu_fetch_data COPYONLY)
install(PROGRAMS fetch_data TYPE BIN RENAME mgpu_fetch_data)
