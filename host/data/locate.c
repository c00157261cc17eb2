#include "host/data/locate.h"

#include <stdlib.h>
#include <string.h>

#include "host/data/file_names.h"

static const struct known_set {
    const char *name;
    const char *torchvision_name;
    int64_t classes;
} known_sets[] = {{"fashion-mnist", "FashionMNIST", 10}, {"mnist", "MNIST", 10}};

/* Where data sets known by name are looked for, in order: under the variable if it is set, else
 * under the home folder. tools/fetch_data writes to the first two. */
static const struct {
    const char *variable, *under_variable, *under_home;
    const char *fixed;
} places[] = {
    {"MGPU_DATA_DIR", "", NULL, NULL},
    {"XDG_CACHE_HOME", "/mgpu", "/.cache/mgpu", NULL},
    {"KERAS_HOME", "/datasets", "/.keras/datasets", NULL},
    {.fixed = "/usr/local/share/datasets"},
    {.fixed = "/usr/share/datasets"},
    {.fixed = "."},
};

static bool is_empty(const mgpu_path *path) {
    return path->text[0] == '\0';
}

static mgpu_status join(mgpu_path *path, const char *folder, const char *name) {
    return mgpu_path_format(path, "%s%s%s", folder, *mgpu_path_base(folder) ? "/" : "", name);
}

/* ---- Files in one folder ---- */

typedef struct file_query {
    const char *family; /* NULL: any, but the folder must hold just one */
    mgpu_file_split split;
    mgpu_file_role role;
} file_query;

static mgpu_status pick_file(const char *folder, const mgpu_listing *listing, file_query query,
                             mgpu_path *found) {
    mgpu_file_name best = {0};
    for (int i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        const mgpu_file_name parsed = mgpu_file_name_parse(name);
        /* Hidden files include the "._train-images..." that macOS leaves beside a copy. */
        if (name[0] == '.' || !parsed.idx_ending || parsed.role != query.role ||
            parsed.split != query.split ||
            (query.family && strcmp(parsed.family, query.family) != 0))
            continue;
        mgpu_path path;
        MGPU_TRY(join(&path, folder, name));
        if (mgpu_is_folder(path.text))
            continue;
        MGPU_REQUIRE(is_empty(found) || strcmp(parsed.family, best.family) == 0,
                     "%s holds several data sets (%s, %s); name the images file of one", folder,
                     mgpu_path_base(found->text), name);
        /* torchvision keeps both forms, and the plain one loads faster. */
        if (is_empty(found) || (best.gzipped && !parsed.gzipped)) {
            *found = path;
            best = parsed;
        }
    }
    return MGPU_OK;
}

/* Leaves `found` empty if there is no such file. */
static mgpu_status find_file(const char *folder, file_query query, mgpu_path *found) {
    found->text[0] = '\0';
    mgpu_listing listing;
    MGPU_TRY(mgpu_list_folder(folder, &listing));
    const mgpu_status status = pick_file(folder, &listing, query, found);
    mgpu_listing_free(&listing);
    return status;
}

/* The file of the same family in the same folder. */
static mgpu_status find_sibling(const char *path, mgpu_file_split split, mgpu_file_role role,
                                mgpu_path *found) {
    const mgpu_file_name name = mgpu_file_name_parse(mgpu_path_base(path));
    mgpu_path folder;
    MGPU_TRY(mgpu_path_folder(path, &folder));
    return find_file(folder.text, (file_query){name.family, split, role}, found);
}

/* Looks in the folder and in torchvision's "raw" within it. Files whose name gives no split serve
 * when there are none of the split wanted. */
static mgpu_status find_inputs(const char *folder, mgpu_file_split split, mgpu_path *inputs) {
    mgpu_path raw;
    MGPU_TRY(join(&raw, folder, "raw"));
    const char *const folders[] = {folder, raw.text};
    inputs->text[0] = '\0';
    for (int i = 0; i < 4 && is_empty(inputs); i++) {
        const file_query query = {NULL, i < 2 ? split : MGPU_SPLIT_NONE, MGPU_ROLE_INPUTS};
        if (mgpu_is_folder(folders[i % 2]))
            MGPU_TRY(find_file(folders[i % 2], query, inputs));
    }
    return MGPU_OK;
}

static mgpu_status find_targets(mgpu_split_files *files) {
    const char *inputs = files->inputs.text;
    const mgpu_file_name name = mgpu_file_name_parse(mgpu_path_base(inputs));
    MGPU_REQUIRE(name.role != MGPU_ROLE_TARGETS,
                 "%s is a labels file; name its images file or its folder", inputs);
    MGPU_REQUIRE(name.role == MGPU_ROLE_INPUTS,
                 "cannot tell which labels go with %s; give IDX files with names such as "
                 "train-images-idx3-ubyte and train-labels-idx1-ubyte",
                 inputs);
    MGPU_TRY(find_sibling(inputs, name.split, MGPU_ROLE_TARGETS, &files->targets));
    if (is_empty(&files->targets))
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "%s has no labels file; put one beside it, with 'labels' for 'images' in "
                         "its name",
                         inputs);
    return MGPU_OK;
}

