#include "tools/mgpu_netcdf/slab.h"

static void place(slab *s) {
    const dimensions *d = s->dims;
    s->rows = s->first_row < dimensions_product(d, 0);
    int64_t rest = s->first_row;
    for (int i = d->count - 1; s->rows > 0 && i >= 0; i--) {
        const int64_t size = d->list[i].size;
        s->start[i] = rest % size;
        s->count[i] = i < s->cut ? 1 : i > s->cut ? size : mgpu_min(s->step, size - s->start[i]);
        s->rows *= s->count[i];
        rest /= size;
    }
}

slab slab_first(const dimensions *dims, int64_t most_rows) {
    slab s = {.dims = dims};
    most_rows = mgpu_max(most_rows, 1);
    while (dimensions_product(dims, s.cut + 1) > most_rows)
        s.cut++;
    s.step = most_rows / mgpu_max(dimensions_product(dims, s.cut + 1), 1);
    place(&s);
    return s;
}

void slab_next(slab *s) {
    s->first_row += s->rows;
    place(s);
}

slab_part slab_part_of(const slab *s, const dimensions *dims) {
    slab_part part = {.elements = 1};
    for (int i = dims->count - 1; i >= 0; i--) {
        const int axis = dimensions_find(s->dims, dims->list[i].name);
        part.start[i] = (size_t)(axis < 0 ? 0 : s->start[axis]);
        part.count[i] = (size_t)(axis < 0 ? dims->list[i].size : s->count[axis]);
        part.strides[i] = part.elements;
        part.elements *= (int64_t)part.count[i];
    }
    return part;
}

void box_offsets(int rank, const int64_t *sizes, const int64_t *strides, int64_t first,
                 int64_t count, int64_t *offsets) {
    while (rank > 0 && sizes[rank - 1] == 1)
        rank--;
    const int64_t length = rank > 0 ? sizes[rank - 1] : 1,
                  stride = rank > 0 ? strides[rank - 1] : 0;
    for (int64_t done = 0; done < count;) {
        int64_t offset = 0, rest = first + done;
        const int64_t run = mgpu_min(count - done, length - rest % length);
        for (int i = rank - 1; i >= 0; i--) {
            offset += rest % sizes[i] * strides[i];
            rest /= sizes[i];
        }
        for (int64_t i = 0; i < run; i++)
            offsets[done + i] = offset + i * stride;
        done += run;
    }
}

/* A variable that lacks a dimension is repeated along it. */
static void strides_along(const dimensions *along, const dimensions *dims, const slab_part *part,
                          int64_t *strides) {
    for (int i = 0; i < along->count; i++) {
        const int axis = dimensions_find(dims, along->list[i].name);
        strides[i] = axis < 0 ? 0 : part->strides[axis];
    }
}

void slab_row_offsets(const slab *s, const dimensions *dims, const slab_part *part, int64_t first,
                      int64_t count, int64_t *offsets) {
    int64_t strides[MGPU_MAX_RANK] = {0};
    strides_along(s->dims, dims, part, strides);
    box_offsets(s->dims->count, s->count, strides, first, count, offsets);
}

void slab_column_offsets(const dimensions *features, const dimensions *dims, const slab_part *part,
                         int64_t *offsets) {
    int64_t sizes[MGPU_MAX_RANK], strides[MGPU_MAX_RANK] = {0};
    strides_along(features, dims, part, strides);
    for (int i = 0; i < MGPU_MAX_RANK; i++)
        sizes[i] = i < features->count ? features->list[i].size : 1;
    box_offsets(features->count, sizes, strides, 0, dimensions_product(features, 0), offsets);
}
