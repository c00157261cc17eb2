// Every public function, with each argument spoilt in turn. check_every_function.py fails if one
// is missing. An argument has the name of its variable here, and the message must hold that.
#include <csignal>
#include <filesystem>

#include "tests/kernels/cases.h"
#include "tests/kernels/spoil.h"
#include "tests/network/any_network.h"
#include "tests/support/files.h"
#include "tests/support/training.h"

extern "C" {
#include "host/model/live_weights.h"
}

namespace mgpu_test {

// ---- The fields of structs

#define FIELD(name) s.add(#name, o->name)
#define UNBOUNDED_FIELD(name) s.add_unbounded(#name, o->name)
#define STRUCT(Type, ...)                                                                          \
    static void spoil(Spoils &s, [[maybe_unused]] const char *name, mgpu_##Type *&o) {             \
        __VA_ARGS__;                                                                               \
    }
#define OPTIONS(Type, ...) STRUCT(Type, s.add_size(o->size), __VA_ARGS__)

OPTIONS(device_options, FIELD(threads), FIELD(io_threads), FIELD(memory_fraction),
        UNBOUNDED_FIELD(memory_limit))
OPTIONS(activation_options, FIELD(activation), FIELD(leaky_slope), FIELD(alpha),
        FIELD(dropout_keep_prob), FIELD(step), FIELD(layer), FIELD(first_row))
OPTIONS(dense_options, FIELD(input_scale), FIELD(scratch_bytes),
        o->input.data ? FIELD(input) : void(),
        o->pre_activation.data ? FIELD(pre_activation) : void())
OPTIONS(validation_options, UNBOUNDED_FIELD(every_steps), UNBOUNDED_FIELD(patience),
        UNBOUNDED_FIELD(plateau_patience), FIELD(plateau_factor), FIELD(min_lr),
        FIELD(min_improvement))
OPTIONS(loss_options, FIELD(kind), FIELD(gradient), FIELD(total_rows), FIELD(scratch_bytes),
        FIELD(huber_delta))
OPTIONS(optimizer_options, FIELD(kind), FIELD(lr), FIELD(momentum), FIELD(beta1), FIELD(beta2),
        FIELD(eps), FIELD(weight_decay), FIELD(schedule), UNBOUNDED_FIELD(warmup_steps),
        UNBOUNDED_FIELD(decay_steps), FIELD(decay_factor), FIELD(final_lr))
OPTIONS(histogram_options, FIELD(buckets), FIELD(low), FIELD(high), FIELD(scratch_bytes))
OPTIONS(pr_options, FIELD(kind))
OPTIONS(ranks, s.add(name, o), FIELD(rank), UNBOUNDED_FIELD(count), FIELD(broadcast), FIELD(gather))
OPTIONS(comm_options, FIELD(timeout))
OPTIONS(dataset_options, FIELD(input_scale), FIELD(sample_size), UNBOUNDED_FIELD(batch_size))
OPTIONS(layer_type, FIELD(name), FIELD(outputs), FIELD(kernel_rows), FIELD(kernel_cols),
        FIELD(forward))
OPTIONS(trainer_options, FIELD(loss), FIELD(huber_delta), UNBOUNDED_FIELD(batch_size),
        FIELD(clip_norm))
OPTIONS(hook_options, UNBOUNDED_FIELD(every_steps), UNBOUNDED_FIELD(every_epochs),
        FIELD(every_seconds))
OPTIONS(step_options, FIELD(row_weights), FIELD(column_weights), FIELD(input_gradient))
OPTIONS(checkpoint_options, UNBOUNDED_FIELD(every_steps), FIELD(every_seconds),
        UNBOUNDED_FIELD(keep))
OPTIONS(warm_start_options, void())
OPTIONS(events_options, FIELD(device_bytes))
OPTIONS(summary_options, UNBOUNDED_FIELD(every_steps), UNBOUNDED_FIELD(trace_steps), FIELD(image),
        UNBOUNDED_FIELD(eval_steps), FIELD(pr_thresholds))
OPTIONS(projector_options, UNBOUNDED_FIELD(max_points), FIELD(image))
STRUCT(section, s.add(name, o), FIELD(data), FIELD(type), s.add("shape", o->shape[2]))
STRUCT(hparam, s.add(name, o), FIELD(name), FIELD(kind), FIELD(number))

static void spoil(Spoils &s, const char *name, mgpu_model_options *&o) {
    s.add_size(o->size), FIELD(inference_batch_size), FIELD(precision), FIELD(executor);
    FIELD(input_scale);
    if (!o->layer_types) // as for loading, which takes the rest from the checkpoint
        return;
    FIELD(activation), FIELD(output_activation), FIELD(leaky_slope);
    FIELD(dropout_keep_prob), FIELD(members);
    FIELD(name), FIELD(image);
    auto *type = const_cast<mgpu_layer_type *>(o->layer_types);
    spoil(s, name, type);
}

static void spoil(Spoils &s, const char *, mgpu_optimizer_arrays &arrays) {
    mgpu_optimizer_arrays *o = &arrays;
    FIELD(count), FIELD(weights), FIELD(gradients), FIELD(m), FIELD(v);
}

namespace {

// ---- The fixture

// Expects each spoilt call to be refused and to change nothing, and then the good one to work.
#define SPOIL(...) ok(spoil_each(#__VA_ARGS__, __VA_ARGS__))

std::vector<std::string> first_backend() {
    return {backends().at(0)};
}

} // namespace

class EveryFunction : public testing::TestWithParam<std::string> {
protected:
    template <class Function, class... Arguments>
    mgpu_status spoil_each(const char *text, Function function, Arguments... arguments) {
        const std::vector<std::string> names = argument_names(text);
        Spoils spoils;
        size_t i = 0;
        (spoil(spoils, names[++i].c_str(), arguments), ...);
        return refuse_and_call(names[0], spoils,
                               [&] { return call_as_c_would(function, arguments...); });
    }

