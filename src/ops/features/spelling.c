#include "ops/features/spelling.h"

#include "base/characters.h"

void kiln_spell(kiln_spelling *spelling, kiln_string piece) {
  if (spelling->status || !piece.size) return;
  if (spelling->text.size + piece.size > spelling->store->limit)
    spelling->status = kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                                   "a string takes more than the %zu bytes that a run may",
                                   spelling->store->limit);
  else
    kiln_text_append(&spelling->text, piece.data, piece.size);
}

kiln_string kiln_spelling_keep(kiln_spelling *spelling) {
  kiln_text *text = &spelling->text;
  kiln_string kept = {"", 0};
  if (!spelling->status && text->failed) spelling->status = kiln_out_of_memory();
  if (!spelling->status && text->size)
    spelling->status = kiln_characters_copy(spelling->store, text->data, text->size, &kept);
  text->size = 0;
  return kept;
}

kiln_status *kiln_spelling_end(kiln_spelling *spelling) {
  kiln_text_free(&spelling->text);
  return spelling->status;
}
