#include "host/formats/tensorflow/tfrecord.h"

#include <endian.h>
#include <string.h>

#include "host/core/crc32c.h"

enum { LENGTH_BYTES = 8, CRC_BYTES = 4, FRAME_BYTES = LENGTH_BYTES + 2 * CRC_BYTES };

void mgpu_message_add(mgpu_buffer *bytes, const ProtobufCMessage *message) {
    uint8_t *to = mgpu_buffer_grow(bytes, protobuf_c_message_get_packed_size(message));
    if (to)
        protobuf_c_message_pack(message, to);
}

static uint32_t stored_crc(const void *data, size_t bytes) {
    return htole32(mgpu_crc32c_masked(mgpu_crc32c(0, data, (int64_t)bytes)));
}

/* Writes the CRC of these bytes after them, and returns its end. */
static uint8_t *seal(uint8_t *data, size_t bytes) {
    const uint32_t crc = stored_crc(data, bytes);
    return mempcpy(data + bytes, &crc, CRC_BYTES);
}

void mgpu_tfrecord_add(mgpu_buffer *records, const ProtobufCMessage *message) {
    const size_t bytes = protobuf_c_message_get_packed_size(message);
    uint8_t *record = mgpu_buffer_grow(records, FRAME_BYTES + bytes);
    if (!record)
        return;
    const uint64_t length = htole64(bytes);
    memcpy(record, &length, LENGTH_BYTES);
    uint8_t *payload = seal(record, LENGTH_BYTES);
    seal(payload, protobuf_c_message_pack(message, payload));
}

size_t mgpu_tfrecord_bytes(const void *record) {
    uint64_t length;
    memcpy(&length, record, LENGTH_BYTES);
    return FRAME_BYTES + le64toh(length);
}

static bool read_sealed(FILE *stream, void *data, size_t bytes) {
    uint32_t crc;
    return fread(data, 1, bytes, stream) == bytes && fread(&crc, CRC_BYTES, 1, stream) == 1 &&
           crc == stored_crc(data, bytes);
}

bool mgpu_tfrecord_read(FILE *stream, uint8_t *payload, size_t room, size_t *bytes) {
    for (uint64_t length; read_sealed(stream, &length, LENGTH_BYTES);) {
        *bytes = le64toh(length);
        if (*bytes <= room)
            return read_sealed(stream, payload, *bytes);
        if (*bytes > INT32_MAX || fseeko(stream, (off_t)*bytes + CRC_BYTES, SEEK_CUR) != 0)
            break;
    }
    return false;
}
