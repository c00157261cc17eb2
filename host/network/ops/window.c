#include "host/network/ops/window.h"

#include "host/core/text.h"

bool mgpu_take_number(const char **text, const char *prefix, int32_t *number) {
    if (!mgpu_starts_with(*text, prefix))
        return false;
    const char *end = *text + strlen(prefix);
    const int64_t value = mgpu_take_integer(&end);
    if (value < 1 || value > INT32_MAX)
        return false;
    *number = (int32_t)value;
    *text = end;
    return true;
}

static mgpu_status require_image(const mgpu_node *node, const mgpu_network *network) {
    if (mgpu_image_is_given(node->in[0]->image))
        return MGPU_OK;
    const int maker = node->in[0]->number - 1;
    MGPU_REQUIRE(maker < 0,
                 "the layer '%s' needs images, but follows '%s', which gives plain rows of %" PRId64
                 " values; put convolution and pooling first",
                 node->word, network->nodes[maker].word, node->in[0]->cols);
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "the layer '%s' needs images, but the inputs are plain rows of %" PRId64
                     " values; give data of the shape [rows, height, width] or [rows, height, "
                     "width, channels], or in a program set the model's `image`",
                     node->word, node->in[0]->cols);
}

static int32_t count_places(int64_t side, const mgpu_window_shape *window) {
    return (int32_t)((side + 2 * (int64_t)window->pad - window->size) / window->stride + 1);
}

mgpu_status mgpu_window_place(mgpu_node *node, const mgpu_network *network,
                              mgpu_window_shape window) {
    MGPU_TRY(require_image(node, network));
    const mgpu_image_shape in = node->in[0]->image;
    MGPU_REQUIRE(window.size <= in.height && window.size <= in.width,
                 "the layer '%s' has a window of %d x %d, which is larger than its input of %s "
                 "(height x width x channels); use a smaller one, or less pooling before it",
                 node->word, window.size, window.size, mgpu_image_text_of(in).text);
    window.height = (int32_t)in.height;
    window.width = (int32_t)in.width;
    window.channels = in.channels;
    window.out_height = count_places(in.height, &window);
    window.out_width = count_places(in.width, &window);
    node->window_shape = window;
    node->out->image = (mgpu_image_shape){window.out_height, window.out_width, window.out_channels};
    node->out->cols = mgpu_image_values(node->out->image);
    MGPU_REQUIRE(node->out->cols <= INT32_MAX,
                 "the layer '%s' gives images of %s, but a row has at most %d values", node->word,
                 mgpu_image_text_of(node->out->image).text, INT32_MAX);
    return MGPU_OK;
}
