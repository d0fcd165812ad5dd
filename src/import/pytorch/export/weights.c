/* Where each version of torch.export.save keeps the weights and constants. */
#include "import/pytorch/export/schema.h"
#include "import/pytorch/file/pickle.h"
#include "import/pytorch/tensor.h"

enum { STRIDED_LAYOUT = 7 };

/* What torch.save wrote into an entry. */
static pt_value *unpickle_entry(pt_program *p, pt_archive *outer, const char *name) {
  pt_archive *inner;
  pt_bytes bytes;
  kiln_status *status = kiln_pt_read_entry(outer, name, &bytes);
  if (!status && !bytes.size) return kiln_pt_new(p, PT_DICT);
  if (!status) status = kiln_pt_open(p->op.import, outer, name, &inner);
  return status ? kiln_pt_fail(p, status) : kiln_pt_unpickle(p, inner, "data", NULL);
}

static void add_pickled(pt_program *p, pt_archive *archive, const char *name, pt_value *all) {
  if (!kiln_pt_has_entry(archive, name)) return;
  const pt_value *dict = unpickle_entry(p, archive, name);
  for (size_t i = 0; dict->kind == PT_DICT && i < dict->count; i++)
    kiln_pt_put(p, all, dict->keys[i], dict->items[i]);
}

static int read_sizes(pt_program *p, const kiln_json *list, int64_t *out) {
  int count = 0;
  for (const kiln_json *size = list->first; size; size = size->next) {
    if (count == KILN_MAX_RANK)
      return kiln_pt_fail(p, kiln_unsupported("a weight has more than %d axes", KILN_MAX_RANK)), 0;
    out[count++] = kiln_pt_json_int(p, kiln_pt_choice(p, size));
  }
  return count;
}

static pt_value *described_tensor(pt_program *p, pt_archive *archive, const char *folder,
                                  const kiln_json *payload) {
  const char *entry = kiln_arena_printf(
      p->arena, "%s/%s", folder, kiln_pt_json_text(p, kiln_pt_field(p, payload, "path_name")));
  const kiln_json *meta = kiln_json_member(payload, "tensor_meta");
  if (*kiln_pt_field(p, payload, "use_pickle")->text.data == 't' || !meta ||
      kiln_pt_json_int(p, kiln_pt_field(p, meta, "layout")) != STRIDED_LAYOUT)
    return kiln_pt_text(p, PT_OBJECT, "a pickled object or a subclass of tensor");
  pt_stored stored = {archive, entry, kiln_pt_json_dtype(p, kiln_pt_field(p, meta, "dtype"))};
  stored.rank = read_sizes(p, kiln_pt_field(p, meta, "sizes"), stored.sizes);
  read_sizes(p, kiln_pt_field(p, meta, "strides"), stored.strides);
  stored.offset = kiln_pt_json_int(p, kiln_pt_choice(p, kiln_pt_field(p, meta, "storage_offset")));
  return kiln_pt_stored_tensor(p, &stored);
}

pt_value *kiln_pt_exported_tensors(pt_program *p, pt_archive *archive, const char *model) {
  static const char *const kinds[] = {"constants", "weights"};
  static const char *const before_2_8[] = {"serialized_constants.pt", "serialized_constants.json",
                                           "serialized_state_dict.pt",
                                           "serialized_state_dict.json"};
  pt_value *all = kiln_pt_new(p, PT_DICT);
  for (size_t i = 0; i < KILN_COUNT(before_2_8); i++) add_pickled(p, archive, before_2_8[i], all);
  for (size_t i = 0; i < KILN_COUNT(kinds); i++) {
    const char *folder = kiln_arena_printf(p->arena, "data/%s", kinds[i]);
    add_pickled(p, archive, kiln_arena_printf(p->arena, "%s/%s.pt", folder, model), all); /* 2.8 */
    const char *name = kiln_arena_printf(p->arena, "%s/%s_%s_config.json", folder, model, kinds[i]);
    if (!kiln_pt_has_entry(archive, name)) continue;
    const kiln_json *config = kiln_pt_field(p, kiln_pt_json_entry(p, archive, name), "config");
    for (const kiln_json *payload = config->first;
         payload && config->kind == KILN_JSON_OBJECT && kiln_pt_spend(p, 1);
         payload = payload->next)
      kiln_pt_put(p, all, kiln_pt_text(p, PT_STRING, payload->key.data),
                  described_tensor(p, archive, folder, payload));
  }
  return all;
}
