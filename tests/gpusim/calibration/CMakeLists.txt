# NVIDIA's own kernels, compiled from installed headers, must give exact results under gpusim.

file(GLOB wheel ${venv}/lib/python*/site-packages/cutlass_library/source/include)
find_path(GPUSIM_CUTLASS_INCLUDE_DIR cutlass/gemm/device/gemm.h HINTS ${wheel})
if(NOT GPUSIM_CUTLASS_INCLUDE_DIR OR NOT TARGET CUDA::curand)
    add_test(NAME gpusim.calibration COMMAND sh -c
        "echo 'Calibration needs cuRAND and CUTLASS: run tools/setup full, then cmake.'; exit 1")
    set_tests_properties(gpusim.calibration PROPERTIES LABELS full)
    return()
endif()

add_library(gpusim_calibration_sm90 OBJECT cluster.cu dependent_launch.cu)
set_target_properties(gpusim_calibration_sm90 PROPERTIES CUDA_ARCHITECTURES 90-virtual)

add_executable(gpusim_calibration cub.cu cute_atoms.cu cutlass_gemm.cu philox.cu)
target_include_directories(gpusim_calibration SYSTEM PRIVATE ${GPUSIM_CUTLASS_INCLUDE_DIR})
target_compile_options(gpusim_calibration PRIVATE --expt-relaxed-constexpr)
target_compile_definitions(gpusim_calibration PRIVATE NDEBUG) # CuTe's assertions call printf.
target_link_libraries(gpusim_calibration PRIVATE gpusim_cases gpusim_calibration_sm90 CUDA::curand)
set_target_properties(gpusim_calibration PROPERTIES CUDA_ARCHITECTURES 80-virtual)

# With few multiprocessors blocks run in many waves, and with many in one.
set(stats ${CMAKE_CURRENT_BINARY_DIR}/stats)
file(MAKE_DIRECTORY ${stats})
set(seeds 1 2 3 4 5)
set(sm_counts 1 2 5 16 108)
foreach(seed sms IN ZIP_LISTS seeds sm_counts)
    add_test(NAME gpusim.calibration.seed_${seed}
        COMMAND gpusim --arch 90 --seed ${seed} --sms ${sms} --stats ${stats}/${seed}.json
            -- $<TARGET_FILE:gpusim_calibration>)
    set_tests_properties(gpusim.calibration.seed_${seed} PROPERTIES
        LABELS full FIXTURES_SETUP gpusim_calibration)
endforeach()

add_test(NAME gpusim.calibration.forms
    COMMAND gpusim_inspect calibrated $<TARGET_FILE:gpusim_calibration> ${stats}
        ${CMAKE_CURRENT_SOURCE_DIR}/forms.txt)
set_tests_properties(gpusim.calibration.forms PROPERTIES
    LABELS full FIXTURES_REQUIRED gpusim_calibration)
