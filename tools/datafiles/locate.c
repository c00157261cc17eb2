#include "tools/datafiles/locate.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/text.h"
#include "host/formats/stream.h"
#include "tools/datafiles/numpy_files.h"
#include "tools/datafiles/pattern.h"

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
        const file_query query = {NULL, i < 2 ? split : MGPU_SPLIT_NONE, MGPU_FILE_INPUTS};
        if (mgpu_is_folder(folders[i % 2]))
            MGPU_TRY(find_file(folders[i % 2], query, inputs));
    }
    return MGPU_OK;
}

static mgpu_status find_targets(mgpu_split_files *files) {
    const char *inputs = files->inputs.text;
    const mgpu_file_name name = mgpu_file_name_parse(mgpu_path_base(inputs));
    MGPU_REQUIRE(name.role != MGPU_FILE_TARGETS,
                 "%s is a labels file; name its images file or its folder", inputs);
    MGPU_REQUIRE(name.role == MGPU_FILE_INPUTS,
                 "cannot tell which labels go with %s; give IDX files with names such as "
                 "train-images-idx3-ubyte and train-labels-idx1-ubyte",
                 inputs);
    MGPU_TRY(find_sibling(inputs, name.split, MGPU_FILE_TARGETS, &files->targets));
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
        MGPU_TRY(mgpu_path_format(inputs, "%s/%s.npz", root.text, set->name)); /* as Keras has it */
        if (mgpu_is_file(inputs->text))
            return MGPU_OK;
        MGPU_TRY(mgpu_path_format(&searched, "%s%s%s", searched.text,
                                  is_empty(&searched) ? "" : ", ", root.text));
    }
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "no folder %s with IDX files is in any of (%s); fetch it with: %s %s",
                     set->name, searched.text, fetch_command, set->name);
}

/* ---- Formats ---- */

typedef struct found_data {
    mgpu_path path; /* of a file, or of a folder of .npy files */
    mgpu_data_format format;
    bool is_archive;
} found_data;

static mgpu_status read_start(const char *path, char *start, int64_t bytes) {
    mgpu_stream *stream;
    MGPU_TRY(mgpu_stream_open(path, &stream));
    int64_t got;
    const mgpu_status status = mgpu_stream_read(stream, start, bytes, &got);
    mgpu_stream_close(stream);
    return status;
}

static bool is_netcdf(const char *start, const char *path) {
    return (mgpu_starts_with(start, "CDF") && start[3] >= 1 && start[3] <= 5) ||
           mgpu_starts_with(start, "\x89HDF") || mgpu_is_netcdf_name(path) ||
           mgpu_has_extension(path, ".h5") || mgpu_has_extension(path, ".hdf5");
}

/* By the first bytes, or else by the name, so that a damaged file gets its own format's message. */
static mgpu_status find_format(found_data *found) {
    const char *path = found->path.text;
    char start[] = "????";
    MGPU_TRY(read_start(path, start, sizeof start - 1));
    const mgpu_file_name name = mgpu_file_name_parse(mgpu_path_base(path));
    const bool is_idx =
        (!start[0] && !start[1]) || (name.role != MGPU_FILE_OTHER && name.idx_ending);
    const bool is_npy = mgpu_starts_with(start, "\x93NUM");
    const bool is_zip = mgpu_starts_with(start, "PK\3\4") || mgpu_starts_with(start, "PK\5\6");
    found->is_archive = !is_idx && !is_npy && (is_zip || mgpu_has_extension(path, ".npz"));
    const bool is_numpy = is_npy || found->is_archive || mgpu_has_extension(path, ".npy");
    found->format = is_numpy ? MGPU_FORMAT_NUMPY : is_idx ? MGPU_FORMAT_IDX : MGPU_FORMAT_TABLE;
    if (!is_numpy && is_netcdf(start, path))
        found->format = MGPU_FORMAT_NETCDF;
    return MGPU_OK;
}

/* ---- Both splits ---- */

static mgpu_status find_in_folder(const char *folder, mgpu_file_split split, found_data *found) {
    MGPU_TRY(find_inputs(folder, split, &found->path));
    if (!is_empty(&found->path))
        return MGPU_OK;
    const bool train = split == MGPU_SPLIT_TRAIN;
    if (!mgpu_folder_has_npy(folder))
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "the folder %s has no file such as %s-images-idx3-ubyte[.gz] or x_%s.npy; "
                         "name the folder that has, a file, or a pattern such as '*.nc' in it",
                         folder, train ? "train" : "t10k", train ? "train" : "test");
    found->format = MGPU_FORMAT_NUMPY;
    return mgpu_path_format(&found->path, "%s", folder);
}

static mgpu_status find_typed(const char *typed, const char *fetch_command, mgpu_file_split split,
                              found_data *found) {
    *found = (found_data){.format = MGPU_FORMAT_IDX};
    const struct known_set *set = find_known_set(typed);
    if (!set && mgpu_is_folder(typed))
        return find_in_folder(typed, split, found);
    MGPU_TRY(set ? find_known_inputs(set, fetch_command, split, &found->path)
                 : mgpu_path_format(&found->path, "%s", typed));
    const mgpu_status status = find_format(found);
    if (status == MGPU_ERROR_NOT_FOUND)
        mgpu_set_error("there is no data set, folder or file '%s'; give fashion-mnist, mnist, or "
                       "the path to CSV, NetCDF, NumPy or IDX files",
                       typed);
    return status;
}