/* ---- Data sets known by name ---- */

static const struct known_set *find_known_set(const char *name) {
    for (size_t i = 0; i < sizeof known_sets / sizeof *known_sets; i++)
        if (strcmp(known_sets[i].name, name) == 0)
            return &known_sets[i];
    return NULL;
}

/* Leaves `root` empty if the environment does not say where the place is. */
static mgpu_status place_root(size_t place, mgpu_path *root) {
    if (places[place].fixed)
        return mgpu_path_format(root, "%s", places[place].fixed);
    const char *value = getenv(places[place].variable), *home = getenv("HOME");
    if (value && *value)
        return mgpu_path_format(root, "%s%s", value, places[place].under_variable);
    if (home && *home && places[place].under_home)
        return mgpu_path_format(root, "%s%s", home, places[place].under_home);
    root->text[0] = '\0';
    return MGPU_OK;
}

static mgpu_status find_known_inputs(const struct known_set *set, const char *fetch_command,
                                     mgpu_file_split split, mgpu_path *inputs) {
    const char *const names[] = {set->name, set->torchvision_name};
    mgpu_path searched = {""}, root, folder;
    for (size_t place = 0; place < sizeof places / sizeof *places; place++) {
        MGPU_TRY(place_root(place, &root));
        if (is_empty(&root))
            continue;
        for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
            MGPU_TRY(join(&folder, root.text, names[i]));
            MGPU_TRY(find_inputs(folder.text, split, inputs));
            if (!is_empty(inputs))
                return MGPU_OK;
        }
        MGPU_TRY(mgpu_path_format(&searched, "%s%s%s", searched.text,
                                  is_empty(&searched) ? "" : ", ", root.text));
    }
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "no folder %s with IDX files is in any of (%s); fetch it with: %s %s",
                     set->name, searched.text, fetch_command, set->name);
}

/* ---- Both splits ---- */

static mgpu_status find_named_inputs(const char *typed, const char *fetch_command,
                                     mgpu_file_split split, mgpu_path *inputs) {
    const struct known_set *set = find_known_set(typed);
    if (set)
        return find_known_inputs(set, fetch_command, split, inputs);
    if (mgpu_is_folder(typed)) {
        MGPU_TRY(find_inputs(typed, split, inputs));
        if (is_empty(inputs))
            return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                             "the folder %s has no file such as %s-images-idx3-ubyte[.gz]; name "
                             "the folder that has, or an images file",
                             typed, split == MGPU_SPLIT_TRAIN ? "train" : "t10k");
        return MGPU_OK;
    }
    mgpu_file file;
    const mgpu_status status = mgpu_file_open(typed, &file);
    mgpu_file_close(&file);
    if (status == MGPU_ERROR_NOT_FOUND)
        mgpu_set_error("there is no data set, folder or file '%s'; give fashion-mnist, mnist, or "
                       "the path to IDX files",
                       typed);
    MGPU_TRY(status);
    return mgpu_path_format(inputs, "%s", typed);
}

/* The test inputs that go with training inputs. Test labels alone mean that a file is missing, and
 * not that there is no test set. */
static mgpu_status find_test_inputs(const char *train, mgpu_path *test) {
    if (mgpu_file_name_parse(mgpu_path_base(train)).split == MGPU_SPLIT_TEST)
        return MGPU_OK;
    mgpu_path targets;
    MGPU_TRY(find_sibling(train, MGPU_SPLIT_TEST, MGPU_ROLE_INPUTS, test));
    MGPU_TRY(find_sibling(train, MGPU_SPLIT_TEST, MGPU_ROLE_TARGETS, &targets));
    if (is_empty(test) && !is_empty(&targets))
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "%s has no images file; put one beside it, with 'images' for 'labels' in "
                         "its name",
                         targets.text);
    return MGPU_OK;
}

mgpu_status mgpu_data_locate(const mgpu_data_source *source, mgpu_data_files *files) {
    const struct known_set *set = find_known_set(source->data);
    *files = (mgpu_data_files){.classes = set ? set->classes : 0};
    MGPU_TRY(find_named_inputs(source->data, source->fetch_command, MGPU_SPLIT_TRAIN,
                               &files->train.inputs));
    MGPU_TRY(find_targets(&files->train));
    if (source->test_data)
        MGPU_TRY(find_named_inputs(source->test_data, source->fetch_command, MGPU_SPLIT_TEST,
                                   &files->test.inputs));
    else
        MGPU_TRY(find_test_inputs(files->train.inputs.text, &files->test.inputs));
    return is_empty(&files->test.inputs) ? MGPU_OK : find_targets(&files->test);
}
