/* Slabs suit the file's chunks. Each is turned into rows a tile at a time, which stays in cache. */
#include <float.h>
#include <inttypes.h>
#include <malloc.h>
#include <math.h>

#include "host/core/resources.h"
#include "tools/mgpu_netcdf/field_reader.h"
#include "tools/mgpu_netcdf/jobs.h"
#include "tools/mgpu_netcdf/reply.h"

enum {
    TILE_BYTES = 256 << 10,
    SLAB_BYTES = 4 << 20,
    MOST_SLAB_BYTES = 1 << 30,
    PART_OF_MEMORY = 16,
    CACHE_BYTES = 4 << 20, /* of each variable's chunks */
    CACHE_SLOTS = 1009,
    KEPT_HEAP_BYTES = 64 << 20,
    MOST_CHUNKS = 2048 /* in one read, for each of which libhdf5 allocates some KiB */
};

typedef struct reader {
    const netcdf_rows_job *job;
    const json_t *selection;
    layout layout; /* of the file in hand */
    field_reader *fields;
    int count;
    int64_t cache_bytes;
    json_t *texts;
    mgpu_array tiles[NETCDF_SIDES];
    int64_t *offsets; /* for a tile's rows */
    /* Among the rows of all the files. Its slabs are those whose middles lie in its share. */
    int64_t share_begin, share_end, file_begin, first;
    int64_t kept, missing;
} reader;

static int sides_of(const reader *r) {
    return r->layout.columns[NETCDF_TARGETS] > 0 ? NETCDF_SIDES : 1;
}

static int64_t row_bytes(const reader *r, int side) {
    return r->layout.columns[side] * mgpu_element_bytes(r->job->types[side]);
}

/* ---- The size of a slab ---- */

/* For a slab, and as much again for the cache. */
static int64_t memory_of(const reader *r) {
    return mgpu_memory_allowance().amount / mgpu_max(PART_OF_MEMORY, 4 * r->job->processes);
}

/* The fewest rows that cut none of its chunks, so that each is inflated once. */
static int64_t rows_of_whole_chunks(const dimensions *rows, const variable *v,
                                    const size_t *chunk) {
    for (int i = 0; i < rows->count; i++) {
        const int axis = dimensions_find(&v->dims, rows->list[i].name);
        const int64_t extent = axis < 0 ? 1 : mgpu_min((int64_t)chunk[axis], rows->list[i].size);
        if (extent > 1)
            return mgpu_size_mul(extent, dimensions_product(rows, i + 1));
    }
    return 1;
}

static int64_t rows_of_most_chunks(const dimensions *rows, const variable *v, const size_t *chunk) {
    int64_t chunks = 1;
    for (int i = 0; i < v->dims.count; i++)
        chunks *= mgpu_ceil_div(v->dims.list[i].size, mgpu_max((int64_t)chunk[i], 1));
    return mgpu_size_mul(dimensions_product(rows, 0), MOST_CHUNKS) / mgpu_max(chunks, 1);
}

static int64_t choose_slab_rows(const reader *r) {
    const layout *l = &r->layout;
    int64_t bytes = 0, unit = 1, most = INT64_MAX;
    for (const field *f = l->fields; f < l->fields + l->count; f++) {
        const variable *v = &f->variable;
        const mgpu_element type = r->job->types[f->side];
        bytes += f->columns * (mgpu_element_bytes(type) + f->text_bytes +
                               (v->element == type ? 0 : variable_element_bytes(v)));
        size_t chunk[MGPU_MAX_RANK];
        if (!variable_chunks(v, chunk))
            continue;
        most = mgpu_min(most, rows_of_most_chunks(&l->rows, v, chunk));
        if (variable_bytes(v) > r->cache_bytes)
            unit = mgpu_max(unit, rows_of_whole_chunks(&l->rows, v, chunk));
    }
    bytes = mgpu_max(bytes, 1);
    const int64_t room = mgpu_min(MOST_SLAB_BYTES, memory_of(r));
    const int64_t units = mgpu_max(1, mgpu_min(SLAB_BYTES / bytes, most) / unit);
    return mgpu_min(units * unit, room / bytes);
}

/* ---- Rows that lack a value ---- */

enum { HAS_MISSING = 1, HAS_INFINITE = 2 };

