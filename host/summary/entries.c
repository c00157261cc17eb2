#include "host/summary/entries.h"

#include <stdio.h>

#include "host/formats/png.h"
#include "host/formats/tensorflow/tfrecord.h"

static void encode_value(const mgpu_entry *at, const char *tag, Mgpu__Tf__Value *value,
                         mgpu_buffer *records) {
    value->tag = (char *)tag;
    Mgpu__Tf__Summary summary = MGPU__TF__SUMMARY__INIT;
    summary.n_value = 1;
    summary.value = &value;
    Mgpu__Tf__Event event = MGPU__TF__EVENT__INIT;
    event.wall_time = at->wall_time;
    event.step = at->step;
    event.what_case = MGPU__TF__EVENT__WHAT_SUMMARY;
    event.summary = &summary;
    mgpu_tfrecord_add(records, &event.base);
}

/* Every value carries its metadata. The first would do, but a full disk may lose that one. */
void mgpu_encode_tensor(const mgpu_entry *at, const char *tag, Mgpu__Tf__Tensor *tensor,
                        const char *plugin_name, const ProtobufCMessage *content,
                        mgpu_buffer *records) {
    mgpu_buffer packed = {0};
    if (content)
        mgpu_message_add(&packed, content);
    Mgpu__Tf__Plugin plugin = MGPU__TF__PLUGIN__INIT;
    plugin.name = (char *)plugin_name;
    plugin.content = (ProtobufCBinaryData){packed.bytes, (uint8_t *)packed.data};
    Mgpu__Tf__Metadata metadata = MGPU__TF__METADATA__INIT;
    metadata.plugin = &plugin;
    Mgpu__Tf__Value value = MGPU__TF__VALUE__INIT;
    value.metadata = &metadata;
    value.kind_case = MGPU__TF__VALUE__KIND_TENSOR;
    value.tensor = tensor;
    records->failed |= packed.failed;
    encode_value(at, tag, &value, records);
    mgpu_buffer_free(&packed);
}

typedef struct longer_tag {
    char text[MGPU_TAG_BYTES + 32];
} longer_tag;

static longer_tag under(const char *tag, const char *name) {
    longer_tag joined;
    snprintf(joined.text, sizeof joined.text, "%s/%s", tag, name);
    return joined;
}

static void encode_scalar(const mgpu_entry *e, const char *tag, double number,
                          mgpu_buffer *records) {
    Mgpu__Tf__Value value = MGPU__TF__VALUE__INIT;
    value.kind_case = MGPU__TF__VALUE__KIND_SCALAR;
    value.scalar = (float)number;
    encode_value(e, tag, &value, records);
}

/* Each run of empty buckets becomes one, with the run's last limit. With no values there is no
 * bucket at all: TensorBoard's fast loader would draw that one from DBL_MAX to -DBL_MAX. */
static void encode_histogram(const mgpu_entry *e, const char *tag, const mgpu_histogram_result *r,
                             const double *limits, mgpu_buffer *records) {
    double kept_limits[MGPU_DEFAULT_BUCKETS], kept_counts[MGPU_DEFAULT_BUCKETS];
    size_t kept = 0;
    for (int i = 0; i < MGPU_DEFAULT_BUCKETS && r->sums.count > 0; i++) {
        if (r->counts[i] == 0 && i + 1 < MGPU_DEFAULT_BUCKETS && r->counts[i + 1] == 0)
            continue;
        kept_limits[kept] = limits[i];
        kept_counts[kept++] = (double)r->counts[i];
    }
    Mgpu__Tf__Histogram histogram = MGPU__TF__HISTOGRAM__INIT;
    histogram.min = r->sums.min;
    histogram.max = r->sums.max;
    histogram.count = (double)r->sums.count;
    histogram.sum = r->sums.sum;
    histogram.sum_squares = r->sums.sum_squares;
    histogram.n_limit = histogram.n_bucket = kept;
    histogram.limit = kept_limits;
    histogram.bucket = kept_counts;
    Mgpu__Tf__Value value = MGPU__TF__VALUE__INIT;
    value.kind_case = MGPU__TF__VALUE__KIND_HISTOGRAM;
    value.histogram = &histogram;
    encode_value(e, tag, &value, records);
}

