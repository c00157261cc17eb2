/* Parts: the data file, and then the index; or with RECORDS, the index's keys and values by turns.
 */
#include "host/convert/tf_run.h"
#include "host/core/crc32c.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/table.h"
#include "tests/fuzz/models.h"

enum { RECORDS = 4, TWO_SHARDS = 8, MAX_RECORDS = 64 };

/* In place of the library's, so that a mutation leaves every checksum right, unless it hits one. */
uint32_t mgpu_crc32c(uint32_t crc, const void *data, int64_t bytes) {
    if (bytes > 0) /* for ASan to judge */
        (void)((const volatile char *)data)[bytes - 1];
    return crc;
}

static mgpu_bytes next_bytes(input *in) {
    const mgpu_text part = input_part(in);
    return (mgpu_bytes){part.start, (int64_t)part.length};
}

static bool write_records(input *in) {
    mgpu_tf_record records[MAX_RECORDS];
    int64_t count = 0;
    do {
        records[count].key = next_bytes(in);
        records[count].value = next_bytes(in);
    } while (++count < MAX_RECORDS && in->rest.length > 0);
    return ACCEPTS(mgpu_tf_table_write(scratch_path("m.ckpt.index"), records, count));
}

static void check_round_trip(const mgpu_tensors *contents) {
    const char *prefix = scratch_path("copy");
    scratch_path("copy.index");
    scratch_path("copy.data-00000-of-00001");
    if (!ACCEPTS(mgpu_tf_bundle_write(prefix, contents)))
        return;
    mgpu_tensors again;
    CHECK_OK(mgpu_tf_bundle_read(prefix, &again));
    check_same_tensors(contents, &again);
    mgpu_tensors_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const mgpu_text shard = input_part(&in);
    scratch_write(
        in.mode & TWO_SHARDS ? "m.ckpt.data-00000-of-00002" : "m.ckpt.data-00000-of-00001", shard);
    if (in.mode & TWO_SHARDS)
        scratch_write("m.ckpt.data-00001-of-00002", shard);
    if (!(in.mode & RECORDS))
        scratch_write("m.ckpt.index", in.rest);
    else if (!write_records(&in))
        return 0;
    mgpu_tf_run run;
    if (ACCEPTS(mgpu_tf_run_read(scratch_folder(), (mgpu_layer_hints){0}, &run)))
        CHECK(run.found);
    if (run.source.contents.count > 0) {
        check_round_trip(&run.source.contents);
        try_checkpoint(run.source.path.text, mgpu_text_of(""), in.mode);
    }
    mgpu_tf_run_free(&run);
    return 0;
}
