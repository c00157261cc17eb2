#include "tools/mgpu_train/shared_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/datafiles/locate.h"
#include "tools/datafiles/pattern.h"

/* The inputs in one file. An archive may hold those of several sets. */
typedef struct part {
    dev_t device;
    ino_t inode;
    char *path;
    const char *member; /* the end of that; "" outside an archive */
} part;

typedef struct data_set {
    const char *name, *option, *typed;
    part *parts;
    int count;
} data_set;

static mgpu_status add_part(data_set *set, const mgpu_split_files *files) {
    const char *file = *files->archive.text ? files->archive.text : files->inputs.text;
    struct stat info;
    if (stat(file, &info) != 0)
        return MGPU_OK;
    char *path = strdup(files->inputs.text);
    if (!path)
        return MGPU_OUT_OF_MEMORY(file);
    set->parts[set->count++] = (part){info.st_dev, info.st_ino, path, path + strlen(file)};
    return MGPU_OK;
}

static mgpu_status list_parts(data_set *set, const mgpu_split_files *files) {
    mgpu_listing matches = {0};
    mgpu_status status =
        files->is_pattern ? mgpu_pattern_list(files->inputs.text, &matches) : MGPU_OK;
    if (status == MGPU_OK && !(set->parts = calloc((size_t)matches.count + 1, sizeof(part))))
        status = MGPU_OUT_OF_MEMORY(set->typed);
    if (status == MGPU_OK && !files->is_pattern)
        status = add_part(set, files);
    for (int i = 0; status == MGPU_OK && i < matches.count; i++) {
        mgpu_split_files match;
        status = mgpu_part_locate(matches.names[i], files->query, &match);
        if (status == MGPU_OK)
            status = add_part(set, &match);
    }
    mgpu_listing_free(&matches);
    return status;
}

static void release(data_set *set) {
    for (int i = 0; i < set->count; i++)
        free(set->parts[i].path);
    free(set->parts);
}

static bool has(const data_set *set, const part *wanted) {
    for (const part *p = set->parts; p < set->parts + set->count; p++)
        if (p->inode == wanted->inode && p->device == wanted->device &&
            strcmp(p->member, wanted->member) == 0)
            return true;
    return false;
}

static bool has_all(const data_set *set, const data_set *other) {
    for (int i = 0; i < other->count; i++)
        if (!has(set, &other->parts[i]))
            return false;
    return true;
}

static mgpu_status require_apart(const data_set *a, const data_set *b) {
    for (int i = 0; i < a->count; i++)
        MGPU_REQUIRE(!has(b, &a->parts[i]),
                     "--%s %s gives rows of the %s set, as --%s %s has %s too. That would flatter "
                     "the model; give each file to one of them",
                     a->option, a->typed, b->name, b->option, b->typed, a->parts[i].path);
    return MGPU_OK;
}

static mgpu_status check(data_set *train, data_set *validation, data_set *test) {
    mgpu_data_files files;
    if (mgpu_data_locate(&(mgpu_data_source){train->typed, test->typed, ""}, &files) != MGPU_OK)
        return MGPU_OK;
    if (!test->typed)
        *test = (data_set){.name = test->name, .option = train->option, .typed = train->typed};
    MGPU_TRY(list_parts(train, &files.train));
    MGPU_TRY(list_parts(test, &files.test));
    if (!has_all(train, test) || !has_all(test, train))
        MGPU_TRY(require_apart(test, train));
    const mgpu_data_source source = {train->typed, validation->typed, ""};
    if (!validation->typed || mgpu_data_locate_test(&source, &files.test) != MGPU_OK)
        return MGPU_OK;
    MGPU_TRY(list_parts(validation, &files.test));
    MGPU_TRY(require_apart(validation, train));
    return require_apart(validation, test);
}

mgpu_status shared_files_check(const train_options *o) {
    if (!o->test_data.set && !o->validation_data.set)
        return MGPU_OK;
    data_set train = {.name = "training", .option = "data", .typed = o->data.text};
    data_set test = {.name = "test", .option = "test-data", .typed = o->test_data.text};
    data_set validation = {
        .name = "validation", .option = "validation-data", .typed = o->validation_data.text};
    const mgpu_status status = check(&train, &validation, &test);
    release(&train);
    release(&validation);
    release(&test);
    return status;
}
