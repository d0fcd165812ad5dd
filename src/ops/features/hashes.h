/* The hash functions that trained models depend on, so their results can never change. They assume
 * a little-endian machine. Thread-safe. */
#ifndef KILN_OPS_FEATURES_HASHES_H
#define KILN_OPS_FEATURES_HASHES_H

#include "kernels/sparse.h"

/* FarmHash's Fingerprint64. */
uint64_t kiln_farm_hash(kiln_string text);
void kiln_farm_hash_decimals(const kiln_decimal *numbers, size_t count, uint64_t *out);
/* SipHash-2-4. */
uint64_t kiln_sip_hash(kiln_string text, const int64_t key[2]);
/* MurmurHash64A, with TensorFlow's seed. */
uint64_t kiln_murmur_hash64(kiln_string text);
/* TensorFlow's FingerprintCat64. */
uint64_t kiln_join_hashes(uint64_t first, uint64_t second);

#endif
