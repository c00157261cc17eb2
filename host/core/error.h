/* Raising and passing on failures. */
#ifndef MGPU_HOST_CORE_ERROR_H
#define MGPU_HOST_CORE_ERROR_H

#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MGPU_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Sets this thread's message: one line that names the thing, the value and the remedy. The
 * arguments may include mgpu_last_error(), to add context to an earlier failure. */
void mgpu_set_error(const char *format, ...) MGPU_PRINTF(1, 2);

/* Sets the message and yields `status`. A macro, so that analysers see what is returned. */
#define MGPU_FAIL(status, ...) (mgpu_set_error(__VA_ARGS__), (mgpu_status)(status))

#define MGPU_TRY(call)                                                                             \
    do {                                                                                           \
        const mgpu_status tried_ = (call);                                                         \
        if (tried_ != MGPU_OK)                                                                     \
            return tried_;                                                                         \
    } while (0)

/* Returns MGPU_ERROR_ARGUMENT with the message unless the condition holds. */
#define MGPU_REQUIRE(condition, ...)                                                               \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return MGPU_FAIL(MGPU_ERROR_ARGUMENT, __VA_ARGS__);                                    \
    } while (0)

#define MGPU_REQUIRE_POINTER(pointer) MGPU_REQUIRE(pointer, "%s: %s is NULL", __func__, #pointer)

#define MGPU_OUT_OF_MEMORY(what) MGPU_FAIL(MGPU_ERROR_MEMORY, "out of host memory for %s", what)

#ifdef __cplusplus
}
#endif
#endif
