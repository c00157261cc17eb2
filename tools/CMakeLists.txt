pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip>=1.5)

file(GLOB sources CONFIGURE_DEPENDS common/*.c datafiles/*.c keras/*.c)
add_library(mgpu_tools_common STATIC ${sources})
target_link_libraries(mgpu_tools_common PUBLIC
    mgpu_internal mgpu_static PkgConfig::JANSSON PkgConfig::LIBZIP m ${CMAKE_DL_LIBS})

# Starting ranks, as threads or under a launcher.
file(GLOB sources CONFIGURE_DEPENDS ranks/*.c)
add_library(mgpu_tools_ranks STATIC ${sources})
target_link_libraries(mgpu_tools_ranks PUBLIC mgpu_tools_common)

# The programs find the modules there, whatever the folder of the libraries is called.
cmake_path(SET modules NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib)

# All the programs' code is in one private library, so that they share one copy of the kernels.
# Its name holds the version, so that LD_LIBRARY_PATH cannot substitute another release's.
set(programs mgpu_ckpt mgpu_eval mgpu_predict mgpu_train)
list(TRANSFORM programs APPEND /*.c OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(mgpu_tools SHARED ${sources})
target_link_libraries(mgpu_tools PRIVATE mgpu_tools_ranks)
target_link_options(mgpu_tools PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(mgpu_tools PROPERTIES
    OUTPUT_NAME mgpu_tools-${PROJECT_VERSION} C_VISIBILITY_PRESET hidden)
mgpu_install(mgpu_tools DESTINATION ${modules})

foreach(program ${programs})
    add_executable(${program} main.c)
    target_compile_definitions(${program} PRIVATE PROGRAM_MAIN=${program}_main)
    target_link_libraries(${program} PRIVATE mgpu_tools)
    set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
    mgpu_install(${program})
endforeach()

if(MGPU_HAVE_MPI)
    add_library(mgpu_mpi MODULE mgpu_mpi/plugin.c)
    target_link_libraries(mgpu_mpi PRIVATE mgpu_internal MPI::MPI_C)
    add_dependencies(mgpu_tools_ranks mgpu_mpi)
    mgpu_install(mgpu_mpi DESTINATION ${modules})
endif()

if(MGPU_HAVE_HDF5)
    add_library(mgpu_hdf5 MODULE mgpu_hdf5/plugin.c)
    target_link_libraries(mgpu_hdf5 PRIVATE mgpu_internal hdf5::hdf5)
    add_dependencies(mgpu_tools mgpu_hdf5)
    mgpu_install(mgpu_hdf5 DESTINATION ${modules})
endif()

if(MGPU_HAVE_NETCDF)
    file(GLOB sources CONFIGURE_DEPENDS mgpu_netcdf/*.c)
    add_library(mgpu_netcdf MODULE ${sources})
    target_include_directories(mgpu_netcdf SYSTEM PRIVATE ${MGPU_NETCDF_INCLUDE})
    target_link_libraries(mgpu_netcdf PRIVATE mgpu_tools_common ${MGPU_NETCDF_LIBRARY} hdf5::hdf5)
    target_link_options(mgpu_netcdf PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
    set_target_properties(mgpu_netcdf PROPERTIES C_VISIBILITY_PRESET hidden)
    add_dependencies(mgpu_tools mgpu_netcdf)
    mgpu_install(mgpu_netcdf DESTINATION ${modules})
endif()

# mgpu_train names this copy, beside itself, when a data set is missing.
configure_file(fetch_data ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mgpu_fetch_data COPYONLY)
install(PROGRAMS fetch_data TYPE BIN RENAME mgpu_fetch_data)
