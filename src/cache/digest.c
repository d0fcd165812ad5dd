#include "cache/digest.h"

#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

kiln_digest kiln_digest_of(uint64_t seed, const void *data, size_t bytes) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(data, bytes, seed);
  return (kiln_digest){hash.low64, hash.high64};
}

bool kiln_digest_file(uint64_t seed, int file, kiln_digest *out) {
  enum { PIECE = 128 * 1024 }; /* stays in L2 between the copy and the hash */
  char *piece = malloc(PIECE);
  if (!piece) return false;
  XXH3_state_t state = {0};
  XXH3_128bits_reset_withSeed(&state, seed);
  ssize_t got;
  for (off_t at = 0; (got = pread(file, piece, PIECE, at)) > 0; at += got)
    XXH3_128bits_update(&state, piece, (size_t)got);
  free(piece);
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  *out = (kiln_digest){hash.low64, hash.high64};
  return got == 0;
}

kiln_label kiln_digest_name(kiln_digest digest, const char *suffix) {
  kiln_label name;
  snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%s", digest.high, digest.low,
           suffix);
  return name;
}

static void search_notes(const char *at, size_t bytes, size_t alignment, kiln_string *id) {
  for (const char *end = at + bytes; at + sizeof(ElfW(Nhdr)) <= end;) {
    const ElfW(Nhdr) *note = (const void *)at;
    const char *contents = at + kiln_round_up(sizeof *note + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID && !strcmp((const char *)(note + 1), "GNU"))
      *id = (kiln_string){contents, note->n_descsz};
    at = contents + kiln_round_up(note->n_descsz, alignment);
  }
}

static int search_object(struct dl_phdr_info *object, size_t size, void *out) {
  (void)size;
  kiln_string id = {0};
  bool is_ours = false;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *part = &object->dlpi_phdr[i];
    const uintptr_t start = object->dlpi_addr + part->p_vaddr;
    is_ours |= part->p_type == PT_LOAD && (uintptr_t)search_object - start < part->p_memsz;
    if (part->p_type == PT_NOTE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
      search_notes((const char *)start, part->p_memsz, KILN_MAX(part->p_align, 4), &id);
  }
  if (is_ours) *(kiln_string *)out = id;
  return is_ours;
}

kiln_string kiln_build_id(void) {
  kiln_string id = {0};
  dl_iterate_phdr(search_object, &id);
  return id;
}
