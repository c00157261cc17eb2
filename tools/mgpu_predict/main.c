/* mgpu_predict: writes a model's predictions for the rows of a file. See docs/tools.md. */
#include <inttypes.h>
#include <math.h>

#include "host/core/mapping.h"
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "mgpu/bounds.h"
#include "mgpu/ensemble.h"
#include "tools/common/data.h"
#include "tools/common/program.h"
#include "tools/common/recorded.h"
#include "tools/common/source.h"
#include "tools/mgpu_predict/jacobian.h"
#include "tools/mgpu_predict/options.h"
#include "tools/mgpu_predict/output.h"
#include "tools/mgpu_predict/tally.h"

enum { OUTPUTS_AT_ONCE = 1 << 20 };

typedef enum answer { CLASSES, VALUES, PROBABILITIES, LOGITS, OUTSIDE } answer;

typedef struct predictor {
    console *console;
    predict_options options;
    mgpu_source source;
    recorded_model recorded;
    answer answer;
    bool gives_probabilities; /* the network itself does */
    mgpu_data data;
    mgpu_device *device;
    mgpu_model *model;
    mgpu_array outputs; /* of the rows in hand */
    mgpu_array means;   /* likewise, if those are an ensemble's spread or members */
    json_t *names;      /* of their columns; may be NULL */
    output output;
    jacobian_file jacobian;
    tally tally; /* of a spread, or of counts outside the bounds */
} predictor;

static mgpu_status choose_outside(predictor *p) {
    p->answer = OUTSIDE;
    MGPU_REQUIRE(json_object_get(p->source.provenance, MGPU_BOUNDS_KEY),
                 "%s has no bounds of its inputs, as it was trained elsewhere, by release 0.1, or "
                 "not at all; train it further on its data, as with mgpu_train --warm-start-from",
                 p->source.path.text);
    return MGPU_OK;
}

static mgpu_status choose_answer(predictor *p) {
    if (p->options.outside_bounds.integer)
        return choose_outside(p);
    const flag_value *given = &p->options.task;
    mgpu_task task = p->recorded.task;
    MGPU_REQUIRE(!given->set || task == MGPU_TASK_FROM_TARGETS || task == given->integer,
                 "--task %s contradicts %s; drop the option", given->text, p->source.path.text);
    if (given->set)
        task = (mgpu_task)given->integer;
    const bool sigmoid = p->recorded.info.loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
    p->answer = task == MGPU_TASK_CLASSIFY ? CLASSES : sigmoid ? PROBABILITIES : VALUES;
    if (p->source.is_graph && !given->set) /* as other programs would run it */
        p->answer = VALUES;
    const flag_value *ensemble = &p->options.ensemble;
    MGPU_REQUIRE(ensemble->integer == ENSEMBLE_MEAN || p->recorded.info.members > 1,
                 "--ensemble %s has no effect, as %s is no ensemble; drop it", ensemble->text,
                 p->source.path.text);
    if (ensemble->integer != ENSEMBLE_MEAN && p->answer != VALUES)
        p->answer = LOGITS;
    if (!p->options.logits.integer)
        return MGPU_OK;
    MGPU_REQUIRE(task == MGPU_TASK_CLASSIFY || sigmoid ||
                     p->recorded.task == MGPU_TASK_FROM_TARGETS,
                 "--logits has no effect, as %s predicts values; drop it", p->source.path.text);
    p->answer = LOGITS;
    return MGPU_OK;
}

static mgpu_status choose_missing_rules(const predictor *p, mgpu_missing_rules *rules) {
    const predict_options *o = &p->options;
    missing_flags_apply(&o->missing_value, &o->drop_missing, rules);
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(&p->source.contents, p->source.path.text, saved));
    const double scale = o->input_scale.set ? o->input_scale.real : p->recorded.info.input_scale;
    rules->usual_inputs = (mgpu_usual_values){
        saved[MGPU_SIDE_INPUTS].mean, saved[MGPU_SIDE_INPUTS].deviation, scale > 0 ? scale : 1};
    return MGPU_OK;
}

static mgpu_status prepare(predictor *p) {
    const predict_options *o = &p->options;
    const mgpu_logger logger = {console_log, p->console};
    MGPU_TRY(as_bad_input(
        source_read(o->model.text, LAYER_HINTS_IN(&o->inference.foreign), &p->source)));
    mgpu_source_log_choice(&p->source, &logger);
    MGPU_TRY(foreign_check(&o->inference.foreign, &p->source));
    MGPU_TRY(recorded_model_read(&p->source, &p->recorded));
    MGPU_TRY(choose_answer(p));
    mgpu_data_request request = recorded_request(&p->recorded);
    request.source.data = o->input.text;
    request.input_columns = o->input_columns.text;
    request.feature_dims = o->feature_dims.text;
    request.ignored_columns = o->ignore_columns.text;
    request.logger = logger;
    MGPU_TRY(choose_missing_rules(p, &request.missing));
    MGPU_TRY(data_load(request, &p->recorded.schema, NULL, &p->data));
    MGPU_TRY(require_image_shape(&p->data.test.inputs, p->recorded.info.image));
    float scale;
    MGPU_TRY(input_scale_choose(&o->input_scale, p->recorded.info.input_scale, &p->data.test.inputs,
                                false, &scale));
    MGPU_TRY(inference_open_device(&o->inference, p->console, &p->device));
    return inference_make_model(&o->inference, &p->source, p->device,
                                mgpu_min(o->batch_size.integer, p->data.test.inputs.shape[0]),
                                scale, &p->model);
}

