/* The members of an ensemble share one standardiser, which is that of the first file that has one.
 * On a side where the files' statistics differ, each member gets a factor and an offset for each
 * column, as fixed constants, which turn the shared units into its own. They are near 1 and 0, so
 * floats lose nothing that the network could see. */
#include "host/convert/import.h"

#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/state.h"
#include "host/checkpoint/statistics.h"
#include "host/convert/import_part.h"
#include "host/network/compare.h"

enum { RESCALING_NODES = 4, FACTOR = 0, OFFSET = 2 /* the places of the two constants in those */ };

typedef struct importer {
    const mgpu_import_options *options;
    mgpu_import_part *parts;
    int count;
    const mgpu_import_part
        *shared[MGPU_SIDES]; /* whose statistics all have; NULL if none has any */
    bool rescales[MGPU_SIDES];
    mgpu_test_rows test_rows;
    mgpu_network network;
    mgpu_source result;
} importer;

static int64_t columns_of(const mgpu_import_part *p, mgpu_side side) {
    return side == MGPU_SIDE_INPUTS ? p->info.inputs : p->info.outputs;
}

static mgpu_saved_statistics statistics_of(const mgpu_import_part *p, mgpu_side side) {
    return (mgpu_saved_statistics){true, p->mean[side], p->deviation[side], columns_of(p, side)};
}

/* ---- What the files must have in common ---- */

static bool have_same_ranges(const mgpu_column_ranges *a, const mgpu_column_ranges *b) {
    if (a->count < 2 && b->count < 2) /* what all the columns are called says nothing */
        return true;
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->list[i].count == b->list[i].count && !strcmp(a->list[i].name, b->list[i].name);
    return same;
}

static bool have_same_names(const mgpu_import_part *a, const mgpu_import_part *b) {
    static const char *const lists[] = {"features", "targets", "classes"};
    bool same = true;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        const json_t *of_a =
            json_object_get(json_object_get(a->source->provenance, "schema"), lists[i]);
        const json_t *of_b =
            json_object_get(json_object_get(b->source->provenance, "schema"), lists[i]);
        same &= !of_a || !of_b || json_equal(of_a, of_b);
    }
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        same &= have_same_ranges(&a->network.ranges[side], &b->network.ranges[side]);
    return same;
}

static mgpu_status require_alike(const mgpu_import_part *a, const mgpu_import_part *b) {
    const char *first = a->source->path.text, *other = b->source->path.text;
    mgpu_network as_first = b->network; /* files that are ensembles may have any sizes */
    as_first.members = a->network.members;
    mgpu_difference d;
    MGPU_REQUIRE(!mgpu_networks_differ(&a->network, &as_first, false, &d),
                 "the members of an ensemble need one network, but node %d is '%s' in %s, and '%s' "
                 "in %s",
                 d.node, d.texts[0], first, d.texts[1], other);
    MGPU_REQUIRE(
        a->info.input_scale == b->info.input_scale,
        "the members of an ensemble need one input scale, but it is %g in %s, and %g in %s",
        (double)a->info.input_scale, first, (double)b->info.input_scale, other);
    MGPU_REQUIRE(have_same_names(a, b),
                 "the members of an ensemble need the same inputs and outputs, but %s and %s have "
                 "other names for them, or another order; `mgpu_ckpt list` shows both",
                 first, other);
    return MGPU_OK;
}

static void share_statistics(importer *im, mgpu_side side) {
    const mgpu_import_part *end = im->parts + im->count, *shared = im->parts;
    while (shared < end && !shared->standardizes[side])
        shared++;
    if (shared == end)
        return;
    im->shared[side] = shared;
    const size_t bytes = (size_t)columns_of(shared, side) * sizeof(double);
    for (const mgpu_import_part *p = im->parts; p < end; p++)
        im->rescales[side] |= memcmp(p->mean[side], shared->mean[side], bytes) != 0 ||
                              memcmp(p->deviation[side], shared->deviation[side], bytes) != 0;
}

/* ---- The network ---- */

static int unused_key(const mgpu_network *a, const mgpu_network *b) {
    int key = MGPU_FIRST_SPARE_KEY;
    for (int i = 0; i < a->count + b->count; i++)
        key = (int)mgpu_max(key, (i < a->count ? a->nodes[i] : b->nodes[i - a->count]).key + 1);
    return key;
}

/* The latest value, times one constant and plus another. */
static mgpu_status add_rescaling(mgpu_network *n, const mgpu_network *original, int64_t cols) {
    static const char *const words[] = {"mul", "add"};
    for (int i = 0; i < 2; i++) {
        const int value = n->count;
        MGPU_TRY(mgpu_network_add(
            n, &(mgpu_node_spec){.word = "constant",
                                 .key = unused_key(n, original),
                                 .attributes = {.fixed_kernel = true, .cols = cols}}));
        MGPU_TRY(mgpu_network_add(
            n, &(mgpu_node_spec){words[i], unused_key(n, original), {value, value + 1}, 2, {0}}));
    }
    return MGPU_OK;
}