static int gaps_in(const mgpu_array *tile, int64_t row) {
    const int64_t width = tile->shape[1];
    int missing = 0, infinite = 0;
    if (tile->type == MGPU_ELEMENT_F32) {
        const float *values = (const float *)tile->data + row * width;
        for (int64_t i = 0; i < width; i++)
            missing |= isnan(values[i]), infinite |= fabsf(values[i]) > FLT_MAX;
    } else {
        const double *values = (const double *)tile->data + row * width;
        for (int64_t i = 0; i < width; i++)
            missing |= isnan((float)values[i]), infinite |= fabsf((float)values[i]) > FLT_MAX;
    }
    return (missing ? HAS_MISSING : 0) | (infinite ? HAS_INFINITE : 0);
}

/* Of element `index` of a box. */
static int64_t index_along(const dimensions *box, int axis, int64_t index) {
    return index / dimensions_product(box, axis + 1) % box->list[axis].size;
}

static mgpu_status refuse_at(const reader *r, const field *f, int64_t row, int64_t column) {
    const variable *v = &f->variable;
    mgpu_path place = {""};
    for (int i = 0; i < v->dims.count; i++) {
        const char *name = v->dims.list[i].name;
        const int axis = dimensions_find(&r->layout.rows, name);
        MGPU_TRY(mgpu_path_format(
            &place, "%s%s%.60s=%" PRId64, place.text, i ? ", " : "", name,
            axis >= 0 ? index_along(&r->layout.rows, axis, row)
                      : index_along(&f->features, dimensions_find(&f->features, name), column)));
    }
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s: %s[%s] is not a finite 32-bit float, and is not its _FillValue; correct "
                     "it or give --drop-missing",
                     v->file->path, v->name, place.text);
}

static mgpu_status require_finite(const reader *r, int64_t tile_row, int64_t file_row) {
    for (const field *f = r->layout.fields; f < r->layout.fields + r->layout.count; f++) {
        const mgpu_array *tile = &r->tiles[f->side];
        for (int64_t i = 0; i < f->columns; i++)
            if (isinf((float)mgpu_array_get(tile, tile_row * tile->shape[1] + f->first_column + i)))
                return refuse_at(r, f, file_row, i);
    }
    return MGPU_OK;
}

static void move_row(const reader *r, int64_t from, int64_t to) {
    for (int side = 0; from != to && side < sides_of(r); side++) {
        const int64_t bytes = row_bytes(r, side);
        char *data = r->tiles[side].data;
        memcpy(data + to * bytes, data + from * bytes, (size_t)bytes);
    }
}

/* Where one variable is missing, another may hold anything. `first` is the tile's row in the file.
 */
static mgpu_status leave_out_rows(reader *r, int64_t first, int64_t *rows) {
    int64_t kept = 0;
    for (int64_t row = 0; row < *rows; row++) {
        int gaps = 0;
        for (int side = 0; side < sides_of(r) && !(gaps & HAS_MISSING); side++)
            gaps |= gaps_in(&r->tiles[side], row);
        if (gaps == HAS_INFINITE && !r->job->passes_non_finite)
            MGPU_TRY(require_finite(r, row, first + row));
        r->missing += (gaps & HAS_MISSING) != 0;
        if (!(gaps & HAS_MISSING) || sides_of(r) == 1)
            move_row(r, row, kept++);
    }
    *rows = kept;
    return MGPU_OK;
}

/* ---- Reading ---- */

static mgpu_status add_tile(reader *r, const slab *s, int64_t first) {
    int64_t rows = mgpu_min(r->tiles->shape[0], s->rows - first);
    bool has_gaps = false;
    for (const field_reader *f = r->fields; f < r->fields + r->count; f++) {
        const mgpu_array *tile = &r->tiles[f->field->side];
        field_reader_gather(f, s, first, rows, r->offsets, tile->data, tile->shape[1]);
        has_gaps |= f->has_gaps;
    }
    if (has_gaps)
        MGPU_TRY(leave_out_rows(r, s->first_row + first, &rows));
    r->kept += rows;
    for (int side = 0; side < sides_of(r); side++)
        MGPU_TRY(mgpu_row_store_add(&r->job->stores[side], r->tiles[side].data,
                                    rows * row_bytes(r, side)));
    return MGPU_OK;
}

static mgpu_status add_slab(reader *r, const netcdf_file *file, const slab *s) {
    if (r->kept + r->missing == 0) {
        r->first = r->file_begin + s->first_row;
        for (int side = 0; side < sides_of(r); side++)
            r->job->stores[side].offset = r->first * row_bytes(r, side);
    }
    for (int i = 0; i < r->count; i++)
        MGPU_TRY(field_reader_read(&r->fields[i], s));
    file_guard(file, mgpu_size_mul(s->rows, row_bytes(r, 0) + row_bytes(r, 1)));
    for (int64_t first = 0; first < s->rows; first += r->tiles->shape[0])
        MGPU_TRY(add_tile(r, s, first));
    return MGPU_OK;
}