    mgpu_status refuse_and_call(const std::string &function, const Spoils &spoils,
                                const std::function<mgpu_status()> &call) {
        const std::string before = state();
        for (const Spoil &each : spoils.list)
            expect_refusal(function, each, call);
        EXPECT_TRUE(state() == before) << function << " changed something, and yet refused";
        return call();
    }

    template <class T>
    static std::string bytes_of(const T *data, size_t count = 1) {
        return {reinterpret_cast<const char *>(data), data ? count * sizeof(T) : 0};
    }

    // All that a call might change.
    std::string state() const {
        std::string all = bytes_of(&out) + bytes_of(&mgpu_device_memory(device)->used);
        all += results.read() + bytes_of(mgpu_trainer_progress(trainer));
        all += mgpu_trainer_note(trainer) + bytes_of(mgpu_model_describe(model));
        for (const Table &parameter : network.read())
            all += bytes_of(parameter.values.data(), parameter.values.size());
        if (events)
            ok(mgpu_events_flush(events));
        for (const auto &file : std::filesystem::recursive_directory_iterator(root.path()))
            all += file.path().string() +
                   std::to_string(file.is_regular_file() ? file.file_size() : 0);
        return all;
    }

    // In `results`.
    template <class T>
    T *room(int64_t count) {
        T *start = reinterpret_cast<T *>(static_cast<char *>(results.data()) + used_);
        used_ += (count * static_cast<int64_t>(sizeof(T)) + 15) / 16 * 16;
        return start;
    }

    mgpu_matrix output(int64_t rows, int64_t cols, mgpu_dtype type = MGPU_F32) {
        return mgpu_matrix_packed(room<float>(rows * cols), type, rows, cols);
    }

    mgpu_matrix input(int64_t rows, int64_t cols, mgpu_dtype type = MGPU_F32) {
        return inputs_.emplace_back(owner, Table(rows, cols, 1), Layout{type});
    }

    void TearDown() override {
        mgpu_trainer_destroy(trainer);
        mgpu_events_destroy(events);
    }

    static mgpu_model_options standardizing() {
        mgpu_model_options options = model_options("3");
        options.standardize_inputs = true;
        return options;
    }

    void SetUp() override {
        const double ones[] = {1, 1, 1, 1};
        ok(mgpu_model_write_statistics(model, MGPU_SIDE_INPUTS, ones, ones, 4));
    }

    const Device owner{GetParam()};
    mgpu_device *const device = owner;
    const Memory results{owner, 4096};
    const Model network{owner, 4, 3, standardizing()};
    mgpu_model *const model = network;
    const Dataset examples{owner, {Table(2, 4), Table(2, 1), {}, {MGPU_I32}}};
    const mgpu_dataset *const dataset = examples;
    mgpu_trainer *trainer = nullptr;
    mgpu_events *events = nullptr;

