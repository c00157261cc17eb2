/* Where the projector's points come from: a checkpoint's tensor, or a layer's outputs. */
#include "host/summary/projector.h"

#include <inttypes.h>

#include "host/core/matrix.h"
#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/data/batch_reader.h"
#include "host/data/data_placement.h"
#include "host/model/model.h"
#include "host/summary/embedding.h"
#include "host/summary/events.h"
#include "kernels/convert.h"

enum { ROWS_A_PASS = 256 };

static const mgpu_projector_options defaults = {.size = sizeof defaults};

/* An embedding, and the memory that it points to. */
typedef struct job {
    mgpu_projector_options options;
    mgpu_embedding embedding;
    mgpu_words words;
    mgpu_buffer points, pixels, classes, staging;
} job;

void mgpu_projector_options_init(mgpu_projector_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status start(job *j, const char *folder, const mgpu_projector_options *options) {
    j->options = defaults;
    MGPU_REQUIRE(folder && *folder, "the projector's folder is missing; give \".\" for this one");
    MGPU_TRY(mgpu_options_read(&j->options, options, "mgpu_projector_options"));
    MGPU_REQUIRE(j->options.max_points >= 0, "max_points is negative (%" PRId64 "); 0 is all",
                 j->options.max_points);
    if (!j->options.labels)
        return MGPU_OK;
    j->embedding.words = &j->words;
    return mgpu_words_read(j->options.labels, &j->words);
}

static mgpu_status finish(job *j, const char *folder, mgpu_status status) {
    j->embedding.points = (const float *)j->points.data;
    j->embedding.pixels = (const uint8_t *)j->pixels.data;
    j->embedding.classes = (const int32_t *)j->classes.data;
    if (status == MGPU_OK)
        status = mgpu_embedding_write(folder, &j->embedding);
    mgpu_words_free(&j->words);
    mgpu_buffer_free(&j->points);
    mgpu_buffer_free(&j->pixels);
    mgpu_buffer_free(&j->classes);
    mgpu_buffer_free(&j->staging);
    return status;
}

static mgpu_status require_words(const job *j, int64_t count, const char *of_what) {
    if (!j->options.labels || j->words.count == count)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has %" PRId64 " words, but %s has %" PRId64 " %s; give a word for each",
                     j->options.labels, j->words.count, j->embedding.name, count, of_what);
}

static bool has_pictures(const job *j) {
    return mgpu_image_is_given(j->options.image);
}

/* Sets the embedding's size, and allocates its points and pixels. */
static mgpu_status size(job *j, const char *name, int64_t count, int64_t dimensions,
                        int64_t image_values) {
    const mgpu_projector_options *o = &j->options;
    mgpu_embedding *e = &j->embedding;
    e->name = o->name ? o->name : name;
    e->count = o->max_points > 0 ? mgpu_min(count, o->max_points) : count;
    e->dimensions = dimensions;
    e->image = o->image;
    if (has_pictures(j)) {
        MGPU_TRY(mgpu_image_check(e->name, o->image, image_values));
        MGPU_REQUIRE(mgpu_sprite_fits(e->count, o->image),
                     "%" PRId64 " images of %" PRId64 " x %" PRId64
                     " do not fit a square of %d pixels a side; take fewer points, or no pictures",
                     e->count, o->image.height, o->image.width, MGPU_MAX_SPRITE_SIDE);
        mgpu_buffer_grow(&j->pixels, (size_t)(e->count * image_values));
    }
    mgpu_buffer_grow(&j->points, (size_t)mgpu_size_mul(e->count, dimensions * 4));
    return j->points.failed || j->pixels.failed ? MGPU_OUT_OF_MEMORY("the points") : MGPU_OK;
}

/* ---- A tensor ---- */

static mgpu_status find_tensor(const mgpu_source *source, const char *name,
                               const mgpu_array **found) {
    const mgpu_array *a = *found = mgpu_tensors_find(&source->contents, name);
    if (!a)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "%s has no tensor '%.200s'; `mgpu_ckpt list` shows those that it has",
                         source->path.text, name);
    MGPU_REQUIRE(a->rank >= 2 && mgpu_array_count(a) > 0,
                 "%.200s is %s, but points need two dimensions that are not empty; take a kernel",
                 name, mgpu_array_shape_text(a).text);
    return MGPU_OK;
}

static mgpu_status picture_points(job *j) {
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = "cpu";
    options.threads = 1;
    mgpu_device *cpu;
    MGPU_TRY(mgpu_device_create(&options, &cpu));
    const mgpu_embedding *e = &j->embedding;
    const mgpu_status status = mgpu_image_pixels(
        cpu, mgpu_matrix_packed(j->points.data, MGPU_F32, e->count, e->dimensions),
        e->image.channels, mgpu_matrix_packed(j->pixels.data, MGPU_U8, e->count, e->dimensions));
    mgpu_device_destroy(cpu);
    return status;
}

