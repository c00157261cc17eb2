/* Mutations that leave JSON valid, which few changes of bytes do. */
#ifndef MGPU_TESTS_FUZZ_JSON_MUTATION_H
#define MGPU_TESTS_FUZZ_JSON_MUTATION_H

#include "tests/fuzz/harness.h"

/* A LLVMFuzzerCustomMutator for inputs whose first part may be JSON. */
size_t mutate_json_input(uint8_t *data, size_t size, size_t room, unsigned seed);

#endif
