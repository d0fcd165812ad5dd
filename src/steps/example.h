/* Reading a serialized tf.train.Example in place, where unpacking it would allocate for every
 * feature. Results borrow from the message. Thread-safe. */
#ifndef KILN_STEPS_EXAMPLE_H
#define KILN_STEPS_EXAMPLE_H

#include "ops/text/key_index.h"

/* For each of the features that `names` indexes and the example has, sets its item of `features` to
 * its Feature message. False if the example is damaged. */
bool kiln_example_find(kiln_string example, const kiln_key_index *names, kiln_string *features);

typedef struct kiln_feature {
  kiln_type type; /* string, float32 or int64; KILN_UNDEFINED if it holds no list */
  size_t count;
} kiln_feature;

/* Describes a Feature message. If it has this `type`, up to `room` of its values go to `values`.
 * False if it is damaged. */
bool kiln_feature_read(kiln_string message, kiln_type type, void *values, size_t room,
                       kiln_feature *out);

#endif
