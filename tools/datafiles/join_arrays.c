#include "tools/datafiles/join_arrays.h"

#include "host/core/mapping.h"
#include "host/core/sizes.h"
#include "tools/datafiles/locate.h"
#include "tools/datafiles/row_store.h"

enum { INPUTS, TARGETS, JACOBIANS, SIDES };

typedef struct joined {
    mgpu_row_store store;
    mgpu_array whole; /* the type and shape of what it holds */
    bool are_inputs;
} joined;

static mgpu_status add_all(joined *j, const mgpu_array *part) {
    mgpu_mapping_expect_scan(part->mapping, true);
    MGPU_TRY(
        mgpu_row_store_add_elements(&j->store, part, 0, mgpu_array_count(part), j->whole.type));
    return mgpu_mapping_check(part->mapping);
}

static mgpu_status widen(joined *j, mgpu_element other) {
    const bool floats = mgpu_element_is_float(j->whole.type) || mgpu_element_is_float(other);
    const mgpu_element type = floats ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_I64;
    if (j->whole.type == other || j->whole.type == type)
        return MGPU_OK;
    mgpu_array narrow = j->whole;
    mgpu_status status = mgpu_row_store_finish(&j->store, &narrow);
    mgpu_row_store_free(&j->store);
    j->whole.type = type;
    j->store = mgpu_row_store_for(j->store.what, mgpu_size_mul(j->store.expected_bytes, 2), true);
    if (status == MGPU_OK)
        status = add_all(j, &narrow);
    mgpu_array_free(&narrow);
    return status;
}

/* Inputs that are bytes get a scale of their own, and so mix with no other type. */
static bool can_follow(const joined *j, const mgpu_array *part) {
    return mgpu_rows_are_alike(&j->whole, part) &&
           (!j->are_inputs ||
            (j->whole.type == MGPU_ELEMENT_U8) == (part->type == MGPU_ELEMENT_U8));
}

static mgpu_status append(const mgpu_reading *r, joined *j, const mgpu_array *part,
                          const char *name) {
    if (j->whole.rank == 0) {
        j->whole = *part;
        j->store = mgpu_row_store_for(r->files->inputs.text,
                                      mgpu_size_mul(mgpu_array_bytes(part), r->paths.count), true);
        return add_all(j, part);
    }
    if (!can_follow(j, part))
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "the rows of %s, %s %s, do not match those of the files before it, %s "
                         "%s; join only files of one kind",
                         name, mgpu_element_name(part->type), mgpu_array_shape_text(part).text,
                         mgpu_element_name(j->whole.type), mgpu_array_shape_text(&j->whole).text);
    MGPU_TRY(widen(j, part->type));
    j->whole.shape[0] += part->shape[0];
    return add_all(j, part);
}

static mgpu_status join_part(mgpu_reading *r, int index, mgpu_part_reader read_part,
                             mgpu_split *part, joined sides[SIDES]) {
    mgpu_split_files files;
    MGPU_TRY(mgpu_part_locate(r->paths.names[index], r->files->query, &files));
    const size_t texts_before = r->words.rows.bytes;
    r->words.path = r->paths.names[index];
    MGPU_TRY(read_part(r, &files, part));
    MGPU_TRY(append(r, &sides[INPUTS], &part->inputs, files.inputs.text));
    if (r->request.choice.inputs_only)
        return MGPU_OK;
    const bool is_text = r->words.rows.bytes > texts_before;
    if (index > 0 && is_text != (texts_before > 0))
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "the labels of %s are %s, unlike those of the files before it; join only "
                         "files of one kind",
                         files.targets.text, is_text ? "texts" : "numbers");
    if (is_text) /* whose lengths may differ */
        part->targets.rank = 1, part->targets.type = MGPU_ELEMENT_U8;
    if (part->jacobians.rank > 0)
        MGPU_TRY(append(r, &sides[JACOBIANS], &part->jacobians, files.jacobians.text));
    return append(r, &sides[TARGETS], &part->targets, files.targets.text);
}

mgpu_status mgpu_arrays_join(mgpu_reading *r, mgpu_part_reader read_part) {
    joined sides[SIDES] = {{.are_inputs = true}};
    mgpu_array *const results[] = {&r->split->inputs, &r->split->targets, &r->split->jacobians};
    mgpu_status status = MGPU_OK;
    for (int i = 0; status == MGPU_OK && i < r->paths.count; i++) {
        mgpu_split part = {0};
        status = join_part(r, i, read_part, &part, sides);
        mgpu_split_free(&part);
    }
    r->words.path = r->files->targets.text;
    for (int i = 0; i < SIDES; i++) {
        if (status == MGPU_OK && sides[i].whole.rank > 0) {
            *results[i] = sides[i].whole;
            status = mgpu_row_store_finish(&sides[i].store, results[i]);
        }
        mgpu_row_store_free(&sides[i].store);
    }
    return status;
}
