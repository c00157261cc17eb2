#include "tools/datafiles/numpy_files.h"

#include "host/core/text.h"
#include "tools/datafiles/archive.h"

enum { LISTED_NAMES = 8 };

static const char *const first_endings[] = {[MGPU_QUERY_TRAIN] = "_train.npy",
                                            [MGPU_QUERY_TEST] = "_test.npy",
                                            [MGPU_QUERY_TEST_BESIDE] = "_test.npy",
                                            [MGPU_QUERY_INPUTS] = "_test.npy"};

/* An archive or a folder. */
typedef struct container {
    mgpu_path path;
    bool is_archive;
    mgpu_buffer names; /* each with its closing zero */
} container;

static const char *next_name(const container *c, const char *name) {
    const size_t at = name ? (size_t)(name - c->names.data) + strlen(name) + 1 : 0;
    return at < c->names.bytes ? c->names.data + at : NULL;
}

static mgpu_status list_npy_files(container *c) {
    mgpu_listing listing;
    MGPU_TRY(mgpu_list_folder(c->path.text, &listing));
    for (int i = 0; i < listing.count; i++)
        if (mgpu_has_extension(listing.names[i], ".npy"))
            mgpu_buffer_add(&c->names, listing.names[i], strlen(listing.names[i]) + 1);
    mgpu_listing_free(&listing);
    return c->names.failed ? MGPU_OUT_OF_MEMORY(c->path.text) : MGPU_OK;
}

bool mgpu_folder_has_npy(const char *folder) {
    container c = {0};
    const bool has = mgpu_path_format(&c.path, "%s", folder) == MGPU_OK &&
                     list_npy_files(&c) == MGPU_OK && c.names.bytes > 0;
    mgpu_buffer_free(&c.names);
    return has;
}

static const char *find_array(const container *c, char letter, const char *ending) {
    for (const char *name = NULL; (name = next_name(c, name));)
        if (mgpu_lower(*name) == letter &&
            mgpu_text_alike(mgpu_text_of(name + 1), mgpu_text_of(ending)))
            return name;
    return NULL;
}

static mgpu_status not_found(const container *c, char letter, const char *ending) {
    mgpu_path held = {""};
    const char *name = next_name(c, NULL);
    for (int i = 0; name && i < LISTED_NAMES; i++, name = next_name(c, name))
        MGPU_TRY(mgpu_path_format(&held, "%s%s%.60s", held.text, i ? ", " : "", name));
    const char *path = c->path.text;
    if (find_array(c, 'x', "l/workbook.xml") || find_array(c, 'c', "ontent.xml"))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is a spreadsheet; save it as CSV", path);
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "%s has no %c%s among its files (%s%s); name the arrays x_train, y_train, "
                     "x_test and y_test, or x and y",
                     path, letter, ending, held.text, name ? ", ..." : "");
}

static mgpu_status name_array(const container *c, const char *name, mgpu_path *path) {
    const char *folder = c->path.text;
    const char *joint = c->is_archive ? ":" : *mgpu_path_base(folder) ? "/" : "";
    return mgpu_path_format(path, "%s%s%s", folder, joint, name);
}

/* What follows "dydx" in the name; NULL if it does not start so. */
static const char *ending_of_jacobians(const char *name) {
    for (const char *c = "dydx"; *c; c++)
        if (mgpu_lower(*name++) != *c)
            return NULL;
    return name;
}

/* A name such as dydx_trian must not pass for the lack of derivatives. */
static mgpu_status find_jacobians(const container *c, const char *ending, mgpu_split_files *files) {
    for (const char *name = NULL; !files->jacobians_are_stray && (name = next_name(c, name));) {
        const char *own = ending_of_jacobians(name);
        files->jacobians_are_stray = own && !find_array(c, 'x', own);
        if (files->jacobians_are_stray ||
            (own && mgpu_text_alike(mgpu_text_of(own), mgpu_text_of(ending))))
            MGPU_TRY(name_array(c, name, &files->jacobians));
    }
    return MGPU_OK;
}

static mgpu_status find_inputs_alone(const container *c, const char *inputs, mgpu_path *path) {
    const char *first = next_name(c, NULL);
    if (!inputs && first && !next_name(c, first) && !ending_of_jacobians(first))
        inputs = first;
    return inputs ? name_array(c, inputs, path) : not_found(c, 'x', ".npy");
}

/* `ending` is NULL unless the user has named the inputs. */
static mgpu_status find_pair(const container *c, mgpu_split_query query, const char *ending,
                             mgpu_split_files *files) {
    const bool optional = query == MGPU_QUERY_TEST_BESIDE;
    if (!ending) {
        ending = first_endings[query];
        if (!optional && !find_array(c, 'x', ending) && find_array(c, 'x', ".npy"))
            ending = ".npy";
    }
    const char *inputs = find_array(c, 'x', ending), *targets = find_array(c, 'y', ending);
    if (optional && !inputs && !targets)
        return MGPU_OK;
    files->format = MGPU_FORMAT_NUMPY;
    files->archive = c->is_archive ? c->path : (mgpu_path){""};
    if (query == MGPU_QUERY_INPUTS)
        return find_inputs_alone(c, inputs, &files->inputs);
    if (!inputs || !targets)
        return not_found(c, inputs ? 'y' : 'x', ending);
    MGPU_TRY(name_array(c, inputs, &files->inputs));
    MGPU_TRY(find_jacobians(c, ending, files));
    return name_array(c, targets, &files->targets);
}

static mgpu_status locate(container *c, const char *path, mgpu_split_query query,
                          mgpu_split_files *files) {
    const bool names_inputs = !c->is_archive && !mgpu_is_folder(path);
    const char *base = mgpu_path_base(path);
    MGPU_REQUIRE(!names_inputs || (mgpu_lower(*base) == 'x' && mgpu_has_extension(base, ".npy")),
                 "cannot tell which labels go with %s; give a folder with x.npy and y.npy, or with "
                 "x_train.npy and y_train.npy",
                 path);
    const bool beside = query == MGPU_QUERY_TEST_BESIDE;
    const mgpu_text ending = mgpu_text_of(base + names_inputs);
    if (names_inputs && beside && !mgpu_text_alike(ending, mgpu_text_of("_train.npy")) &&
        !mgpu_text_alike(ending, mgpu_text_of(".npy")))
        return MGPU_OK;
    MGPU_TRY(names_inputs ? mgpu_path_folder(path, &c->path)
                          : mgpu_path_format(&c->path, "%s", path));
    MGPU_TRY(c->is_archive ? mgpu_archive_list(path, &c->names) : list_npy_files(c));
    return find_pair(c, query, names_inputs && !beside ? ending.start : NULL, files);
}

mgpu_status mgpu_numpy_locate(const char *path, bool is_archive, mgpu_split_query query,
                              mgpu_split_files *files) {
    container c = {.is_archive = is_archive};
    const mgpu_status status = locate(&c, path, query, files);
    mgpu_buffer_free(&c.names);
    return status;
}
