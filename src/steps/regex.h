/* Regular expressions on UTF-8, as models write them for RE2. A compiled one may be searched by any
 * number of threads, each with a matcher of its own. */
#ifndef KILN_STEPS_REGEX_H
#define KILN_STEPS_REGEX_H

#include "ops/step.h"

typedef enum kiln_regex_mode {
  KILN_REGEX_FIRST,   /* of the matches that start first, the one that Perl prefers */
  KILN_REGEX_LONGEST, /* or the longest */
  KILN_REGEX_WHOLE,   /* only a match of all the text */
} kiln_regex_mode;

/* One expression for each string of a tensor. */
typedef struct kiln_regexes kiln_regexes;

kiln_status *kiln_regexes_create(const kiln_view *patterns, kiln_regex_mode mode,
                                 kiln_regexes **out);
/* Accepts NULL. */
void kiln_regexes_destroy(kiln_regexes *regexes);
/* For a shape rule: checks that the input is constant strings, and at load that they compile. */
kiln_status *kiln_regexes_check(const kiln_infer *infer, int input);
/* Those of a constant input, which all plans of the model share. */
kiln_status *kiln_regexes_pack(const kiln_planning *planning, int input, kiln_regex_mode mode,
                               const kiln_regexes **out);

typedef struct kiln_matcher kiln_matcher;

kiln_status *kiln_matcher_create(kiln_matcher **out);
/* Accepts NULL. */
void kiln_matcher_destroy(kiln_matcher *matcher);

/* Searches valid UTF-8 from the character at offset `from`. `*match` gets NULL data if there is
 * none. */
kiln_status *kiln_regex_search(const kiln_regexes *regexes, size_t which, kiln_matcher *matcher,
                               kiln_string text, size_t from, kiln_string *match);
/* Group 0 to 9 of the last match, in KILN_REGEX_FIRST; empty if it took no part. */
kiln_string kiln_matcher_group(const kiln_matcher *matcher, kiln_string text, int group);

#endif