    const TempDir root;
    const std::string folder_text = root / "folder", path_text = root / "model.safetensors";
    const char *const folder = folder_text.c_str(), *const path = path_text.c_str();

    // What calls give back on the host.
    struct {
        mgpu_device *device;
        mgpu_model *model, *instance;
        mgpu_dataset *dataset;
        mgpu_trainer *trainer;
        mgpu_events *events;
        mgpu_metric *metric;
        mgpu_comm *comm;
        void *memory;
        const void *weights;
        mgpu_device_info info;
        mgpu_scores scores;
        int64_t bytes, removed;
        double value, limits[4], mean[4], deviation[4];
        float values[12], curve[12];
        int count;
        char path[MGPU_PATH_BYTES];
    } out{};

private:
    std::list<Input> inputs_;
    int64_t used_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, EveryFunction, testing::ValuesIn(first_backend()));

// ---- The calls that can fail

TEST_P(EveryFunction, OfDevicesAndTheProcess) {
    auto options = defaults(mgpu_device_options_init);
    SPOIL(mgpu_device_create, &options, &out.device);
    mgpu_device_destroy(out.device);
    mgpu_device_info *infos = &out.info;
    const size_t size = sizeof out.info;
    const int capacity = 1, count = 1, signals[] = {SIGUSR1};
    SPOIL(mgpu_device_list, infos, size, unbounded(capacity), &out.count);
    const int64_t bytes = sizeof out.values;
    SPOIL(mgpu_device_alloc, device, bytes, &out.memory);
    void *to = out.memory, *from = out.values, *stream = nullptr;
    SPOIL(mgpu_device_copy, device, to, from, bytes);
    mgpu_device_free(device, out.memory);
    SPOIL(mgpu_device_set_stream, device, any(stream));
    SPOIL(mgpu_device_synchronize, device);

    SPOIL(mgpu_signals_catch, signals, unbounded(count));
    mgpu_signals_release();
    const std::shared_ptr<FILE> file(std::tmpfile(), std::fclose);
    const char *color = "red", *message = "done", *tag = "a", *parameters = "b";
    SPOIL(mgpu_log_in_color, any(file.get()), color, message);
    SPOIL(mgpu_results_append, any(path), any(0.5), tag, parameters);
}

TEST_P(EveryFunction, OfDenseLayers) {
    const struct { int64_t rows, in, out; } of = {2, 4, 3};
    SPOIL(mgpu_dense_scratch_size, device, of.rows, of.in, of.out, &out.bytes);
    const mgpu_matrix x = input(2, 4), w = input(4, 3), dy = input(2, 3);
    const mgpu_matrix y = output(2, 3), dx = output(2, 4), dw = output(4, 3);
    float *bias = nullptr, *dbias = room<float>(3);
    auto options = defaults(mgpu_dense_options_init), forward = options, backward = options;
    auto relu = defaults(mgpu_activation_options_init);
    relu.activation = MGPU_ACTIVATION_RELU;
    forward.pre_activation = output(2, 3);
    backward.activation = &relu;
    backward.input = x;
    SPOIL(mgpu_dense_forward, device, x, w, any(bias), y, &forward);
    SPOIL(mgpu_dense_backward_input, device, dy, w, dx, &backward);
    SPOIL(mgpu_dense_backward_weights, device, x, dy, dw, any(dbias), &options);
    SPOIL(mgpu_dense_backward_bias, device, dy, dbias, &options);
}

TEST_P(EveryFunction, OfRowsAndElements) {
    const mgpu_matrix x = input(2, 4), y = output(2, 4);
    const mgpu_matrix saved = x, dy = x, outputs = x, source = x, values = x;
    const mgpu_matrix dx = y, batch = y, w = y;
    const mgpu_matrix targets = input(2, 1, MGPU_I32);
    auto relu = defaults(mgpu_activation_options_init);
    relu.activation = MGPU_ACTIVATION_RELU;
    SPOIL(mgpu_activation_forward, device, x, any(nullptr), y, &relu);
    SPOIL(mgpu_activation_backward, device, saved, dy, dx, &relu);
    SPOIL(mgpu_softmax, device, x, y);
    auto *index = room<int64_t>(2);
    SPOIL(mgpu_argmax, device, x, index);
    const float scale = 2, fill = 0;
    SPOIL(mgpu_gather_rows, device, source, any(nullptr), scale, any(fill), batch);
    const int layer = 0;
    SPOIL(mgpu_glorot_uniform, device, w, any(1u), layer);

    auto loss = defaults(mgpu_loss_options_init);
    loss.gradient = y;
    auto *sums = room<mgpu_loss_sums>(1);
    SPOIL(mgpu_loss_scratch_size, device, &out.bytes);
    SPOIL(mgpu_loss, device, outputs, targets, sums, &loss);

    auto rule = defaults(mgpu_optimizer_options_init);
    const mgpu_optimizer_arrays arrays = {
        4, room<float>(4), static_cast<float *>(x.data), room<float>(4), room<float>(4), nullptr};
    const int64_t step = 0;
    SPOIL(mgpu_optimizer_update, device, arrays, step, any(nullptr), &rule);

    const mgpu_metric_kind kind = MGPU_METRIC_ACCURACY;
    SPOIL(mgpu_metric_create, device, kind, &out.metric);
    SPOIL(mgpu_metric_update, out.metric, values, targets);
    SPOIL(mgpu_metric_read, out.metric, &out.value);
    SPOIL(mgpu_metric_reset, out.metric);
    mgpu_metric_destroy(out.metric);
}

TEST_P(EveryFunction, OfStatistics) {
    const mgpu_matrix x = input(2, 4), predictions = x, images = x, labels = input(2, 4, MGPU_U8);
    const struct { mgpu_zero_counts *counts; } zeros = {room<mgpu_zero_counts>(1)};
    SPOIL(mgpu_count_zeros, device, x, zeros.counts, any(false));

    auto even = defaults(mgpu_histogram_options_init);
    even.buckets = 4;
    auto *counts = room<int64_t>(4);
    auto *sums = room<mgpu_histogram_sums>(1);
    SPOIL(mgpu_histogram_scratch_size, device, &out.bytes);
    SPOIL(mgpu_histogram, device, x, counts, sums, &even);
    SPOIL(mgpu_histogram_limits, &even, out.limits);

    auto curves = defaults(mgpu_pr_options_init);
    const int thresholds = 2, channels = 1;
    const struct { int64_t counts[4]; } host = {};
    SPOIL(mgpu_pr_count, device, predictions, labels, thresholds, counts, &curves);
    SPOIL(mgpu_pr_curve, host.counts, thresholds, out.curve);

    const mgpu_image_shape shape = {2, 2, 1};
    const int64_t down = 2, across = 1;
    const mgpu_matrix montage = output(4, 2), pixels = output(2, 4, MGPU_U8);
    SPOIL(mgpu_montage, device, images, shape, down, across, montage);
    SPOIL(mgpu_image_pixels, device, images, channels, pixels);
}

TEST_P(EveryFunction, OfCommunicators) {
    auto ranks = defaults(mgpu_ranks_init);
    ranks.sum = [](void *, float *, int64_t) { return 0; };
    ranks.broadcast = [](void *, void *, int64_t) { return 0; };
    ranks.gather = [](void *, const void *mine, void *all, int bytes) {
        std::memcpy(all, mine, bytes);
        return 0;
    };
    const ScopedVariable through_the_host("MGPU_NO_NCCL", "1");
    auto options = defaults(mgpu_comm_options_init);
    SPOIL(mgpu_comm_create, device, &ranks, &options, &out.comm);
    auto *values = room<float>(4);
    const int64_t count = 4;
    SPOIL(mgpu_comm_all_reduce_mean, out.comm, values, count);
    SPOIL(mgpu_comm_wait, out.comm);
    mgpu_comm_destroy(out.comm);

    // tests/comm makes the good call, which needs NCCL.
    EXPECT_TRUE(refused(mgpu_comm_create_from_nccl(nullptr, &out, nullptr, &out.comm), "device"));
    EXPECT_TRUE(refused(mgpu_comm_create_from_nccl(device, nullptr, nullptr, &out.comm), "nccl"));
    EXPECT_TRUE(refused(mgpu_comm_create_from_nccl(device, &out, nullptr, nullptr), ""));
}

TEST_P(EveryFunction, ThatMakeModels) {
    auto type = defaults(mgpu_layer_type_init);
    type.name = "own";
    type.forward = [](void *, const mgpu_layer_call *) { return MGPU_OK; };
    auto options = defaults(mgpu_model_options_init), loading = options;
    options.layers = "own";
    options.layer_types = &type;
    const int64_t inputs = 4, outputs = 3;
    SPOIL(mgpu_model_create, device, inputs, outputs, &options, &out.model);
    mgpu_model_destroy(out.model);
    SPOIL(mgpu_model_share, model, device, &out.instance);
    mgpu_model_destroy(out.instance);
    SPOIL(mgpu_model_save, model, path);
    SPOIL(mgpu_model_load, device, path, &loading, &out.model);
    mgpu_model_destroy(out.model);
    auto warm = defaults(mgpu_warm_start_options_init);
    SPOIL(mgpu_model_warm_start, model, path, &warm);
}

TEST_P(EveryFunction, OfEnsembles) {
    Builder builder(4);
    builder.dense(0, 3);
    const Model ensemble = builder.make(owner, model_options(""), 2);
    struct {
        mgpu_model *model;
    } joined = {ensemble};
    const mgpu_matrix inputs = input(2, 4), mean = output(2, 3), spread = output(2, 3),
                      members = output(2, 6);
    SPOIL(mgpu_model_predict_ensemble, joined.model, inputs, mean, spread, members);
}

TEST_P(EveryFunction, OfDerivatives) {
    const mgpu_matrix inputs = input(2, 4), jacobian = output(2, 12), outputs = output(2, 3);
    SPOIL(mgpu_model_jacobian, model, inputs, outputs, jacobian);
    mgpu_matrix vectors = input(2, 4), products = output(2, 3);
    SPOIL(mgpu_model_jvp, model, inputs, vectors, outputs, products);
    vectors = input(2, 3), products = output(2, 4);
    SPOIL(mgpu_model_vjp, model, inputs, vectors, outputs, products);
    auto derivatives = defaults(mgpu_derivatives_init);
    derivatives.jacobian = jacobian;
    SPOIL(mgpu_model_derivatives, model, inputs, &derivatives);
    auto gradients = defaults(mgpu_derivatives_init);
    gradients.jacobian = input(2, 12);
    mgpu_trainer_destroy(std::exchange(trainer, nullptr));
    ok(mgpu_trainer_create(model, nullptr, nullptr, &trainer));
    SPOIL(mgpu_trainer_forward_derivatives, trainer, inputs, &derivatives);
    SPOIL(mgpu_trainer_backward_derivatives, trainer, inputs, &gradients);
}

TEST_P(EveryFunction, OfModelsAndDataSets) {
    const char *name = "mlp/mlp_l0/kernel";
    int64_t count = 12;
    SPOIL(mgpu_model_read_parameter, model, name, out.values, count);
    out.values[0]++;
    SPOIL(mgpu_model_write_parameter, model, name, out.values, count);
    const mgpu_column_range *range; // the model has no names, so no call could succeed
    EXPECT_TRUE(refused(mgpu_model_find_range(nullptr, MGPU_SIDE_INPUTS, "x", &range), "model"));
    EXPECT_TRUE(refused(mgpu_model_find_range(model, MGPU_SIDE_INPUTS, nullptr, &range), "name"));
    EXPECT_TRUE(refused(mgpu_model_find_range(model, MGPU_SIDE_INPUTS, "x", nullptr), "range"));

    const mgpu_matrix inputs = input(2, 4), outputs = output(2, 3), row_weights = input(2, 1);
    const mgpu_matrix targets = input(2, 1, MGPU_I32);
    const mgpu_loss_kind loss = MGPU_LOSS_CROSS_ENTROPY;
    SPOIL(mgpu_model_predict, model, inputs, outputs);
    SPOIL(mgpu_model_evaluate, model, dataset, loss, &out.scores);

    mgpu_section section = {outputs.data, MGPU_F32, {1, 1, 2}, {1, 1, 2}};
    void *&packed = out.memory;
    for (const int64_t stride : {INT64_MIN, INT64_MAX, int64_t{1} << 62}) { // -1 is valid
        const mgpu_section far = {outputs.data, MGPU_F32, {1, 1, 2}, {1, 1, stride}};
        EXPECT_TRUE(refused(mgpu_section_acquire(model, &far, true, &packed), "strides"));
    }
    SPOIL(mgpu_section_acquire, model, &section, any(true), &packed);
    SPOIL(mgpu_section_release, model, &section, any(true), packed);

    const mgpu_side side = MGPU_SIDE_INPUTS;
    count = 4;
    SPOIL(mgpu_model_observe, model, inputs, any(targets), row_weights);
    SPOIL(mgpu_model_observe_dataset, model, dataset);
    SPOIL(mgpu_model_standardize, model, any(nullptr));
    SPOIL(mgpu_model_read_statistics, model, side, out.mean, out.deviation, count);
    SPOIL(mgpu_model_write_statistics, model, side, out.mean, out.deviation, count);
    double ends[2][4] = {}, *lowest = ends[0], *highest = ends[1], margin = 0;
    const mgpu_matrix outside = output(2, 1);
    SPOIL(mgpu_model_write_bounds, model, lowest, highest, count);
    SPOIL(mgpu_model_read_bounds, model, lowest, highest, count);
    SPOIL(mgpu_model_check_bounds, model, inputs, margin, outside);
    const mgpu_layout_text own = mgpu_model_layout(model);
    const char *layout = own.text;
    SPOIL(mgpu_model_live_weights, model, layout, &out.weights);

    auto options = defaults(mgpu_dataset_options_init);
    SPOIL(mgpu_dataset_create, device, inputs, targets, &options, &out.dataset);
    mgpu_dataset_destroy(out.dataset);
}

TEST_P(EveryFunction, OfTrainersAndCheckpoints) {
    auto options = defaults(mgpu_trainer_options_init);
    SPOIL(mgpu_trainer_create, model, any(dataset), &options, &out.trainer);
    trainer = out.trainer;
    auto when = defaults(mgpu_hook_options_init);
    const mgpu_hook_fn hook = [](void *, auto *, auto *) { return MGPU_OK; };
    SPOIL(mgpu_trainer_add_hook, trainer, hook, any(nullptr), &when);
    const char *note = "a note", *last_seen = "";
    const int64_t last_step = 1;
    SPOIL(mgpu_trainer_set_note, trainer, note);
    SPOIL(mgpu_trainer_save, trainer, path);
    SPOIL(mgpu_trainer_run, trainer, unbounded(last_step));
    SPOIL(mgpu_trainer_load, trainer, path);
    auto validating = defaults(mgpu_validation_options_init);
    SPOIL(mgpu_trainer_add_validation, trainer, any(nullptr), &validating);
    SPOIL(mgpu_trainer_validate, trainer, any(0.5));
    auto saving = defaults(mgpu_checkpoint_options_init);
    SPOIL(mgpu_trainer_use_folder, trainer, folder, &saving);
    mgpu_trainer_destroy(std::exchange(trainer, nullptr));

    const double timeout = 0;
    SPOIL(mgpu_checkpoint_latest, folder, out.path);
    SPOIL(mgpu_checkpoint_best, folder, out.path);
    SPOIL(mgpu_checkpoint_wait, folder, any(last_seen), timeout, out.path);
    SPOIL(mgpu_checkpoint_clear, folder, any(&out.removed));
}

// Each that can be the first call of a run is one here, and a refusal must not start that run.
TEST_P(EveryFunction, OfSteps) {
    const auto start_again = [&] {
        mgpu_trainer_destroy(std::exchange(trainer, nullptr));
        ok(mgpu_trainer_create(model, nullptr, nullptr, &trainer));
    };
    const mgpu_matrix inputs = input(2, 4), targets = input(2, 1, MGPU_I32), outputs = output(2, 3);
    const mgpu_matrix output_gradient = input(2, 3), input_gradient = output(2, 4);
    auto options = defaults(mgpu_step_options_init);
    options.row_weights = input(2, 1);
    options.column_weights = input(3, 1);
    options.input_gradient = input_gradient;
    start_again();
    SPOIL(mgpu_trainer_step, trainer, inputs, targets, &options);
    start_again();
    SPOIL(mgpu_trainer_accumulate, trainer, inputs, targets, &options);
    SPOIL(mgpu_trainer_discard, trainer);
    start_again();
    SPOIL(mgpu_trainer_forward, trainer, any(nullptr), inputs, outputs);
    SPOIL(mgpu_trainer_backward, trainer, any(nullptr), output_gradient, input_gradient);
    SPOIL(mgpu_trainer_update, trainer);
    SPOIL(mgpu_trainer_wait, trainer, any(&out.scores));
    SPOIL(mgpu_trainer_finish, trainer);

    const int64_t capacity = 4, rows = 2, count = 1;
    const char *name = "u";
    void *data = outputs.data;
    const mgpu_dtype type = MGPU_F32;
    start_again();
    SPOIL(mgpu_trainer_add_replay, trainer, capacity);
    SPOIL(mgpu_trainer_remember, trainer, inputs, targets, &options);
    SPOIL(mgpu_trainer_replay, trainer, rows, any(nullptr));
    SPOIL(mgpu_trainer_keep_array, trainer, name, data, type, count);
    SPOIL(mgpu_trainer_save_if_due, trainer);
    bool stop;
    SPOIL(mgpu_trainer_should_stop, trainer, &stop);
}

// An executor that plans nothing for each row takes any batch_size. Weights that must be converted
// then need room for so many floats, which in bytes would wrap round to 0.
TEST_P(EveryFunction, ThatReservesLaterStillSeesAnOverflow) {
    auto options = defaults(mgpu_trainer_options_init);
    options.batch_size = int64_t{1} << 62;
    mgpu_status status = mgpu_trainer_create(model, nullptr, &options, &trainer);
    auto weighted = defaults(mgpu_step_options_init);
    weighted.row_weights = input(2, 1, MGPU_F64);
    if (status == MGPU_OK)
        status = mgpu_trainer_step(trainer, input(2, 4), input(2, 1, MGPU_I32), &weighted);
    EXPECT_TRUE(
        fails(status, MGPU_ERROR_MEMORY, owner.is_gpu() ? "overflows" : "weights overflows"));
}

TEST_P(EveryFunction, OfEventLogs) {
    auto options = defaults(mgpu_events_options_init);
    SPOIL(mgpu_events_create, device, folder, &options, &out.events);
    events = out.events;
    const char *tag = "a", *scope = "b", *collection = "c", *name = "d", *text = "e";
    const int64_t step = 0;
    const double weight = 1;
    const float *value = out.values;
    SPOIL(mgpu_events_start, events, unbounded(step));
    SPOIL(mgpu_events_push_scope, events, scope);
    SPOIL(mgpu_events_pop_scope, events);
    SPOIL(mgpu_events_scalar, events, tag, unbounded(step), any(1.0));
    SPOIL(mgpu_events_add_to_mean, events, tag, any(1.0), weight);
    SPOIL(mgpu_events_write_means, events, unbounded(step));
    SPOIL(mgpu_events_add_to_collection, events, collection, name, value);
    SPOIL(mgpu_events_write_collection, events, collection, unbounded(step));
    SPOIL(mgpu_events_text, events, tag, unbounded(step), text);
    mgpu_hparam list[] = {{"rate", MGPU_HPARAM_NUMBER, 1, nullptr}};
    const int count = 1, thresholds = 2;
    SPOIL(mgpu_events_hparams, events, list, unbounded(count));

    // A message names an array by its tag.
    const mgpu_matrix x = input(2, 4), predictions = x, labels = input(2, 4, MGPU_U8);
    tag = "x";
    const mgpu_image_shape image = {2, 2, 1};
    const int64_t down = 2, across = 1;
    const mgpu_pr_kind kind = MGPU_PR_PROBABILITIES;
    SPOIL(mgpu_events_histogram, events, tag, unbounded(step), x);
    SPOIL(mgpu_events_layer, events, tag, unbounded(step), x);
    SPOIL(mgpu_events_images, events, tag, unbounded(step), x, image);
    SPOIL(mgpu_events_montage, events, tag, unbounded(step), x, image, down, across);
    SPOIL(mgpu_events_pr_curves, events, tag, unbounded(step), predictions, labels, kind,
          thresholds);
    SPOIL(mgpu_events_commit, events);
    SPOIL(mgpu_events_flush, events);

    ok(mgpu_trainer_create(model, dataset, nullptr, &trainer));
    auto summaries = defaults(mgpu_summary_options_init);
    SPOIL(mgpu_trainer_add_summaries, trainer, events, &summaries);
}

TEST_P(EveryFunction, OfTheProjector) {
    const std::string words = root / "words.txt";
    write_file(words, "one\ntwo\n");
    ok(mgpu_model_save(model, path));
    const char *checkpoint = path, *tensor = "mlp/mlp_l0/kernel", *labels = words.c_str();
    const int layer = 0;
    auto options = defaults(mgpu_projector_options_init);
    SPOIL(mgpu_projector_write_tensor, folder, checkpoint, tensor, &options);
    SPOIL(mgpu_projector_write_activations, folder, model, dataset, layer, &options);
    SPOIL(mgpu_projector_write_labels, folder, labels);
}

// ---- The calls that cannot

// NULL, and a size with no room for itself, are left alone.
template <class Options>
static void expect_harmless(void (*init)(Options *, size_t)) {
    init(nullptr, sizeof(Options));
    Options options;
    options.size = 1;
    init(&options, sizeof(size_t) - 1);
    EXPECT_EQ(options.size, 1);
    init(&options, sizeof options);
    EXPECT_EQ(options.size, sizeof options);
}

TEST(EveryOtherFunction, ThatFillsOptionsTakesNull) {
    expect_harmless(mgpu_activation_options_init);
    expect_harmless(mgpu_checkpoint_options_init);
    expect_harmless(mgpu_comm_options_init);
    expect_harmless(mgpu_dataset_options_init);
    expect_harmless(mgpu_dense_options_init);
    expect_harmless(mgpu_device_options_init);
    expect_harmless(mgpu_events_options_init);
    expect_harmless(mgpu_histogram_options_init);
    expect_harmless(mgpu_hook_options_init);
    expect_harmless(mgpu_layer_type_init);
    expect_harmless(mgpu_loss_options_init);
    expect_harmless(mgpu_model_options_init);
    expect_harmless(mgpu_optimizer_options_init);
    expect_harmless(mgpu_pr_options_init);
    expect_harmless(mgpu_projector_options_init);
    expect_harmless(mgpu_ranks_init);
    expect_harmless(mgpu_step_options_init);
    expect_harmless(mgpu_derivatives_init);
    expect_harmless(mgpu_summary_options_init);
    expect_harmless(mgpu_trainer_options_init);
    expect_harmless(mgpu_validation_options_init);
    expect_harmless(mgpu_warm_start_options_init);
}

TEST(EveryOtherFunction, TakesNullToo) {
    mgpu_set_last_error(nullptr);
    EXPECT_EQ(mgpu_trainer_validation(nullptr), nullptr);
    EXPECT_EQ(mgpu_model_output_scores(nullptr, 0), nullptr);
    mgpu_comm_destroy(nullptr);
    mgpu_dataset_destroy(nullptr);
    mgpu_device_destroy(nullptr);
    mgpu_device_free(nullptr, nullptr);
    mgpu_events_destroy(nullptr);
    mgpu_metric_destroy(nullptr);
    mgpu_model_destroy(nullptr);
    mgpu_trainer_destroy(nullptr);
    mgpu_trainer_request_stop(nullptr);
    mgpu_signals_release();
    EXPECT_STREQ(mgpu_last_error(), "");

    EXPECT_FALSE(mgpu_ranks_timed_out());
    EXPECT_EQ(mgpu_comm_rank(nullptr), 0);
    EXPECT_EQ(mgpu_comm_size(nullptr), 1);
    EXPECT_EQ(mgpu_device_describe(nullptr), nullptr);
    EXPECT_EQ(mgpu_device_memory(nullptr), nullptr);
    EXPECT_EQ(mgpu_device_stream(nullptr), nullptr);
    EXPECT_EQ(mgpu_model_describe(nullptr), nullptr);
    EXPECT_EQ(mgpu_model_parameter(nullptr, 0), nullptr);
    EXPECT_EQ(mgpu_model_range(nullptr, MGPU_SIDE_INPUTS, 0), nullptr);
    EXPECT_EQ(mgpu_trainer_executor(nullptr), MGPU_EXECUTOR_AUTO);
    EXPECT_STREQ(mgpu_trainer_note(nullptr), "");
    EXPECT_EQ(mgpu_trainer_progress(nullptr), nullptr);
    EXPECT_EQ(mgpu_trainer_sizes(nullptr), nullptr);
    EXPECT_EQ(mgpu_optimizer_learning_rate(nullptr, 0), 0.001);
    EXPECT_TRUE(std::isnan(mgpu_optimizer_learning_rate(nullptr, -1)));
    EXPECT_EQ(reinterpret_cast<const char *(*)(int)>(mgpu_executor_name)(-1), nullptr);
    EXPECT_EQ(mgpu_signals_caught(), 0);
    EXPECT_STRNE(mgpu_version(), "");

    testing::internal::CaptureStderr();
    mgpu_log_nowhere(nullptr, MGPU_LOG_WARNING, nullptr);
    mgpu_log_to_file(nullptr, MGPU_LOG_INFO, nullptr);
    EXPECT_EQ(testing::internal::GetCapturedStderr().back(), '\n');
}

} // namespace mgpu_test
