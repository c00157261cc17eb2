/* on_gpu [GPUSIM OPTION]... -- COMMAND...
 *
 * Runs the command on this machine's GPU, or under the gpusim beside this program when there is
 * none or MGPU_TEST_SIMULATE=1. It says which, so that no log passes one off as the other. */
#include <cuda_runtime_api.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static int run(char **command) {
    fflush(stdout);
    execvp(command[0], command);
    perror(command[0]);
    return 127;
}

static int simulate(char **argv, const char *reason) {
    char self[PATH_MAX] = "", gpusim[PATH_MAX + 8];
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        perror("/proc/self/exe");
        return 127;
    }
    snprintf(gpusim, sizeof gpusim, "%.*s/gpusim", (int)(strrchr(self, '/') - self), self);
    printf("on_gpu: running under gpusim (%s)\n", reason);
    argv[0] = gpusim;
    return run(argv);
}

int main(int argc, char **argv) {
    int command = 1;
    while (command < argc && strcmp(argv[command], "--") != 0)
        command++;
    if (++command >= argc) {
        fputs("usage: on_gpu [GPUSIM OPTION]... -- COMMAND...\n", stderr);
        return 2;
    }
    if (is_set("MGPU_TEST_SIMULATE"))
        return simulate(argv, "MGPU_TEST_SIMULATE=1");

    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error != cudaSuccess || count == 0)
        return simulate(argv, error == cudaSuccess ? "no GPU" : cudaGetErrorString(error));
    printf("on_gpu: running on %s\n", is_set("GPUSIM") ? "the enclosing gpusim" : "a real GPU");
    return run(argv + command);
}
