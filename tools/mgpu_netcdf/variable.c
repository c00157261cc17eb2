#include "tools/mgpu_netcdf/variable.h"

#include <inttypes.h>
#include <stdarg.h>

#include "host/core/resources.h"
#include "tools/mgpu_netcdf/plugin.h"

enum { LISTING_BYTES = 1300, SIZES_BYTES = 300 };

/* ---- Describing ---- */

static mgpu_element element_of(int group, nc_type type) {
    static const mgpu_element elements[] = {
        [NC_NAT] = MGPU_ELEMENT_OTHER,    [NC_BYTE] = MGPU_ELEMENT_I8,
        [NC_CHAR] = MGPU_ELEMENT_STRING,  [NC_SHORT] = MGPU_ELEMENT_I16,
        [NC_INT] = MGPU_ELEMENT_I32,      [NC_FLOAT] = MGPU_ELEMENT_F32,
        [NC_DOUBLE] = MGPU_ELEMENT_F64,   [NC_UBYTE] = MGPU_ELEMENT_U8,
        [NC_USHORT] = MGPU_ELEMENT_U16,   [NC_UINT] = MGPU_ELEMENT_U32,
        [NC_INT64] = MGPU_ELEMENT_I64,    [NC_UINT64] = MGPU_ELEMENT_U64,
        [NC_STRING] = MGPU_ELEMENT_STRING};
    nc_type base = type;
    int kind = NC_ENUM;
    if (type > NC_STRING)
        (void)nc_inq_user_type(group, type, NULL, NULL, &base, NULL, &kind);
    return kind == NC_ENUM && base >= 0 && base <= NC_STRING ? elements[base] : MGPU_ELEMENT_OTHER;
}

static bool is_unlimited(int group, int id) {
    int ids[NC_MAX_DIMS], count;
    do {
        if (nc_inq_unlimdims(group, &count, NULL) != NC_NOERR || count > NC_MAX_DIMS ||
            nc_inq_unlimdims(group, &count, ids) != NC_NOERR)
            return false;
        while (count-- > 0)
            if (ids[count] == id)
                return true;
    } while (nc_inq_grp_parent(group, &group) == NC_NOERR);
    return false;
}

/* Of a variable whose name, group and id are set. */
static mgpu_status describe(variable *v) {
    int rank, ids[MGPU_MAX_RANK];
    MGPU_TRY(file_check(v->file, nc_inq_varndims(v->group, v->id, &rank), v->name));
    v->element = MGPU_ELEMENT_OTHER;
    if (rank > MGPU_MAX_RANK)
        return MGPU_OK;
    MGPU_TRY(file_check(v->file, nc_inq_vartype(v->group, v->id, &v->type), v->name));
    MGPU_TRY(file_check(v->file, nc_inq_vardimid(v->group, v->id, ids), v->name));
    v->element = element_of(v->group, v->type);
    for (v->dims.count = 0; v->dims.count < rank; v->dims.count++) {
        dimension *d = &v->dims.list[v->dims.count];
        size_t size;
        MGPU_TRY(
            file_check(v->file, nc_inq_dim(v->group, ids[v->dims.count], d->name, &size), v->name));
        d->size = size > INT64_MAX ? INT64_MAX : (int64_t)size;
        d->is_unlimited = is_unlimited(v->group, ids[v->dims.count]);
    }
    return MGPU_OK;
}

/* ---- Finding ---- */

mgpu_status variable_find(const netcdf_file *file, const char *name, variable *v) {
    *v = (variable){.file = file, .group = file->id, .id = -1};
    snprintf(v->name, sizeof v->name, "%s", name + strspn(name, "/"));
    char path[sizeof v->name], *rest = strcpy(path, v->name);
    while (strchr(rest, '/'))
        if (nc_inq_grp_ncid(v->group, strsep(&rest, "/"), &v->group) != NC_NOERR)
            return MGPU_OK;
    if (nc_inq_varid(v->group, rest, &v->id) == NC_NOERR)
        return describe(v);
    v->id = -1;
    return MGPU_OK;
}

