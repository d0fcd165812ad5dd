#include "base/suggestion.h"

#include <string.h>

enum { LONGEST_NAME = 63 };

/* Insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
  uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  for (size_t i = 0; i <= a_size; i++) {
    for (size_t j = 0; j <= b_size; j++) {
      int best = (int)(i + j);
      if (i && j) {
        best = KILN_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
        best = KILN_MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = KILN_MIN(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = (uint8_t)best;
    }
  }
  return cost[a_size][b_size];
}

void kiln_suggestion_offer(kiln_suggestion *suggestion, const char *name) {
  const size_t typed_size = strlen(suggestion->typed), name_size = strlen(name);
  if (typed_size > LONGEST_NAME || name_size > LONGEST_NAME) return;
  const size_t distance = edit_distance(suggestion->typed, typed_size, name, name_size);
  const bool overlaps = KILN_MIN(typed_size, name_size) >= 3 &&
                        (strstr(name, suggestion->typed) || strstr(suggestion->typed, name));
  if (!overlaps && distance > KILN_MAX(typed_size, name_size) / 3) return;
  if (suggestion->best && distance >= suggestion->distance) return;
  suggestion->best = name;
  suggestion->distance = distance;
}
