/* The hash functions that trained models depend on, so their results can never change. They assume
 * a little-endian machine. Thread-safe. */
#ifndef KILN_OPS_FEATURES_HASHES_H
#define KILN_OPS_FEATURES_HASHES_H

#include "base/status.h"

/* FarmHash's Fingerprint64. */
uint64_t kiln_farm_hash(kiln_string text);
/* Replaces each integer by the kiln_farm_hash of its decimal text. */
void kiln_farm_hash_integers(int64_t *values, size_t count);
/* SipHash-2-4. */
uint64_t kiln_sip_hash(kiln_string text, const int64_t key[2]);
/* MurmurHash64A, with TensorFlow's seed. */
uint64_t kiln_murmur_hash64(kiln_string text);
/* TensorFlow's FingerprintCat64. */
uint64_t kiln_join_hashes(uint64_t first, uint64_t second);

#endif
