add_executable(mgpu_train
    mgpu_train/commit.c
    mgpu_train/console.c
    mgpu_train/flags.c
    mgpu_train/job.c
    mgpu_train/main.c
    mgpu_train/options.c
    mgpu_train/reports.c
    mgpu_train/run.c
    mgpu_train/run_folder.c)
target_link_libraries(mgpu_train PRIVATE mgpu_internal mgpu_static PkgConfig::JANSSON m)

# mgpu_train names this copy, beside itself, when a data set is missing.
configure_file(fetch_data ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mgpu_fetch_data COPYONLY)
