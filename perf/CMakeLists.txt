file(GLOB sources CONFIGURE_DEPENDS bench/*.c)
add_executable(mgpu_bench ${sources})
target_link_libraries(mgpu_bench PRIVATE
    mgpu_static mgpu_internal OpenMP::OpenMP_C PkgConfig::JANSSON m ${CMAKE_DL_LIBS})
# The loop that measures the peak rate needs its multiplies and adds fused.
set_source_files_properties(bench/floors.c PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
