
#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "tools/common/data.h"
#include "tools/common/inference.h"
#include "tools/common/recorded.h"
#include "tools/common/source.h"
#include "tools/mgpu_ckpt/commands.h"

enum { DEFAULT_ROWS = 10000 };

typedef struct projector_options {
    foreign_options foreign;
    flag_value checkpoint, tensor, transpose, layer, data, test_data, input_scale;
    flag_value labels, image_shape, points, name, log_dir;
} projector_options;

/* clang-format off */
#define OPTION(...) FLAG_OF(projector_options, __VA_ARGS__)

static const flag flags[] = {
    FLAG_OPERAND_OF(projector_options, checkpoint, "CHECKPOINT"),
    OPTION(TEXT, tensor, "NAME", "a point for each row of this tensor, in place of activations"),
    OPTION(SWITCH, transpose, NULL, "a point for each of its columns, which are a kernel's units"),
    OPTION(INTEGER, layer, "N", "a point for each test row: the output of the layer mlp_lN (the last "
           "hidden one)", .max = UINT16_MAX),
    OPTION(TEXT, data, "NAME|PATH", "as for mgpu_train (the run's, else fashion-mnist)",
           .synonym = "dataset"),
    OPTION(TEXT, test_data, "NAME|PATH", "(the one beside the data, else a held-out tenth)"),
    OPTION(REAL, input_scale, "X", "(the checkpoint's; else 1/255 for bytes, else 1)",
           .above_min = true),
    OPTION(TEXT, labels, "FILE", "a word for each point of the tensor, or each class: a word a "
           "line, or a dictionary.pkl", .synonym = "dictionary"),
    OPTION(TEXT, image_shape, "HxW[xC]", "show each point of the tensor, or each input, as an image "
           "(the data's shape)"),
    OPTION(INTEGER, points, "N", "only the first N; 0: all (all of a tensor, or 10000 rows)"),
    OPTION(TEXT, name, "NAME", "in TensorBoard (the tensor's or the layer's)"),
    OPTION(TEXT, log_dir, "DIR", "where to write (the checkpoint's folder)", .synonym = "output-dir"),
    FOREIGN_FLAGS,
};
/* clang-format on */

typedef struct projection {
    console *console;
    projector_options given;
    mgpu_projector_options options;
    mgpu_source source;
    mgpu_path folder;

    /* For activations. */
    json_t *record;
    recorded_model recorded;
    mgpu_device *device;
    mgpu_model *model;
    mgpu_data data;
    mgpu_dataset *test_set;
} projection;

static mgpu_status parse_image_shape(const char *text, mgpu_image_shape *shape) {
    int64_t sizes[3] = {0, 0, 1};
    const char *at = text;
    int count = 0;
    for (bool more = true; more && count < 3; at += more) {
        const int64_t size = mgpu_take_integer(&at);
        sizes[count++] = size < 1000000 ? size : 0;
        more = count < 3 && *at && strchr("xX,", *at);
    }
    MGPU_REQUIRE(!*at && sizes[0] > 0 && sizes[1] > 0 && sizes[2] > 0,
                 "--image-shape cannot be '%.200s'; write it as 28x28, or 32x32x3", text);
    *shape = (mgpu_image_shape){sizes[0], sizes[1], (int)sizes[2]};
    return MGPU_OK;
}

static mgpu_status validate_options(projection *p) {
    const projector_options *o = &p->given;
    MGPU_REQUIRE(
        !o->tensor.set || !(o->layer.set || o->data.set || o->test_data.set || o->input_scale.set),
        "--layer, --data, --test-data and --input-scale have no effect with --tensor; drop "
        "them, or drop that for a layer's activations");
    MGPU_REQUIRE(o->tensor.set || !o->transpose.integer,
                 "--transpose has no effect without --tensor; add that, or drop it");
    mgpu_projector_options_init(&p->options, sizeof p->options);
    p->options.name = o->name.text;
    p->options.labels = o->labels.text;
    p->options.transpose = o->transpose.integer;
    p->options.max_points = o->points.set || o->tensor.set ? o->points.integer : DEFAULT_ROWS;
    return o->image_shape.set ? parse_image_shape(o->image_shape.text, &p->options.image) : MGPU_OK;
}