static int nodes_before(const importer *im) {
    return im->rescales[MGPU_SIDE_INPUTS] ? RESCALING_NODES : 0;
}

static mgpu_status copy_node(mgpu_network *n, const mgpu_node *node, int shift) {
    mgpu_node_spec spec = {node->word, (int)node->key, {0}, node->input_count, node->attributes};
    for (int j = 0; j < node->input_count; j++)
        spec.inputs[j] = node->in[j]->number + shift;
    MGPU_TRY(mgpu_network_add(n, &spec));
    return mgpu_network_activate(n, node->after.activation, node->after.alpha,
                                 node->after.dropout ? node->after.keep_prob : 1);
}

static mgpu_status copy_settings(importer *im, const mgpu_network *original) {
    mgpu_network *n = &im->network;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        for (int i = 0; i < original->ranges[side].count; i++)
            MGPU_TRY(mgpu_network_name_columns(n, side, original->ranges[side].list[i].name,
                                               original->ranges[side].list[i].count));
    n->options = original->options;
    n->options.is_plain &= !im->test_rows.inputs;
    n->options.layers = NULL;
    if (original->options.layers && n->count == original->count &&
        !(n->options.layers = strdup(original->options.layers)))
        return MGPU_OUT_OF_MEMORY("the layers");
    return MGPU_OK;
}

static mgpu_status make_network(importer *im) {
    const mgpu_network *original = &im->parts->network;
    mgpu_network *n = &im->network;
    int members = 0;
    for (int i = 0; i < im->count; i++)
        members += im->parts[i].network.members;
    const mgpu_model_options names = {
        .scope = original->scope, .name = original->name, .image = mgpu_network_image(original)};
    MGPU_TRY(
        mgpu_network_begin(n, original->inputs, original->count + 2 * RESCALING_NODES, &names));
    if (im->rescales[MGPU_SIDE_INPUTS])
        MGPU_TRY(add_rescaling(n, original, original->inputs));
    for (int i = 0; i < original->count; i++)
        MGPU_TRY(copy_node(n, &original->nodes[i], nodes_before(im)));
    if (im->rescales[MGPU_SIDE_TARGETS])
        MGPU_TRY(add_rescaling(n, original, original->outputs));
    MGPU_TRY(copy_settings(im, original));
    MGPU_TRY(mgpu_network_end(n));
    return mgpu_network_set_members(n, members);
}

/* ---- The weights ---- */

static mgpu_status add_parameter(importer *im, int member, int index, float **values) {
    const mgpu_parameter *p =
        &im->network.parameters.list[mgpu_member_parameter(&im->network, member, index)];
    const mgpu_array shape = mgpu_parameter_shape(&p->info);
    void *data;
    MGPU_TRY(mgpu_tensors_add(&im->result.contents, p->name, &shape, &data));
    *values = data;
    return MGPU_OK;
}

/* Inputs go from the shared units to the member's, and outputs the other way. */
static mgpu_status add_rescaling_values(importer *im, const mgpu_import_part *p, int member,
                                        mgpu_side side) {
    const bool inputs = side == MGPU_SIDE_INPUTS;
    const mgpu_import_part *from = inputs ? im->shared[side] : p,
                           *to = inputs ? p : im->shared[side];
    const mgpu_node *nodes = im->network.nodes + (inputs ? 0 : im->network.count - RESCALING_NODES);
    float *factors, *offsets;
    MGPU_TRY(add_parameter(im, member, nodes[FACTOR].kernel, &factors));
    MGPU_TRY(add_parameter(im, member, nodes[OFFSET].kernel, &offsets));
    for (int64_t col = 0; col < columns_of(p, side); col++) {
        const double deviation = to->deviation[side][col];
        factors[col] = (float)(from->deviation[side][col] / deviation);
        offsets[col] = (float)((from->mean[side][col] - to->mean[side][col]) / deviation);
        /* Beyond this, the offset's rounding would pass 1e-5 of a deviation. */
        MGPU_REQUIRE(
            fabsf(offsets[col]) <= 128 * (inputs ? 1 : factors[col]) && isnormal(factors[col]),
            "column %" PRId64 " (from 0) of the %s has statistics in %s and %s that are too "
            "far apart for one ensemble; check that both have the same units",
            col, mgpu_side_name(side), im->shared[side]->source->path.text, p->source->path.text);
    }
    return MGPU_OK;
}

/* `own` is its number within its file. */
static mgpu_status add_member(importer *im, const mgpu_import_part *p, int own, int member) {
    for (int i = 0; i < p->network.count; i++) {
        const mgpu_node *node = &im->network.nodes[nodes_before(im) + i];
        const int parameters[] = {node->kernel, node->bias};
        for (int j = 0; j < 2; j++) {
            float *values;
            if (parameters[j] == MGPU_NO_PARAMETER)
                continue;
            MGPU_TRY(add_parameter(im, member, parameters[j], &values));
            MGPU_TRY(mgpu_import_part_values(p, own, i, j == 1, values));
        }
    }
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (im->rescales[side])
            MGPU_TRY(add_rescaling_values(im, p, member, side));
    return MGPU_OK;
}

