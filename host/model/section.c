/* Packed copies of sections, made in the kind of memory where the section is. */
#include "mgpu/section.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/model.h"
#include "kernels/section.h"

static int64_t elements_in(const mgpu_section *s) {
    return mgpu_size_mul(mgpu_size_mul(s->shape[0], s->shape[1]), s->shape[2]);
}

static mgpu_status check_axis(int64_t length, int64_t stride) {
    MGPU_TRY(mgpu_count_check("a section's shape", length));
    const int64_t most = MGPU_MOST_ELEMENTS / mgpu_max(length, 1);
    MGPU_REQUIRE(stride >= -most && stride <= most,
                 "a section's strides must stay within memory, but one is %" PRId64 " elements",
                 stride);
    return MGPU_OK;
}

static mgpu_status check(const mgpu_model *model, const mgpu_section *section) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(section);
    const mgpu_dtype type = section->type;
    MGPU_REQUIRE(type == MGPU_F32 || type == MGPU_F64 || type == MGPU_I32,
                 "a section's type must be MGPU_F32, MGPU_F64 or MGPU_I32");
    for (int axis = 0; axis < 3; axis++)
        MGPU_TRY(check_axis(section->shape[axis], section->strides[axis]));
    MGPU_REQUIRE(elements_in(section) > 0 && elements_in(section) <= MGPU_MOST_ELEMENTS,
                 "a section's shape must hold from 1 to 2^56 elements");
    MGPU_REQUIRE(section->data && (uintptr_t)section->data % (uintptr_t)mgpu_dtype_size(type) == 0,
                 "a section's data is NULL, or not aligned for its type");
    return MGPU_OK;
}

static mgpu_copy_section_args copy_args(const mgpu_section *s, void *packed, bool unpack) {
    mgpu_copy_section_args args = {*s, packed, mgpu_dtype_size(s->type), unpack};
    for (int axis = 0; axis < 3; axis++)
        args.section.strides[axis] *= args.element_bytes;
    return args;
}

static void copy_on_host(const mgpu_section *s, void *packed, bool unpack) {
    const mgpu_copy_section_args args = copy_args(s, packed, unpack);
    mgpu_copy_section_lines(&args, 0, s->shape[1] * s->shape[2]);
}

static mgpu_status copy_on_device(mgpu_device *device, const mgpu_section *s, void *packed,
                                  bool unpack) {
    const mgpu_copy_section_args args = copy_args(s, packed, unpack);
    return device->backend->copy_section(device, &args);
}

static mgpu_status acquire_on_device(mgpu_model *model, const mgpu_section *s, bool read,
                                     void **packed) {
    void *room;
    MGPU_TRY(mgpu_section_buffer_take(model->device, &model->section_buffers,
                                      elements_in(s) * mgpu_dtype_size(s->type), &room));
    const mgpu_status status = read ? copy_on_device(model->device, s, room, false) : MGPU_OK;
    if (status == MGPU_OK)
        *packed = room;
    else
        mgpu_section_buffer_give_back(model->section_buffers, room);
    return status;
}

static mgpu_status acquire(mgpu_model *model, const mgpu_section *s, bool read, void **packed) {
    mgpu_device *device = model->device;
    mgpu_location location;
    MGPU_TRY(device->backend->locate(device, s->data, &location));
    if (location.held)
        return acquire_on_device(model, s, read, packed);
    MGPU_REQUIRE(location.host_reads,
                 "a section is on another GPU than %s; copy it there, or use a model on that GPU",
                 device->info.name);
    if (location.written_in_order)
        MGPU_TRY(mgpu_device_synchronize(device));
    void *room = malloc((size_t)(elements_in(s) * mgpu_dtype_size(s->type)));
    if (!room)
        return MGPU_OUT_OF_MEMORY("a copy of a section");
    if (read)
        copy_on_host(s, room, false);
    *packed = room;
    return MGPU_OK;
}

mgpu_status mgpu_section_acquire(mgpu_model *model, const mgpu_section *section, bool read,
                                 void **packed) {
    MGPU_TRY(check(model, section));
    MGPU_REQUIRE_POINTER(packed);
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = acquire(model, section, read, packed);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}

static mgpu_status release(mgpu_model *model, const mgpu_section *s, bool write, void *packed) {
    if (mgpu_section_buffer_give_back(model->section_buffers, packed))
        return write ? copy_on_device(model->device, s, packed, true) : MGPU_OK;
    if (write)
        copy_on_host(s, packed, true);
    free(packed);
    return MGPU_OK;
}

mgpu_status mgpu_section_release(mgpu_model *model, const mgpu_section *section, bool write,
                                 void *packed) {
    MGPU_TRY(check(model, section));
    MGPU_REQUIRE_POINTER(packed);
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = release(model, section, write, packed);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}
