/* LevelDB's table format, in which TensorFlow writes the index of a checkpoint. */
#ifndef KILN_IMPORT_TENSORFLOW_SORTED_TABLE_H
#define KILN_IMPORT_TENSORFLOW_SORTED_TABLE_H

#include "base/map.h"

/* Takes a varint off the front of `bytes`; false if there is none. */
bool kiln_tf_take_varint(kiln_string *bytes, uint64_t *out);

bool kiln_tf_is_table(kiln_string file);
/* Maps each key to a kiln_string that points into `file`. Needs a guard on the map's arena. */
kiln_status *kiln_tf_read_table(kiln_string file, kiln_map *out);

#endif