static mgpu_status add_tensors(importer *im) {
    const mgpu_network *n = &im->network;
    int member = 0;
    for (const mgpu_import_part *p = im->parts; p < im->parts + im->count; p++)
        for (int own = 0; own < p->network.members; own++)
            MGPU_TRY(add_member(im, p, own, member++));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (im->shared[side])
            MGPU_TRY(mgpu_statistics_add_side(n, side, statistics_of(im->shared[side], side),
                                              &im->result.contents));
    return im->test_rows.inputs
               ? mgpu_test_rows_add(im->test_rows, n->inputs, n->outputs, &im->result.contents)
               : MGPU_OK;
}

/* ---- The rest ---- */

/* Where mgpu_provenance_read finds it again. Members may each have held out other rows. */
static mgpu_status add_provenance(importer *im) {
    const json_t *of = im->parts->source->provenance;
    const bool classifies =
        im->options->classifies || json_is_true(json_object_get(of, "classifies"));
    json_t *kept =
        json_pack("{s:b, s:O*}", "classifies", classifies, "schema", json_object_get(of, "schema"));
    if (!kept || (im->count == 1 && of && json_object_update_missing(kept, (json_t *)of) != 0)) {
        json_decref(kept);
        return MGPU_OUT_OF_MEMORY("the checkpoint's metadata");
    }
    json_object_del(kept, MGPU_BOUNDS_KEY);
    const mgpu_status status = mgpu_provenance_to_checkpoint(kept, &im->result.contents);
    json_decref(kept);
    return status;
}

/* An ensemble has been trained on the rows of all its members, and so needs the bounds of all. */
static mgpu_status add_bounds(importer *im) {
    uint64_t *keys = im->parts->bounds;
    for (const mgpu_import_part *p = im->parts; p < im->parts + im->count; p++) {
        if (!p->bounds)
            return MGPU_OK;
        mgpu_bounds_unite(keys, p->bounds, im->network.inputs);
    }
    return mgpu_bounds_add_table(keys, im->network.inputs, &im->result.contents);
}

/* A file's own stay true only while its function does. */
static mgpu_test_rows choose_test_rows(const mgpu_import_file *file, int count,
                                       const mgpu_import_options *o) {
    bool is_same = count == 1 && o->model->input_scale == 0;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        is_same &= !file->scalings[side].mean.data && !file->scalings[side].deviation.data;
    return is_same && !o->test_rows.inputs ? mgpu_test_rows_in(&file->source.contents)
                                           : o->test_rows;
}

static mgpu_status load_on_cpu(mgpu_source *result) {
    MGPU_TRY(mgpu_provenance_read(&result->contents, result->path.text, &result->provenance));
    mgpu_device_options where;
    mgpu_device_options_init(&where, sizeof where);
    where.name = "cpu";
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    mgpu_device *device;
    MGPU_TRY(mgpu_device_create(&where, &device));
    mgpu_model *model = NULL;
    const mgpu_status status = mgpu_source_make_model(result, device, &options, &model);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return status;
}

static mgpu_status import(importer *im, const mgpu_import_file *files, const char *path) {
    for (int i = 0; i < im->count; i++) {
        MGPU_TRY(mgpu_import_part_read(&files[i], im->options, &im->parts[i]));
        MGPU_TRY(require_alike(im->parts, &im->parts[i]));
    }
    bool standardizes[MGPU_SIDES];
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        share_statistics(im, side);
        standardizes[side] = im->shared[side] != NULL;
    }
    MGPU_REQUIRE(!im->options->classifies || !standardizes[MGPU_SIDE_TARGETS],
                 "a network whose outputs are scaled predicts values, and no classes; drop --task");
    im->test_rows = choose_test_rows(files, im->count, im->options);
    MGPU_TRY(make_network(im));
    MGPU_TRY(mgpu_description_write_network(&im->network, &im->parts->info, standardizes,
                                            &im->result.contents));
    MGPU_TRY(add_tensors(im));
    MGPU_TRY(add_provenance(im));
    MGPU_TRY(add_bounds(im));
    MGPU_TRY(mgpu_path_format(&im->result.path, "%s", path));
    MGPU_TRY(load_on_cpu(&im->result));
    MGPU_TRY(mgpu_make_folders_for(path));
    return mgpu_checkpoint_write(NULL, path, &im->result.contents);
}

mgpu_status mgpu_import(const mgpu_import_file *files, int count,
                        const mgpu_import_options *options, const char *path) {
    MGPU_REQUIRE(count > 0, "there is no file to import");
    importer im = {
        .options = options, .parts = calloc((size_t)count, sizeof *im.parts), .count = count};
    if (!im.parts)
        return MGPU_OUT_OF_MEMORY("an import");
    const mgpu_status status = import(&im, files, path);
    mgpu_source_free(&im.result);
    mgpu_network_release(&im.network);
    for (int i = 0; i < count; i++)
        mgpu_import_part_release(&im.parts[i]);
    free(im.parts);
    return status;
}