static void set_to_nan(const mgpu_array *outputs, int64_t index) {
    if (outputs->type == MGPU_ELEMENT_F64)
        ((double *)outputs->data)[index] = NAN;
    else
        ((float *)outputs->data)[index] = NAN;
}

static mgpu_status call_model(predictor *p, mgpu_matrix inputs) {
    const mgpu_matrix outputs = mgpu_matrix_rows(mgpu_data_matrix(&p->outputs), 0, inputs.rows);
    if (p->answer == OUTSIDE)
        return mgpu_model_check_bounds(p->model, inputs, p->options.bounds_margin.real, outputs);
    const int64_t wanted = p->options.ensemble.integer;
    if (wanted == ENSEMBLE_MEAN)
        return mgpu_model_predict(p->model, inputs, outputs);
    const mgpu_matrix means = mgpu_matrix_rows(mgpu_data_matrix(&p->means), 0, inputs.rows),
                      none = {0};
    return mgpu_model_predict_ensemble(p->model, inputs, means,
                                       wanted == ENSEMBLE_SPREAD ? outputs : none,
                                       wanted == ENSEMBLE_MEMBERS ? outputs : none);
}

/* How many sets of outputs a row of the file has. */
static int64_t members_written(const predictor *p) {
    return p->options.ensemble.integer == ENSEMBLE_MEMBERS ? p->recorded.info.members : 1;
}

/* Into the start of `outputs`. */
static mgpu_status predict_rows(predictor *p, int64_t first, int64_t count) {
    const mgpu_array *inputs = &p->data.test.inputs;
    MGPU_TRY(call_model(p, mgpu_matrix_rows(mgpu_data_matrix(inputs), first, count)));
    const int64_t columns = p->outputs.shape[1];
    for (int64_t i = 0; i < count * columns; i++)
        if (p->data.is_missing && p->data.is_missing[first + i / columns])
            set_to_nan(&p->outputs, i);
        else if (!isfinite(mgpu_array_get(&p->outputs, i)))
            return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                             "the prediction for row %" PRId64
                             " (from 0) of %s is not finite; check that row's scale",
                             first + i / columns, p->options.input.text);
    return mgpu_mapping_check(inputs->mapping);
}

/* For whole passes, and at least one. Standardised targets may lie far from 0, where a float would
 * lose what the network has learnt. */
static mgpu_status allocate_outputs(predictor *p, int64_t rows) {
    const int64_t columns =
        p->answer == OUTSIDE ? 1 : members_written(p) * p->recorded.schema.outputs;
    const int64_t pass = mgpu_min(rows, p->options.batch_size.integer);
    const int64_t passes = mgpu_max(1, OUTPUTS_AT_ONCE / columns / pass);
    const bool doubles = p->answer == VALUES && p->recorded.standardizes_targets;
    p->outputs = (mgpu_array){.type = doubles ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32,
                              .rank = 2,
                              .shape = {mgpu_min(rows, passes * pass), columns}};
    p->means = p->outputs;
    p->means.shape[1] = p->recorded.schema.outputs;
    if (p->options.ensemble.integer != ENSEMBLE_MEAN)
        MGPU_TRY(mgpu_array_allocate(&p->means, "the predictions"));
    return mgpu_array_allocate(&p->outputs, "the predictions");
}

/* The first of equals. A single output is for the second class, which it picks above `threshold`.
 */
static int64_t class_of(const float *logits, int64_t count, float threshold) {
    if (isnan(logits[0]))
        return NO_CLASS;
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return count == 1 ? logits[0] > threshold : best;
}

static mgpu_status add_classes(predictor *p, int64_t rows) {
    const int64_t columns = p->outputs.shape[1];
    const float *logits = p->outputs.data;
    const float threshold = p->gives_probabilities ? 0.5f : 0;
    for (int64_t row = 0; row < rows; row++)
        MGPU_TRY(
            output_add_class(&p->output, class_of(logits + row * columns, columns, threshold)));
    return MGPU_OK;
}

