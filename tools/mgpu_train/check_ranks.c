#include "tools/mgpu_train/check_ranks.h"

#include "tools/mgpu_train/parse_options.h"

static mgpu_status follow(train_options *options, json_t *choices) {
    /* Only a drawn seed has no text. */
    if (!options->seed.text)
        options->seed.integer = json_integer_value(json_object_get(choices, "seed"));
    json_object_del(choices, "seed");
    return options_adopt(options, choices);
}

mgpu_status ranks_follow_leader(world *w, train_options *options, json_t *adopted) {
    if (w->ranks.count == 1)
        return MGPU_OK;
    json_t *all = options_to_json(options);
    json_t *mine = json_pack(
        "{s:I, s:O, s:O, s:O, s:O, s:O*}", "seed", (json_int_t)options->seed.integer, "run_name",
        json_object_get(all, "run_name"), "model_dir", json_object_get(all, "model_dir"),
        "missing_value", json_object_get(all, "missing_value"), "derivative_weight",
        json_object_get(all, "derivative_weight"), "standardize",
        options->standardize.set ? json_object_get(all, "standardize") : NULL);
    json_decref(all);
    json_object_update(mine, adopted);
    json_t *leaders;
    mgpu_status status = world_share(w, mine, &leaders);
    if (status == MGPU_OK && !world_leads(w))
        status = follow(options, leaders);
    json_decref(leaders);
    json_decref(mine);
    return world_agree(w, status);
}

/* The options, with the data's contents in place of its paths. Machines may differ in the rest. */
static json_t *describe(const train_options *options, const data_digests *data) {
    static const char *const local[] = {"devices",         "threads",      "io_threads",
                                        "memory_fraction", "memory_limit", "no_memory_growth"};
    json_t *job = options_to_json(options);
    for (size_t i = 0; i < sizeof local / sizeof *local; i++)
        json_object_del(job, local[i]);
    json_object_set_new(job, "dry_run", json_boolean(options->dry_run.integer));
    json_object_set_new(job, "data", json_string(mgpu_digest_text(&data->train).text));
    json_object_set_new(job, "test_data", json_string(mgpu_digest_text(&data->test).text));
    if (options->validation_data.set)
        json_object_set_new(job, "validation_data",
                            json_string(mgpu_digest_text(&data->validation).text));
    return job;
}

static phrase text_of(const json_t *value) {
    phrase result = {""};
    json_dumpb(value, result.text, sizeof result.text - 1, JSON_ENCODE_ANY | MGPU_JSON_DIGITS);
    return result;
}

static mgpu_status compare(const json_t *mine, const json_t *leaders) {
    /* From the end: the seed decides which rows are held out, and then it is the one to blame. */
    for (size_t i = options_table.count; i-- > 0;) {
        const flag *f = &options_table.flags[i];
        const json_t *theirs = f->name ? json_object_get(leaders, f->name) : NULL;
        const json_t *ours = theirs ? json_object_get(mine, f->name) : NULL;
        MGPU_REQUIRE(!theirs || json_equal(ours, theirs),
                     "--%s is %s, but %s on rank 0; give every rank the same", flag_name(f).text,
                     text_of(ours).text, text_of(theirs).text);
    }
    return MGPU_OK;
}

mgpu_status ranks_require_same(world *w, const train_options *options, const data_digests *data) {
    if (w->ranks.count == 1)
        return MGPU_OK;
    json_t *mine = describe(options, data), *leaders;
    mgpu_status status = world_share(w, mine, &leaders);
    if (status == MGPU_OK)
        status = compare(mine, leaders);
    json_decref(leaders);
    json_decref(mine);
    return world_agree(w, status);
}
