/* TensorFlow's framing of records: a length, its CRC, the payload, and the payload's CRC. */
#ifndef MGPU_HOST_FORMATS_TENSORFLOW_TFRECORD_H
#define MGPU_HOST_FORMATS_TENSORFLOW_TFRECORD_H

#include <protobuf-c/protobuf-c.h>
#include <stdio.h>

#include "host/core/buffer.h"

/* The message alone. Several of one type, back to back, read as one that holds all their lists. */
void mgpu_message_add(mgpu_buffer *bytes, const ProtobufCMessage *message);

void mgpu_tfrecord_add(mgpu_buffer *records, const ProtobufCMessage *message);

/* The size, framing included, of a record that mgpu_tfrecord_add made. */
size_t mgpu_tfrecord_bytes(const void *record);

/* Reads the payload of the next record that has at most `room` bytes, and passes over longer ones.
 * False at the end, and at a record that is damaged or cut short. */
bool mgpu_tfrecord_read(FILE *stream, uint8_t *payload, size_t room, size_t *bytes);

#endif
