#include "host/convert/provenance.h"

#include <stdlib.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/formats/tensorflow/bundle.h"

/* Release 0.1 wrote no task. A trainer on a data set, whose sampling has rows, checked that the
 * targets suited its loss. The note is mgpu_train's: see tools/mgpu_train/checkpoint_note.h. */
static json_t *of_checkpoint(const mgpu_tensors *contents) {
    json_t *note = mgpu_checkpoint_json(contents, "note");
    json_t *training = mgpu_checkpoint_json(contents, "training");
    json_t *model = mgpu_checkpoint_json(contents, "model");
    const json_t *sampling = json_object_get(training, "sampling");
    const char *loss = json_string_value(json_object_get(model, "loss"));
    const bool classifies = mgpu_tensors_metadata(contents, "task") ||
                            (json_object_get(sampling, "rows") && loss &&
                             strcmp(loss, mgpu_loss_name(MGPU_LOSS_CROSS_ENTROPY)) == 0);
    /* clang-format off */
    json_t *provenance = json_pack("{s:o*, s:o*, s:b, s:O*, s:O*, s:O*, s:O*}",
        "model", model,
        MGPU_BOUNDS_KEY, mgpu_checkpoint_json(contents, MGPU_BOUNDS_KEY),
        "classifies", classifies,
        "schema", json_object_get(note, "schema"),
        "data", json_object_get(note, "data"),
        "digest", json_object_get(note, "digest"),
        "seed", json_object_get(sampling, "seed"));
    /* clang-format on */
    json_decref(training);
    json_decref(note);
    return provenance;
}

mgpu_status mgpu_provenance_to_checkpoint(const json_t *provenance, mgpu_tensors *contents) {
    json_t *seed = json_object_get(provenance, "seed"),
           *schema = json_object_get(provenance, "schema");
    if (json_is_true(json_object_get(provenance, "classifies")))
        MGPU_TRY(mgpu_tensors_set_metadata(contents, "task", "classify"));
    json_t *bounds = json_object_get(provenance, MGPU_BOUNDS_KEY);
    if (json_is_object(bounds))
        MGPU_TRY(mgpu_checkpoint_set_json(contents, MGPU_BOUNDS_KEY, json_incref(bounds)));
    if (seed)
        MGPU_TRY(mgpu_checkpoint_set_json(contents, "training",
                                          json_pack("{s:{s:O}}", "sampling", "seed", seed)));
    if (!schema)
        return MGPU_OK;
    return mgpu_checkpoint_set_json(contents, "note",
                                    json_pack("{s:O, s:O*, s:O*}", "schema", schema, "data",
                                              json_object_get(provenance, "data"), "digest",
                                              json_object_get(provenance, "digest")));
}

/* What is no JSON becomes an array, which the reader refuses as it does any but an object. */
static mgpu_status move_vector_to_metadata(mgpu_tensors *contents) {
    for (int64_t i = 0; i < contents->count; i++) {
        const mgpu_tensor *t = &contents->tensors[i];
        if (strcmp(t->name, MGPU_EXPORT_KEY) != 0 || t->array.type != MGPU_ELEMENT_U8)
            continue;
        json_t *json =
            mgpu_json_parse(t->array.data, (size_t)mgpu_array_bytes(&t->array), &(json_error_t){0});
        MGPU_TRY(mgpu_checkpoint_set_json(contents, MGPU_EXPORT_KEY, json ? json : json_array()));
        return mgpu_tensors_remove(contents, i);
    }
    return MGPU_OK;
}

mgpu_status mgpu_provenance_read(mgpu_tensors *contents, const char *path, json_t **provenance) {
    *provenance = NULL;
    if (mgpu_checkpoint_is_ours(contents))
        return (*provenance = of_checkpoint(contents)) ? MGPU_OK : MGPU_OUT_OF_MEMORY(path);
    if (mgpu_is_from_tensorflow(contents))
        MGPU_TRY(move_vector_to_metadata(contents));
    if (!mgpu_tensors_metadata(contents, MGPU_EXPORT_KEY))
        return MGPU_OK;
    *provenance = mgpu_checkpoint_json(contents, MGPU_EXPORT_KEY);
    if (json_is_object(*provenance))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s is damaged; export the model again",
                     MGPU_EXPORT_KEY, path);
}

json_t *mgpu_provenance_of_chain(const mgpu_layers *layers, const mgpu_model_options *options) {
    json_t *widths = json_pack("[I]", (json_int_t)layers->list[0].in);
    for (int i = 0; i < layers->count; i++) {
        if (json_array_append_new(widths, json_integer(layers->list[i].out)) != 0) {
            json_decref(widths);
            return NULL;
        }
    }
    return json_pack("{s:o}", "model", mgpu_description_of_chain(widths, options));
}

mgpu_status mgpu_provenance_write(const json_t *provenance, bool as_tensor, mgpu_tensors *out) {
    json_t *copy = json_deep_copy(provenance), *model = json_object_get(copy, "model");
    json_object_del(model, "standardize_inputs");
    json_object_del(model, "standardize_targets");
    char *text = json_dumps(copy, 0);
    json_decref(copy);
    if (!text)
        return MGPU_OUT_OF_MEMORY("an export's description");
    const mgpu_array bytes = {
        .type = MGPU_ELEMENT_U8, .rank = 1, .shape = {(int64_t)strlen(text)}, .data = text};
    const mgpu_status status = as_tensor ? mgpu_tensors_add_copy(out, MGPU_EXPORT_KEY, &bytes)
                                         : mgpu_tensors_set_metadata(out, MGPU_EXPORT_KEY, text);
    free(text);
    return status;
}
