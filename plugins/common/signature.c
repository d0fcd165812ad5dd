#include "common/signature.h"

#include <stdlib.h>
#include <string.h>

struct plugin_block {
  struct plugin_block *next;
  max_align_t data[];
};

static void *keep(plugin_signature *signature, const void *data, size_t bytes) {
  if (!bytes) return NULL;
  struct plugin_block *block = malloc(sizeof *block + bytes);
  signature->is_incomplete |= !block;
  if (!block) return NULL;
  block->next = signature->blocks;
  signature->blocks = block;
  return memcpy(block->data, data, bytes);
}

static const char *keep_text(plugin_signature *signature, const char *text) {
  return text ? keep(signature, text, strlen(text) + 1) : NULL;
}

static const kiln_tensor_info *keep_infos(plugin_signature *signature, const kiln_tensor_info *from,
                                          size_t count) {
  kiln_tensor_info *infos = keep(signature, from, count * sizeof *from);
  for (kiln_tensor_info *info = infos; info && info < infos + count; info++) {
    info->name = keep_text(signature, info->name);
    for (int axis = 0; axis < info->rank; axis++)
      info->dim_names[axis] = keep_text(signature, info->dim_names[axis]);
    const char **aliases = keep(signature, info->aliases, info->alias_count * sizeof *aliases);
    for (size_t i = 0; aliases && i < info->alias_count; i++)
      aliases[i] = keep_text(signature, aliases[i]);
    info->aliases = aliases;
  }
  return infos;
}

void plugin_signature_copy(plugin_signature *signature, const kiln_signature *from) {
  signature->view = (kiln_signature){
      .name = keep_text(signature, from->name),
      .inputs = keep_infos(signature, from->inputs, from->input_count),
      .input_count = from->input_count,
      .outputs = keep_infos(signature, from->outputs, from->output_count),
      .output_count = from->output_count,
      .method = keep_text(signature, from->method),
  };
}

void plugin_signature_free(plugin_signature *signature) {
  while (signature->blocks) {
    struct plugin_block *block = signature->blocks;
    signature->blocks = block->next;
    free(block);
  }
}