static mgpu_status make_tiles(reader *r) {
    const int64_t rows =
        mgpu_max(1, TILE_BYTES / (row_bytes(r, 0) + row_bytes(r, 1) + (int64_t)sizeof *r->offsets));
    for (int side = 0; side < NETCDF_SIDES; side++) {
        r->tiles[side] =
            (mgpu_array){r->job->types[side], 2, .shape = {rows, r->layout.columns[side]}};
        MGPU_TRY(mgpu_array_allocate(&r->tiles[side], "rows of NetCDF data"));
    }
    r->offsets = calloc((size_t)rows, sizeof *r->offsets);
    return r->offsets ? MGPU_OK : MGPU_OUT_OF_MEMORY("rows of NetCDF data");
}

static mgpu_status read_file(reader *r, const netcdf_file *file) {
    MGPU_TRY(layout_make(file, r->selection, false, &r->layout));
    if (!r->offsets)
        MGPU_TRY(make_tiles(r));
    for (int i = 0; i < r->count; i++) {
        field_reader *f = &r->fields[i];
        f->field = &r->layout.fields[i];
        f->type = r->job->types[f->field->side];
        f->texts = r->texts;
        f->part = (slab_part){0};
    }
    for (slab s = slab_first(&r->layout.rows, choose_slab_rows(r)); s.rows > 0; slab_next(&s)) {
        const int64_t middle = r->file_begin + s.first_row + s.rows / 2;
        if (middle >= r->share_begin && middle < r->share_end)
            MGPU_TRY(add_slab(r, file, &s));
    }
    return MGPU_OK;
}

static mgpu_status read_share(reader *r, isolated_child *child) {
    const netcdf_rows_job *job = r->job;
    const int64_t share = mgpu_ceil_div(netcdf_integer_at(job->survey, "rows"), job->processes);
    r->share_begin = share * isolated_index(child);
    r->share_end = r->share_begin + share;
    const json_t *file_rows = json_object_get(job->survey, "file_rows");
    for (int i = 0; i < job->paths->count && r->file_begin < r->share_end; i++) {
        const int64_t end =
            r->file_begin + json_integer_value(json_array_get(file_rows, (size_t)i));
        if (end > r->share_begin) {
            netcdf_file file;
            mgpu_status status = file_open_surveyed(child, job->paths, job->survey, i, &file);
            if (status == MGPU_OK)
                status = read_file(r, &file);
            layout_free(&r->layout);
            MGPU_TRY(file_close(&file, status));
        }
        r->file_begin = end;
    }
    for (int side = 0; side < sides_of(r); side++)
        MGPU_TRY(mgpu_row_store_flush(&job->stores[side]));
    return MGPU_OK;
}

/* libhdf5 allocates each chunk anew, and fresh pages would cost more than reading it. */
static void set_caches(reader *r) {
    r->cache_bytes = mgpu_min(CACHE_BYTES, memory_of(r) / r->count);
    (void)nc_set_chunk_cache((size_t)r->cache_bytes, CACHE_SLOTS, 1);
    const int kept = (int)mgpu_min(KEPT_HEAP_BYTES, memory_of(r));
    (void)mallopt(M_MMAP_THRESHOLD, kept / 2);
    (void)mallopt(M_TRIM_THRESHOLD, kept);
}

/* An object keeps the order in which its keys came. */
static json_t *keys_of(json_t *object) {
    json_t *keys = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append_new(keys, json_string(json_object_iter_key(at)));
    return keys;
}

mgpu_status read_rows(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    reader r = {.job = argument, .texts = json_object()};
    r.selection = json_object_get(r.job->survey, "selection");
    for (int side = 0; side < NETCDF_SIDES; side++)
        r.count += (int)json_array_size(json_object_get(r.selection, netcdf_side_key(side)));
    r.fields = calloc((size_t)r.count, sizeof *r.fields);
    set_caches(&r);
    mgpu_status status = r.fields ? read_share(&r, child) : MGPU_OUT_OF_MEMORY("the variables");
    status = reply_with(reply,
                        json_pack("{s:I, s:I, s:I, s:o}", "first", (json_int_t)r.first, "rows",
                                  (json_int_t)r.kept, "missing", (json_int_t)r.missing, "texts",
                                  keys_of(r.texts)),
                        status);
    for (int i = 0; r.fields && i < r.count; i++)
        field_reader_free(&r.fields[i]);
    for (int side = 0; side < NETCDF_SIDES; side++)
        mgpu_array_free(&r.tiles[side]);
    free(r.fields);
    free(r.offsets);
    json_decref(r.texts);
    return status;
}
