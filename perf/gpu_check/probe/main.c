#include <stdio.h>
#include <string.h>

#include "perf/gpu_check/probe/probe.h"

static mgpu_status probe(mgpu_status (*ask)(mgpu_device *)) {
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = "gpu";
    mgpu_device *device;
    MGPU_TRY(mgpu_device_create(&options, &device));
    const mgpu_status status = ask(device);
    mgpu_device_destroy(device);
    return status;
}

int main(int argc, char **argv) {
    const bool blaslt = argc == 2 && strcmp(argv[1], "cublaslt") == 0;
    if (!blaslt && (argc != 2 || strcmp(argv[1], "capture") != 0)) {
        fputs("usage: mgpu_probe cublaslt|capture\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash leaves the answers so far */
    if (probe(blaslt ? mgpu_probe_blaslt : mgpu_probe_capture) == MGPU_OK)
        return 0;
    fprintf(stderr, "mgpu_probe: %s\n", mgpu_last_error());
    return 1;
}