static mgpu_status take_tensor(job *j, const mgpu_source *source, const char *name) {
    const mgpu_array *tensor;
    MGPU_TRY(find_tensor(source, name, &tensor));
    const int64_t rows = tensor->shape[0], cols = mgpu_array_count(tensor) / rows;
    const bool turned = j->options.transpose;
    const int64_t count = turned ? cols : rows, dimensions = turned ? rows : cols;
    MGPU_TRY(size(j, name, count, dimensions, dimensions));
    MGPU_TRY(require_words(j, count, turned ? "columns" : "rows"));
    float *points = (float *)j->points.data;
    for (int64_t i = 0; i < j->embedding.count; i++)
        for (int64_t d = 0; d < dimensions; d++)
            *points++ = (float)mgpu_array_get(tensor, turned ? d * cols + i : i * cols + d);
    return has_pictures(j) ? picture_points(j) : MGPU_OK;
}

mgpu_status mgpu_projector_write_source(const char *folder, const mgpu_source *source,
                                        const char *tensor, const mgpu_projector_options *options) {
    job j = {0};
    mgpu_status status = start(&j, folder, options);
    if (status == MGPU_OK)
        status = take_tensor(&j, source, tensor);
    return finish(&j, folder, status);
}

mgpu_status mgpu_projector_write_tensor(const char *folder, const char *checkpoint,
                                        const char *tensor, const mgpu_projector_options *options) {
    MGPU_REQUIRE_POINTER(checkpoint);
    MGPU_REQUIRE_POINTER(tensor);
    mgpu_source source;
    mgpu_status status = mgpu_source_read(checkpoint, (mgpu_layer_hints){0}, &source);
    if (status == MGPU_OK)
        status = mgpu_projector_write_source(folder, &source, tensor, options);
    mgpu_source_free(&source);
    return status;
}

/* ---- Activations ---- */

typedef struct layer_pass {
    job *job;
    const mgpu_dataset *dataset;
    mgpu_batch_reader reader;
    mgpu_staging_buffer staging;
    mgpu_plan plan;
    int node;
    bool has_seen;                   /* its value */
    int64_t first;                   /* the row that the pass under way starts at */
    void *outputs, *inputs, *pixels; /* device memory, for one pass */
} layer_pass;

/* Points the matrix at a copy on the host, which lasts until the next call. */
static mgpu_status fetch(const layer_pass *s, mgpu_matrix *m) {
    s->job->staging.bytes = 0;
    void *copy = mgpu_buffer_grow(&s->job->staging, (size_t)mgpu_matrix_span(*m));
    if (!copy)
        return MGPU_OUT_OF_MEMORY("the points");
    MGPU_TRY(mgpu_device_copy(s->dataset->device, copy, m->data, mgpu_matrix_span(*m)));
    m->data = copy;
    return MGPU_OK;
}

static mgpu_status keep_layer(void *context, mgpu_stage stage, int node, mgpu_matrix y) {
    layer_pass *s = context;
    if (stage != MGPU_STAGE_FORWARD || node != s->node)
        return MGPU_OK;
    s->has_seen = true;
    MGPU_TRY(fetch(s, &y));
    float *points = (float *)s->job->points.data + s->first * y.cols;
    for (int64_t r = 0; r < y.rows; r++)
        for (int64_t c = 0; c < y.cols; c++)
            *points++ = (float)mgpu_element_read(y.data, y.type, r * y.row_stride + c);
    return MGPU_OK;
}

static mgpu_status keep_pictures(const layer_pass *s, mgpu_batch batch) {
    mgpu_device *device = s->dataset->device;
    const int64_t cols = s->dataset->inputs.cols;
    const mgpu_matrix floats = mgpu_matrix_packed(s->inputs, MGPU_F32, batch.rows, cols);
    MGPU_TRY(mgpu_rows_convert(device, batch.inputs,
                               (mgpu_column_transform){.scale = batch.inputs.scale}, floats));
    MGPU_TRY(mgpu_image_pixels(device, floats, s->job->options.image.channels,
                               mgpu_matrix_packed(s->pixels, MGPU_U8, batch.rows, cols)));
    return mgpu_device_copy(device, s->job->pixels.data + s->first * cols, s->pixels,
                            batch.rows * cols);
}

static mgpu_status keep_classes(const layer_pass *s, mgpu_matrix labels) {
    MGPU_TRY(fetch(s, &labels));
    int32_t *classes = mgpu_buffer_grow(&s->job->classes, (size_t)labels.rows * sizeof *classes);
    if (!classes)
        return MGPU_OUT_OF_MEMORY("the labels");
    for (int64_t i = 0; i < labels.rows; i++)
        classes[i] = mgpu_label_of(labels, i);
    return MGPU_OK;
}

static mgpu_status plan(layer_pass *s) {
    const mgpu_network *network = s->plan.network;
    const int64_t rows = s->plan.max_rows,
                  pixels = has_pictures(s->job) ? rows * network->inputs : 0;
    MGPU_TRY(mgpu_batch_reader_init(&s->reader, s->dataset,
                                    (mgpu_batch_reader_options){.batch_size = ROWS_A_PASS}));
    mgpu_staging_init(&s->staging, s->dataset->device, "the inputs", rows, network->inputs);
    MGPU_TRY(mgpu_plan_make(&s->plan));
    MGPU_TRY(mgpu_plan_reserve(&s->plan, "the outputs", rows * mgpu_padded(network->outputs) * 4,
                               &s->outputs));
    MGPU_TRY(mgpu_plan_reserve(&s->plan, "the pictures", pixels * 4, &s->inputs));
    return mgpu_plan_reserve(&s->plan, "the pictures", pixels, &s->pixels);
}

