/* What the fuzz targets share: cutting an input up, files to put it in, and checks. */
#ifndef MGPU_TESTS_FUZZ_HARNESS_H
#define MGPU_TESTS_FUZZ_HARNESS_H

#include "host/core/files.h"
#include "host/core/text.h"
#include "host/formats/tensors.h"

/* libFuzzer's names. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

_Noreturn void fail(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define CHECK_OK(call) CHECK((call) == MGPU_OK)

/* Whether the call succeeds. If not, it must have left a message. */
#define ACCEPTS(call) (mgpu_set_last_error(""), is_accepted(call))
bool is_accepted(mgpu_status status);

/* An input is a byte whose bits pick how the target reads it, and then parts with this between. */
#define PART_MARK "@@@@"

typedef struct input {
    unsigned mode;
    mgpu_text rest;
} input;

/* Also removes the files of the input before. */
input input_begin(const uint8_t *data, size_t size);

/* Empty once they run out. */
mgpu_text input_part(input *in);

/* The next part as a string from malloc; NULL if it is empty. */
char *input_string(input *in);

/* This process's own folder. The paths of the files in it last until the next input. */
const char *scratch_folder(void);
const char *scratch_path(const char *name);
const char *scratch_write(const char *name, mgpu_text contents);
const char *scratch_gzip(const char *name, mgpu_text contents);

/* That the sizes agree with the memory. */
void check_array(const mgpu_array *array);
void check_same_arrays(const mgpu_array *a, const mgpu_array *b);
void check_same_tensors(const mgpu_tensors *a, const mgpu_tensors *b);

#endif
