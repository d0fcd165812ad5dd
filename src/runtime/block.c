#include "runtime/block.h"

#include "base/memory.h"

enum { PATIENCE = 64 };

kiln_status *kiln_block_fit(kiln_block_source *source, kiln_block *block, size_t bytes) {
  const bool oversized = block->bytes > KILN_HUGE_PAGE && block->bytes / 8 > bytes;
  block->oversized_uses = oversized ? block->oversized_uses + 1 : 0;
  if (block->data && bytes <= block->bytes && block->oversized_uses < PATIENCE) return NULL;

  kiln_block_free(source, block);
  const size_t size = bytes > KILN_HUGE_PAGE / 2 ? kiln_round_up(bytes, KILN_HUGE_PAGE) : bytes;
  block->data = kiln_alloc(source->allocator, size);
  if (!block->data)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "out of memory for %zu bytes of tensors", bytes);
  block->bytes = size;
  source->bytes += size;
  return NULL;
}

void kiln_block_free(kiln_block_source *source, kiln_block *block) {
  kiln_free(source->allocator, block->data, block->bytes);
  source->bytes -= block->bytes;
  *block = (kiln_block){0};
}