static mgpu_status run(layer_pass *s, const mgpu_model *model) {
    const int64_t count = s->job->embedding.count, cols = s->plan.network->outputs;
    mgpu_column_transform how;
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, s->dataset->input_scale, &how));
    MGPU_TRY(plan(s));
    for (s->first = 0; s->first < count; s->first += ROWS_A_PASS) {
        const int64_t rows = mgpu_min(ROWS_A_PASS, count - s->first);
        MGPU_TRY(mgpu_batch_reader_reach(&s->reader, 0, s->first,
                                         mgpu_min(ROWS_A_PASS, s->dataset->rows - s->first),
                                         &(int64_t){0}));
        const mgpu_counter position = {mgpu_batch_reader_position(&s->reader, s->first), NULL};
        const mgpu_batch batch = mgpu_batch_reader_batch(&s->reader, position, rows);
        mgpu_rows inputs = batch.inputs;
        MGPU_TRY(mgpu_staging_batch_in(&s->staging, how, rows, &inputs));
        MGPU_TRY(mgpu_plan_outputs(
            &s->plan, inputs,
            mgpu_matrix_strided(s->outputs, MGPU_F32, batch.rows, cols, mgpu_padded(cols))));
        MGPU_REQUIRE(
            s->has_seen,
            "%s is a constant, or is computed along with the nodes after it, and so has no "
            "outputs to show; choose a later one",
            model->network.nodes[s->node].name);
        if (has_pictures(s->job))
            MGPU_TRY(keep_pictures(s, batch));
        if (mgpu_dtype_is_label(s->dataset->targets.type))
            MGPU_TRY(keep_classes(s, mgpu_batch_reader_labels(&s->reader, position.value, rows)));
    }
    return mgpu_data_placement_check(s->dataset);
}

static mgpu_status take_activations(job *j, const mgpu_model *model, const mgpu_dataset *dataset,
                                    int node, const char *name) {
    const mgpu_network *network = &model->network;
    const bool classes = mgpu_dtype_is_label(dataset->targets.type);
    MGPU_TRY(mgpu_model_check_scale(model, dataset));
    MGPU_TRY(
        mgpu_model_check_fit(model, dataset, classes ? MGPU_LOSS_CROSS_ENTROPY : MGPU_LOSS_MSE));
    MGPU_TRY(size(j, name, dataset->rows, network->nodes[node].out->cols, network->inputs));
    MGPU_TRY(classes ? require_words(j, network->outputs, "classes")
                     : require_words(j, dataset->rows, "rows"));
    layer_pass s = {.job = j,
                    .dataset = dataset,
                    .plan = mgpu_model_job(model, mgpu_min(ROWS_A_PASS, j->embedding.count)),
                    .node = node};
    s.plan.wanted = MGPU_EXECUTOR_LAYERED;
    s.plan.observer = (mgpu_observer){keep_layer, &s};
    const mgpu_status status = run(&s, model);
    mgpu_plan_release(&s.plan);
    mgpu_staging_release(&s.staging);
    mgpu_batch_reader_release(&s.reader);
    return status;
}

/* A layer's number is the key in its name. */
static mgpu_status find_node(const mgpu_network *network, int layer, int *node) {
    int highest = 0;
    for (*node = 0; *node < network->count; ++*node) {
        const int key = (int)network->nodes[*node].key;
        if (key == layer)
            return MGPU_OK;
        highest = key > highest && key < MGPU_FIRST_SPARE_KEY ? key : highest;
    }
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "there is no layer %d; the model's are 0 to %d", layer,
                     highest);
}

mgpu_status mgpu_projector_write_activations(const char *folder, mgpu_model *model,
                                             const mgpu_dataset *dataset, int layer,
                                             const mgpu_projector_options *options) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    MGPU_REQUIRE(model->network.members == 1,
                 "an ensemble has other activations in each member; give one member's model");
    int node;
    MGPU_TRY(find_node(&model->network, layer, &node));
    char name[MGPU_NAME_BYTES];
    snprintf(name, sizeof name, "%s/activation", model->network.nodes[node].name);
    job j = {0};
    mgpu_status status = start(&j, folder, options);
    if (status == MGPU_OK)
        status = take_activations(&j, model, dataset, node, name);
    return finish(&j, folder, status);
}

mgpu_status mgpu_projector_write_labels(const char *folder, const char *labels) {
    MGPU_REQUIRE_POINTER(folder);
    MGPU_REQUIRE_POINTER(labels);
    mgpu_words words;
    mgpu_status status = mgpu_words_read(labels, &words);
    if (status == MGPU_OK)
        status = mgpu_embedding_write_labels(
            *folder ? folder : ".", &(mgpu_embedding){.count = words.count, .words = &words});
    mgpu_words_free(&words);
    return status;
}