/* On the CPU, since one pass over a test set is over before a GPU would be open. */
static mgpu_status load_model_and_data(projection *p) {
    projector_options *o = &p->given;
    mgpu_device_options device;
    mgpu_device_options_init(&device, sizeof device);
    device.name = "cpu";
    MGPU_TRY(mgpu_device_create(&device, &p->device));
    MGPU_TRY(foreign_check(&o->foreign, &p->source));
    const mgpu_model_options model = foreign_model_options(&o->foreign);
    MGPU_TRY(mgpu_source_make_model(&p->source, p->device, &model, &p->model));

    const recorded_model *recorded = &p->recorded;
    MGPU_TRY(recorded_model_read(&p->source, &p->recorded));
    recorded_data(&p->source, &o->data, &o->test_data, &p->record);
    mgpu_data_request request = recorded_request(recorded);
    request.source = (mgpu_data_source){.data = o->data.text, .test_data = o->test_data.text};
    request.logger = (mgpu_logger){console_log, p->console};
    MGPU_TRY(recorded_load_test(&p->source, &p->recorded, request, &p->data));
    mgpu_dataset_options options;
    mgpu_dataset_options_init(&options, sizeof options);
    MGPU_TRY(input_scale_choose(&o->input_scale, recorded->info.input_scale, &p->data.test.inputs,
                                !o->data.given && !o->test_data.given, &options.input_scale));
    return mgpu_split_dataset(&p->data.test, p->device, &options, &p->test_set);
}

static void choose_pictures(projection *p) {
    const int64_t rows = p->data.test.inputs.shape[0], most = p->options.max_points;
    const mgpu_image_shape shape = shown_shape_of(&p->data.test.inputs);
    if (mgpu_sprite_fits(most > 0 ? mgpu_min(most, rows) : rows, shape))
        p->options.image = shape;
    else
        console_warning(p->console, "the images are left out, as so many do not fit in a sprite; "
                                    "give fewer --points to see them");
}

static mgpu_status project_activations(projection *p) {
    MGPU_TRY(load_model_and_data(p));
    if (!p->given.image_shape.set)
        choose_pictures(p);
    const flag_value *layer = &p->given.layer;
    const int64_t chosen =
        layer->set ? layer->integer : mgpu_model_outline_of(p->model).last_hidden;
    return mgpu_projector_write_activations(p->folder.text, p->model, p->test_set, (int)chosen,
                                            &p->options);
}

static mgpu_status project(projection *p) {
    const projector_options *o = &p->given;
    MGPU_TRY(validate_options(p));
    MGPU_TRY(
        as_bad_input(source_read(o->checkpoint.text, LAYER_HINTS_IN(&o->foreign), &p->source)));
    mgpu_source_log_choice(&p->source, &(mgpu_logger){console_log, p->console});
    MGPU_TRY(o->log_dir.set ? mgpu_path_format(&p->folder, "%s", o->log_dir.text)
                            : mgpu_path_folder(p->source.path.text, &p->folder));
    MGPU_TRY(o->tensor.set ? mgpu_projector_write_source(p->folder.text, &p->source, o->tensor.text,
                                                         &p->options)
                           : project_activations(p));
    console_line(p->console, "wrote %s/projector_config.pbtxt, from %s", p->folder.text,
                 p->source.path.text);
    return MGPU_OK;
}

static int run(console *c, const void *values) {
    projection p = {.console = c, .given = *(const projector_options *)values};
    const int exit_status = program_end(c, project(&p));
    mgpu_dataset_destroy(p.test_set);
    mgpu_data_free(&p.data);
    mgpu_model_destroy(p.model);
    mgpu_device_destroy(p.device);
    json_decref(p.record);
    mgpu_schema_free(&p.recorded.schema);
    mgpu_source_free(&p.source);
    return exit_status;
}

const command projector_command = {
    "projector",
    "CHECKPOINT [OPTION]...",
    "Writes a layer's activations, or a tensor, as points for TensorBoard's projector.",
    {flags, sizeof flags / sizeof *flags},
    sizeof(projector_options),
    run};