static void encode_distribution(const mgpu_entry *e, const char *tag,
                                const mgpu_histogram_result *r, const double *limits,
                                mgpu_buffer *records) {
    if (e->kind == MGPU_ENTRY_LAYER) {
        const double values = (double)(r->sums.count + r->sums.non_finite);
        encode_scalar(e, under(tag, "fraction_of_zero_values").text, (double)r->sums.zeros / values,
                      records);
        encode_histogram(e, under(tag, "activation").text, r, limits, records);
    } else {
        encode_histogram(e, tag, r, limits, records);
    }
    if (r->sums.non_finite > 0)
        encode_scalar(e, under(tag, "non_finite_values").text, (double)r->sums.non_finite, records);
}

static void encode_image(const mgpu_entry *e, const char *tag, const uint8_t *pixels,
                         mgpu_buffer *records) {
    mgpu_buffer png = {0};
    mgpu_png_add(&png, pixels, e->shape);
    Mgpu__Tf__Image image = MGPU__TF__IMAGE__INIT;
    image.height = (int32_t)e->shape.height;
    image.width = (int32_t)e->shape.width;
    image.channels = e->shape.channels;
    image.png = (ProtobufCBinaryData){png.bytes, (uint8_t *)png.data};
    Mgpu__Tf__Value value = MGPU__TF__VALUE__INIT;
    value.kind_case = MGPU__TF__VALUE__KIND_IMAGE;
    value.image = &image;
    records->failed |= png.failed;
    encode_value(e, tag, &value, records);
    mgpu_buffer_free(&png);
}

static void encode_pr_curve(const mgpu_entry *e, const char *tag, const int64_t *counts,
                            mgpu_buffer *records) {
    Mgpu__Tf__Dimension rows = MGPU__TF__DIMENSION__INIT, cols = MGPU__TF__DIMENSION__INIT;
    rows.size = MGPU_PR_CURVE_ROWS;
    cols.size = e->thresholds;
    Mgpu__Tf__Shape shape = MGPU__TF__SHAPE__INIT;
    shape.n_dim = 2;
    shape.dim = (Mgpu__Tf__Dimension *[]){&rows, &cols};
    Mgpu__Tf__Tensor tensor = MGPU__TF__TENSOR__INIT;
    tensor.dtype = MGPU__TF__DTYPE__F32;
    tensor.shape = &shape;
    tensor.n_floats = (size_t)(rows.size * cols.size);
    Mgpu__Tf__PrCurveContent content = MGPU__TF__PR_CURVE_CONTENT__INIT;
    content.thresholds = (uint32_t)e->thresholds;

    mgpu_buffer curve = {0};
    tensor.floats = mgpu_buffer_grow(&curve, tensor.n_floats * sizeof(float));
    if (tensor.floats && mgpu_pr_curve(counts, e->thresholds, tensor.floats) == MGPU_OK)
        mgpu_encode_tensor(e, tag, &tensor, "pr_curves", &content.base, records);
    else
        records->failed = true;
    mgpu_buffer_free(&curve);
}

static void encode_result(const mgpu_entry *e, const char *tag, const void *result,
                          const double *limits, mgpu_buffer *records) {
    if (e->kind == MGPU_ENTRY_DEVICE_SCALAR)
        encode_scalar(e, tag, *(const float *)result, records);
    else if (e->kind == MGPU_ENTRY_IMAGE)
        encode_image(e, tag, result, records);
    else if (e->kind == MGPU_ENTRY_PR_CURVE)
        encode_pr_curve(e, tag, result, records);
    else
        encode_distribution(e, tag, result, limits, records);
}

void mgpu_entries_encode(const mgpu_entries *entries, const double *limits, mgpu_buffer *records) {
    for (size_t i = 0; i < mgpu_entries_count(entries); i++) {
        const mgpu_entry *e = mgpu_entry_at(entries, i);
        const char *text = entries->texts.data + e->text;
        if (e->kind == MGPU_ENTRY_RECORD)
            mgpu_buffer_add(records, text, mgpu_tfrecord_bytes(text));
        else if (e->kind == MGPU_ENTRY_SCALAR)
            encode_scalar(e, text, e->value, records);
        else
            encode_result(e, text, entries->results.data + e->result, limits, records);
    }
}

void mgpu_entries_free(mgpu_entries *entries) {
    mgpu_buffer_free(&entries->list);
    mgpu_buffer_free(&entries->texts);
    mgpu_buffer_free(&entries->results);
}