mgpu_status variable_find_near(const variable *user, const char *name, variable *v) {
    for (size_t length = *name == '/' ? 0 : strlen(user->name);; length--) {
        if (length > 0 && user->name[length - 1] != '/')
            continue;
        mgpu_path path;
        MGPU_TRY(mgpu_path_format(&path, "%.*s%s", (int)length, user->name, name));
        MGPU_TRY(variable_find(user->file, path.text, v));
        if (v->id >= 0 || length == 0)
            return MGPU_OK;
    }
}

mgpu_status variable_find_coordinate(const variable *user, const dimension *d, variable *v) {
    MGPU_TRY(variable_find_near(user, d->name, v));
    if (v->dims.count != 1 + (v->type == NC_CHAR) || dimensions_find(&v->dims, d->name) != 0 ||
        v->dims.list[0].size != d->size)
        v->id = -1;
    return MGPU_OK;
}

typedef struct walk {
    const netcdf_file *file;
    variable_visitor visit;
    void *user;
} walk;

static mgpu_status visit_variable(const walk *w, int group, int id, const char *prefix) {
    variable v = {.file = w->file, .group = group, .id = id};
    char name[NC_MAX_NAME + 1];
    MGPU_TRY(file_check(w->file, nc_inq_varname(group, id, name), "a name"));
    if (snprintf(v.name, sizeof v.name, "%s%s", prefix, name) >= (int)sizeof v.name)
        return MGPU_OK;
    MGPU_TRY(describe(&v));
    return w->visit(&v, w->user);
}

/* The length of a name bounds the depth. */
static mgpu_status visit_group(const walk *w, int group, const char *prefix) {
    int variables, groups;
    MGPU_TRY(file_check(w->file, nc_inq_nvars(group, &variables), "a group"));
    for (int id = 0; id < variables; id++)
        MGPU_TRY(visit_variable(w, group, id, prefix));
    MGPU_TRY(file_check(w->file, nc_inq_grps(group, &groups, NULL), "a group"));
    int *ids = calloc((size_t)groups + 1, sizeof *ids);
    mgpu_status status = ids ? file_check(w->file, nc_inq_grps(group, NULL, ids), "a group")
                             : MGPU_OUT_OF_MEMORY(w->file->path);
    for (int i = 0; ids && status == MGPU_OK && i < groups; i++) {
        char name[NC_MAX_NAME + 1], inner[MGPU_NAME_BYTES];
        status = file_check(w->file, nc_inq_grpname(ids[i], name), "a group");
        if (status == MGPU_OK &&
            snprintf(inner, sizeof inner, "%s%s/", prefix, name) < (int)sizeof inner)
            status = visit_group(w, ids[i], inner);
    }
    free(ids);
    return status;
}

mgpu_status variables_visit(const netcdf_file *file, variable_visitor visit, void *user) {
    return visit_group(&(walk){file, visit, user}, file->id, "");
}

/* ---- Listing ---- */

/* Those with most dimensions are the likeliest to be wanted, and so come first. */
typedef struct listing {
    json_t *by_rank[MGPU_MAX_RANK + 1];
    dimensions sizes;
    int64_t count;
} listing;

static mgpu_status add_to_listing(const variable *v, void *user) {
    listing *l = user;
    mgpu_buffer text = {0};
    mgpu_buffer_print(&text, "%s(", v->name);
    for (int i = 0; i < v->dims.count; i++) {
        mgpu_buffer_print(&text, "%s%s", i ? ", " : "", v->dims.list[i].name);
        (void)dimensions_add(&l->sizes, v->dims.list[i]);
    }
    mgpu_buffer_add(&text, ")", 2);
    json_t **list = &l->by_rank[v->dims.count];
    *list = *list ? *list : json_array();
    l->count += !text.failed && json_array_append_new(*list, json_string_nocheck(text.data)) == 0;
    mgpu_buffer_free(&text);
    return MGPU_OK;
}