static mgpu_status find_split(const found_data *found, mgpu_split_query query,
                              mgpu_split_files *files) {
    if (found->format == MGPU_FORMAT_NUMPY)
        return mgpu_numpy_locate(found->path.text, found->is_archive, query, files);
    *files = (mgpu_split_files){.format = found->format, .inputs = found->path};
    if (found->format == MGPU_FORMAT_IDX)
        return find_targets(files);
    files->targets = found->path;
    return MGPU_OK;
}

/* The test inputs that go with training inputs. Test labels alone mean that a file is missing, and
 * not that there is no test set. */
static mgpu_status find_test_inputs(const char *train, mgpu_path *test) {
    if (mgpu_file_name_parse(mgpu_path_base(train)).split == MGPU_SPLIT_TEST)
        return MGPU_OK;
    mgpu_path targets;
    MGPU_TRY(find_sibling(train, MGPU_SPLIT_TEST, MGPU_FILE_INPUTS, test));
    MGPU_TRY(find_sibling(train, MGPU_SPLIT_TEST, MGPU_FILE_TARGETS, &targets));
    if (is_empty(test) && !is_empty(&targets))
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "%s has no images file; put one beside it, with 'images' for 'labels' in "
                         "its name",
                         targets.text);
    return MGPU_OK;
}

static mgpu_status find_test_beside(const found_data *train, mgpu_split_files *test) {
    if (train->format == MGPU_FORMAT_NUMPY)
        return find_split(train, MGPU_QUERY_TEST_BESIDE, test);
    if (train->format == MGPU_FORMAT_IDX)
        MGPU_TRY(find_test_inputs(train->path.text, &test->inputs));
    return is_empty(&test->inputs) ? MGPU_OK : find_targets(test);
}

static mgpu_status find_inputs_alone(const char *path, mgpu_split_files *files) {
    found_data found = {0};
    MGPU_TRY(mgpu_path_format(&found.path, "%s", path));
    MGPU_TRY(find_format(&found));
    *files = (mgpu_split_files){.format = found.format, .inputs = found.path};
    return found.is_archive ? find_split(&found, MGPU_QUERY_INPUTS, files) : MGPU_OK;
}

static mgpu_status find_one(const char *typed, const char *fetch_command, mgpu_split_query query,
                            mgpu_split_files *files) {
    *files = (mgpu_split_files){0};
    if (query == MGPU_QUERY_INPUTS)
        return find_inputs_alone(typed, files);
    found_data found;
    MGPU_TRY(find_typed(typed, fetch_command,
                        query == MGPU_QUERY_TEST ? MGPU_SPLIT_TEST : MGPU_SPLIT_TRAIN, &found));
    return query == MGPU_QUERY_TEST_BESIDE ? find_test_beside(&found, files)
                                           : find_split(&found, query, files);
}

mgpu_status mgpu_part_locate(const char *path, mgpu_split_query query, mgpu_split_files *files) {
    mgpu_path local; /* a match is a path, even if it is called mnist */
    MGPU_TRY(mgpu_path_format(&local, "%s%s", find_known_set(path) ? "./" : "", path));
    return find_one(local.text, "", query, files);
}

static mgpu_status find_parts(const char *pattern, const mgpu_listing *paths,
                              mgpu_split_query query, mgpu_split_files *files) {
    MGPU_TRY(mgpu_part_locate(paths->names[0], query, files));
    for (int i = 1; i < paths->count; i++) {
        mgpu_split_files part;
        MGPU_TRY(mgpu_part_locate(paths->names[i], query, &part));
        MGPU_REQUIRE(is_empty(&part.inputs) == is_empty(&files->inputs),
                     "only one of %s and %s has a test set; give --test-data, or one to each",
                     paths->names[0], paths->names[i]);
        MGPU_REQUIRE(part.format == files->format,
                     "'%s' matches %s and %s, which have different formats; narrow the pattern",
                     pattern, paths->names[0], paths->names[i]);
        if (is_empty(&files->jacobians))
            files->jacobians = part.jacobians;
    }
    if (paths->count == 1 || is_empty(&files->inputs))
        return MGPU_OK;
    *files = (mgpu_split_files){
        .format = files->format, .jacobians = files->jacobians, .is_pattern = true, .query = query};
    MGPU_TRY(mgpu_path_format(&files->inputs, "%s", pattern));
    files->targets = files->inputs;
    return MGPU_OK;
}

static mgpu_status find_all(const char *typed, const char *fetch_command, mgpu_split_query query,
                            mgpu_split_files *files) {
    mgpu_listing paths;
    mgpu_status status = mgpu_pattern_list(typed, &paths);
    if (status == MGPU_OK)
        status = mgpu_is_pattern(typed) ? find_parts(typed, &paths, query, files)
                                        : find_one(typed, fetch_command, query, files);
    mgpu_listing_free(&paths);
    return status;
}

mgpu_status mgpu_data_locate_test(const mgpu_data_source *source, mgpu_split_files *files) {
    return find_all(source->test_data, source->fetch_command, MGPU_QUERY_TEST, files);
}

mgpu_status mgpu_data_locate(const mgpu_data_source *source, mgpu_data_files *files) {
    const struct known_set *set = find_known_set(source->data);
    *files = (mgpu_data_files){.classes = set ? set->classes : 0};
    MGPU_TRY(find_all(source->data, source->fetch_command, MGPU_QUERY_TRAIN, &files->train));
    if (source->test_data)
        return mgpu_data_locate_test(source, &files->test);
    return mgpu_format_has_names(files->train.format)
               ? MGPU_OK
               : find_all(source->data, source->fetch_command, MGPU_QUERY_TEST_BESIDE,
                          &files->test);
}

mgpu_status mgpu_inputs_locate(const char *path, mgpu_split_files *files) {
    return find_all(path, "", MGPU_QUERY_INPUTS, files);
}
