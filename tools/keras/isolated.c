#include "tools/keras/isolated.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/core/files.h"
#include "tools/keras/model.h"

/* The graph's bytes follow it. */
typedef struct reply {
    mgpu_status status;
    size_t bytes;
    char message[4096];
} reply;

/* A crash is to leave no core file, and nothing on stderr. */
static _Noreturn void serve(const char *path, int pipe_end) {
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    (void)dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    mgpu_buffer onnx = {0};
    reply r = {.status = keras_to_onnx(path, &onnx)};
    r.bytes = r.status == MGPU_OK ? onnx.bytes : 0;
    snprintf(r.message, sizeof r.message, "%s", mgpu_last_error());
    FILE *out = fdopen(pipe_end, "w");
    _exit(!out || fwrite(&r, sizeof r, 1, out) != 1 ||
          (r.bytes > 0 && fwrite(onnx.data, r.bytes, 1, out) != 1) || fflush(out) != 0);
}

static mgpu_status receive(const char *path, FILE *in, mgpu_buffer *onnx) {
    reply r;
    if (fread(&r, sizeof r, 1, in) != 1)
        return MGPU_FAIL(
            MGPU_ERROR_DATA,
            "%s is a damaged Keras file, on which HDF5 crashed; fetch or copy it again", path);
    if (r.status != MGPU_OK)
        return MGPU_FAIL(r.status, "%s", r.message);
    void *graph = mgpu_buffer_grow(onnx, r.bytes);
    return graph && fread(graph, r.bytes, 1, in) == 1 ? MGPU_OK : MGPU_OUT_OF_MEMORY(path);
}

mgpu_status keras_to_onnx_in_child(const char *path, mgpu_buffer *onnx) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return mgpu_refused("read", path);
    const pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        serve(path, ends[1]);
    }
    FILE *in = child > 0 ? fdopen(ends[0], "r") : NULL;
    mgpu_status status = in ? MGPU_OK : mgpu_refused("start a process to read", path);
    close(ends[1]);
    if (in)
        status = receive(path, in, onnx);
    (void)(in ? fclose(in) : close(ends[0]));
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