static void print_listing(const listing *l, mgpu_buffer *text) {
    int64_t shown = 0;
    for (int rank = MGPU_MAX_RANK; rank >= 0; rank--)
        for (size_t i = 0; i < json_array_size(l->by_rank[rank]) && text->bytes < LISTING_BYTES;
             i++)
            mgpu_buffer_print(text, "%s%s", shown++ ? ", " : "",
                              json_string_value(json_array_get(l->by_rank[rank], i)));
    if (shown < l->count)
        mgpu_buffer_print(text, " and %" PRId64 " more, which ncdump -h shows", l->count - shown);
    for (int i = 0; i < l->sizes.count && text->bytes < LISTING_BYTES + SIZES_BYTES; i++)
        mgpu_buffer_print(text, "%s%s=%" PRId64, i ? ", " : "; with ", l->sizes.list[i].name,
                          l->sizes.list[i].size);
    mgpu_buffer_print(text, "%s%c", l->count ? "" : "no variables", '\0');
}

mgpu_status variables_refuse(const netcdf_file *file, const char *fault, ...) {
    char opening[512];
    va_list arguments;
    va_start(arguments, fault);
    vsnprintf(opening, sizeof opening, fault, arguments);
    va_end(arguments);
    listing l = {0};
    mgpu_buffer text = {0};
    const mgpu_status status = variables_visit(file, add_to_listing, &l);
    print_listing(&l, &text);
    if (status == MGPU_OK)
        mgpu_set_error("%s %s; it has %s", file->path, opening, text.failed ? "others" : text.data);
    mgpu_buffer_free(&text);
    for (int rank = 0; rank <= MGPU_MAX_RANK; rank++)
        json_decref(l.by_rank[rank]);
    return status == MGPU_OK ? MGPU_ERROR_ARGUMENT : status;
}

/* ---- Sizes ---- */

int64_t variable_element_bytes(const variable *v) {
    return v->type == NC_STRING ? (int64_t)sizeof(char *)
                                : mgpu_max(mgpu_element_bytes(v->element), 1);
}

int64_t variable_bytes(const variable *v) {
    return mgpu_size_mul(dimensions_product(&v->dims, 0), variable_element_bytes(v));
}

bool variable_chunks(const variable *v, size_t *extents) {
    int storage = NC_CONTIGUOUS;
    return nc_inq_var_chunking(v->group, v->id, &storage, extents) == NC_NOERR &&
           storage == NC_CHUNKED;
}

int64_t variable_chunk_bytes(const variable *v) {
    size_t extents[MGPU_MAX_RANK];
    int64_t bytes = variable_chunks(v, extents) ? variable_element_bytes(v) : 0;
    for (int i = 0; bytes > 0 && i < v->dims.count; i++)
        bytes = mgpu_size_mul(bytes, (int64_t)extents[i]);
    return bytes;
}

mgpu_status variable_check_size(const variable *v, int64_t *total) {
    const int64_t chunk = variable_chunk_bytes(v);
    const int64_t allowed =
        mgpu_max(MGPU_MAX_EXPANDED_BYTES, mgpu_size_mul(v->file->local.bytes, MGPU_MAX_EXPANSION));
    *total = mgpu_size_add(*total, mgpu_max(variable_bytes(v), chunk));
    if (*total > allowed)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has %" PRId64 " bytes, but with %s it would expand to %.3g, and the "
                         "limit is 1 GiB or %d times its size; check that it was written in full",
                         v->file->path, v->file->local.bytes, v->name, (double)*total,
                         MGPU_MAX_EXPANSION);
    if (chunk > mgpu_memory_allowance().amount / NETCDF_CHUNKS_IN_MEMORY)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s: a chunk of %s has %" PRId64 " bytes, over a quarter of the memory; "
                         "give the job more, or make the chunks smaller with nccopy -c",
                         v->file->path, v->name, chunk);
    return MGPU_OK;
}

/* ---- Attributes ---- */

attribute_text variable_text(const variable *v, const char *attribute) {
    attribute_text result = {""};
    nc_type type;
    size_t length;
    char *text = NULL;
    if (nc_inq_att(v->group, v->id, attribute, &type, &length) != NC_NOERR)
        return result;
    if (type == NC_STRING && length == 1)
        (void)nc_get_att_string(v->group, v->id, attribute, &text);
    else if (type == NC_CHAR && (text = calloc(length + 1, 1)))
        (void)nc_get_att_text(v->group, v->id, attribute, text);
    snprintf(result.text, sizeof result.text, "%s", text ? text : "");
    free(text);
    return result;
}