static mgpu_status add_values(predictor *p, int64_t rows) {
    float *values = p->outputs.data;
    const bool squashes = p->answer == PROBABILITIES && !p->gives_probabilities;
    for (int64_t i = 0; squashes && i < rows * p->outputs.shape[1]; i++)
        values[i] = (float)(1 / (1 + exp(-(double)values[i])));
    if (p->answer == OUTSIDE || p->options.ensemble.integer == ENSEMBLE_SPREAD)
        tally_add(&p->tally, &p->recorded.schema, p->model, &p->outputs, rows);
    return output_add_values(&p->output, &p->outputs, rows);
}

static mgpu_status begin_output(predictor *p, int64_t rows) {
    const char *path = p->options.output.text;
    const mgpu_schema *schema = &p->recorded.schema;
    MGPU_TRY(mgpu_make_folders_for(path));
    p->output.data = &p->data;
    p->output.schema = schema;
    p->output.suffix = p->options.ensemble.integer == ENSEMBLE_SPREAD ? "_spread" : "";
    if (p->answer == CLASSES)
        return output_begin_classes(&p->output, path, rows);
    mgpu_array whole = {.type = p->outputs.type,
                        .rank = members_written(p) > 1 ? 3 : 2,
                        .shape = {rows, members_written(p)}};
    whole.shape[whole.rank - 1] = p->answer == OUTSIDE ? 1 : schema->outputs;
    const bool of_classes = p->recorded.task == MGPU_TASK_CLASSIFY && schema->outputs > 1;
    p->names = p->answer == OUTSIDE ? json_pack("[s]", "outside")
                                    : json_incref(of_classes ? schema->classes : schema->targets);
    if (!p->names)
        p->names = mgpu_source_column_names(&p->source, MGPU_SIDE_TARGETS);
    return output_begin_values(&p->output, path, &whole, p->names,
                               p->answer == LOGITS && !p->gives_probabilities ? "logit" : "value");
}

static mgpu_status write_output(predictor *p, int64_t rows) {
    MGPU_TRY(allocate_outputs(p, rows));
    MGPU_TRY(begin_output(p, rows));
    for (int64_t first = 0; first < rows; first += p->outputs.shape[0]) {
        const int64_t count = mgpu_min(p->outputs.shape[0], rows - first);
        MGPU_TRY(predict_rows(p, first, count));
        MGPU_TRY(p->answer == CLASSES ? add_classes(p, count) : add_values(p, count));
    }
    return output_finish(&p->output);
}

/* Neither takes its name until both are whole. */
static mgpu_status write_output_and_jacobian(predictor *p, int64_t rows) {
    p->jacobian =
        (jacobian_file){.options = &p->options,
                        .data = &p->data,
                        .model = p->model,
                        .doubles = p->recorded.standardizes_targets,
                        .of_sigmoid = p->answer == PROBABILITIES && !p->gives_probabilities};
    MGPU_TRY(jacobian_write(&p->jacobian));
    MGPU_TRY(write_output(p, rows));
    MGPU_TRY(output_finish(&p->jacobian.output));
    console_info(p->console, "wrote the Jacobians of the %s to %s",
                 p->answer == CLASSES && !p->gives_probabilities ? "logits" : "outputs",
                 p->options.jacobian.text);
    return MGPU_OK;
}

static mgpu_status predict(predictor *p) {
    static const char *const names[] = {[CLASSES] = "classes",
                                        [VALUES] = "values",
                                        [PROBABILITIES] = "probabilities",
                                        [LOGITS] = "logits",
                                        [OUTSIDE] = "counts of inputs outside the bounds"};
    MGPU_TRY(prepare(p));
    p->gives_probabilities = mgpu_model_outline_of(p->model).gives_probabilities;
    const int64_t rows = p->data.test.inputs.shape[0];
    MGPU_TRY(p->options.jacobian.set ? write_output_and_jacobian(p, rows) : write_output(p, rows));
    if (p->answer == OUTSIDE)
        tally_print_outside(&p->tally, p->console);
    else
        tally_print_spread(&p->tally, p->console, &p->recorded.schema, p->model);
    console_info(p->console, "wrote the %s of %" PRId64 " rows to %s, from %s",
                 p->options.ensemble.integer == ENSEMBLE_MEAN ? names[p->answer]
                                                              : p->options.ensemble.text,
                 rows, p->options.output.text, p->source.path.text);
    return MGPU_OK;
}

MGPU_API int mgpu_predict_main(int argc, char **argv) {
    console c = console_open("mgpu_predict");
    predictor p = {.console = &c};
    mgpu_status status = predict_options_parse(&c, argc, argv, &p.options);
    if (status == MGPU_OK && !p.options.answered)
        status = predict(&p);
    const int exit_status = program_end(&c, status);
    output_release(&p.output);
    jacobian_release(&p.jacobian);
    json_decref(p.names);
    mgpu_array_free(&p.outputs);
    mgpu_array_free(&p.means);
    mgpu_model_destroy(p.model);
    mgpu_device_destroy(p.device);
    mgpu_data_free(&p.data);
    mgpu_schema_free(&p.recorded.schema);
    mgpu_source_free(&p.source);
    return exit_status;
}
