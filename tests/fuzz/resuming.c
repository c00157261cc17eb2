#include "tests/fuzz/resuming.h"

#include "host/core/sizes.h"
#include "mgpu/mgpu.h"
#include "tests/fuzz/models.h"

static mgpu_matrix inputs(void) {
    static const float values[3][2] = {{0, 1}, {1, 0}, {1, 1}};
    return mgpu_matrix_packed(values, MGPU_F32, 3, 2);
}

static mgpu_matrix labels(void) {
    static const int32_t values[3] = {0, 1, 1};
    return mgpu_matrix_packed(values, MGPU_I32, 3, 1);
}

static mgpu_dataset *make_dataset(void) {
    mgpu_dataset *dataset;
    CHECK_OK(mgpu_dataset_create(the_device(), inputs(), labels(), NULL, &dataset));
    return dataset;
}

static mgpu_status do_nothing(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)user, (void)p, (void)scores;
    return MGPU_OK;
}

static mgpu_trainer *make_trainer(const mgpu_model_options *shape, const mgpu_dataset *dataset,
                                  mgpu_optimizer_kind kind) {
    mgpu_model *model;
    CHECK_OK(mgpu_model_create(the_device(), 2, 2, shape, &model));
    mgpu_optimizer_options optimizer;
    mgpu_optimizer_options_init(&optimizer, sizeof optimizer);
    optimizer.kind = kind;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.optimizer = &optimizer;
    options.batch_size = 2;
    mgpu_trainer *trainer;
    CHECK_OK(mgpu_trainer_create(model, dataset, &options, &trainer));
    return trainer;
}

/* It has a hook with a name, whose scores a checkpoint restores. */
static mgpu_trainer *make_validated_trainer(void) {
    const mgpu_model_options shape = small_options();
    mgpu_trainer *trainer = make_trainer(&shape, make_dataset(), MGPU_OPTIMIZER_MOMENTUM);
    mgpu_hook_options hook;
    mgpu_hook_options_init(&hook, sizeof hook);
    hook.name = "log";
    hook.every_epochs = 1;
    CHECK_OK(mgpu_trainer_add_hook(trainer, do_nothing, NULL, &hook));
    mgpu_validation_options validation;
    mgpu_validation_options_init(&validation, sizeof validation);
    validation.patience = 3;
    validation.plateau_patience = 1;
    CHECK_OK(mgpu_trainer_add_validation(trainer, make_dataset(), &validation));
    return trainer;
}

static mgpu_trainer *make_online_trainer(void) {
    static double field[2];
    mgpu_model_options shape = small_options();
    shape.layers = "res(2)";
    shape.members = 2;
    mgpu_trainer *trainer = make_trainer(&shape, NULL, MGPU_OPTIMIZER_SGD);
    CHECK_OK(mgpu_trainer_add_replay(trainer, 2));
    CHECK_OK(mgpu_trainer_keep_array(trainer, "field", field, MGPU_F64, 2));
    return trainer;
}

/* What a trainer takes, it must be able to save and take again. */
static void save_and_load(mgpu_trainer *trainer) {
    const char *again = scratch_path("resumed");
    (void)ACCEPTS(mgpu_trainer_wait(trainer, NULL)); /* which reports a divergence */
    CHECK_OK(mgpu_trainer_save(trainer, again));
    CHECK_OK(mgpu_trainer_load(trainer, again));
}

void try_resuming(const char *path) {
    static mgpu_trainer *validated, *online;
    if (!validated) {
        validated = make_validated_trainer();
        online = make_online_trainer();
    }
    if (ACCEPTS(mgpu_trainer_load(validated, path))) {
        const int64_t step = mgpu_trainer_progress(validated)->step;
        (void)ACCEPTS(mgpu_trainer_run(validated, mgpu_size_add(step, 3)));
        save_and_load(validated);
    }
    if (ACCEPTS(mgpu_trainer_load(online, path))) {
        (void)ACCEPTS(mgpu_trainer_replay(online, 3, NULL));
        (void)ACCEPTS(mgpu_trainer_remember(online, inputs(), labels(), NULL));
        (void)ACCEPTS(mgpu_trainer_step(online, inputs(), labels(), NULL));
        save_and_load(online);
    }
}
