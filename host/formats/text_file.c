#include "host/formats/text_file.h"

#include <inttypes.h>
#include <string.h>

#include "host/formats/text_stream.h"

static mgpu_status read_all(mgpu_text_stream *stream, const char *path, int64_t max_bytes,
                            mgpu_buffer *all) {
    for (bool ended = false; !ended;) {
        MGPU_TRY(mgpu_text_stream_read(stream, all, &ended));
        if ((int64_t)all->bytes > max_bytes)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s has more than the %" PRId64 " bytes that such a file may have",
                             path, max_bytes);
    }
    if (strlen(all->data) < all->bytes)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not text, as it holds a zero byte; save it as UTF-8", path);
    return MGPU_OK;
}

mgpu_status mgpu_text_file_read(const char *path, int64_t max_bytes, char **text) {
    mgpu_text_stream *stream;
    MGPU_TRY(mgpu_text_stream_open(path, &stream));
    mgpu_buffer all = {0};
    const mgpu_status status = read_all(stream, path, max_bytes, &all);
    mgpu_text_stream_close(stream);
    if (status == MGPU_OK)
        *text = all.data;
    else
        mgpu_buffer_free(&all);
    return status;
}
