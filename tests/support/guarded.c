#include "support/guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/expect.h"

typedef struct mapping {
  char *start, *end; /* of the pages between the guards */
  char *data;
  size_t bytes, page;
} mapping;

bool test_is_poisoned(const void *data, size_t bytes) {
  const unsigned char *byte = data;
  return !bytes || (byte[0] == TEST_POISON && memcmp(byte, byte + 1, bytes - 1) == 0);
}

static void unmap(void *object) {
  const mapping *map = object;
  const char *data_end = map->data + map->bytes;
  if (!test_is_poisoned(map->start, (size_t)(map->data - map->start)) ||
      !test_is_poisoned(data_end, (size_t)(map->end - data_end)))
    test_fail("memory just outside a buffer of %zu bytes was written", map->bytes);
  munmap(map->start - map->page, (size_t)(map->end - map->start) + 2 * map->page);
}

void *test_guarded(kiln_arena *arena, size_t bytes, size_t alignment, test_edge edge) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = kiln_round_up(bytes, page);
  char *pages = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || (usable && mprotect(pages + page, usable, PROT_READ | PROT_WRITE)))
    test_fail("cannot map %zu bytes", bytes);

  mapping *map = KILN_NEW(arena, mapping, 1);
  *map = (mapping){pages + page, pages + page + usable, .bytes = bytes, .page = page};
  map->data = edge == TEST_GUARD_START ? map->start : map->end - kiln_round_up(bytes, alignment);
  memset(map->start, TEST_POISON, usable);
  kiln_arena_defer(arena, unmap, map);
  return map->data;
}
