/* Mutations that keep a protobuf message or a text well formed. Changing bytes alone seldom gets a
 * new operator, input or large number past the parser. One thread. */
#ifndef KILN_TESTS_FUZZ_MUTATE_H
#define KILN_TESTS_FUZZ_MUTATE_H

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's own mutations. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

/* Changes one field at any depth, or a word or some bytes if `data` is no message. Returns the new
 * size. */
size_t fuzz_mutate_message(uint8_t *data, size_t bytes, size_t room, unsigned seed);

#endif
