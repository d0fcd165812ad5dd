#include "serve/control/stamp.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Links are followed, and may form a loop. */
enum { DEEPEST_FOLDER = 5 };

/* File times advance in ticks of some milliseconds, so a second write within the same tick would
 * leave no trace. Once the tick is over, any write does. */
static void wait_out_tick(struct timespec changed) {
  struct timespec now;
  while (!clock_gettime(CLOCK_REALTIME_COARSE, &now) && now.tv_sec == changed.tv_sec &&
         now.tv_nsec == changed.tv_nsec)
    usleep(1000);
}

static uint64_t stamp_at(const char *parent, const char *name, const char *suffix, int depth) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s%s", parent, name, suffix);
  const uint64_t seed = kiln_hash(path, strlen(path), 0);
  struct stat info;
  if (stat(path, &info) != 0) return seed;
  if (!S_ISDIR(info.st_mode)) {
    wait_out_tick(info.st_ctim);
    /* A copy may keep the size and the modification time, but not the time of the last change. */
    const uint64_t facts[] = {info.st_ino, (uint64_t)info.st_size, (uint64_t)info.st_ctim.tv_sec,
                              (uint64_t)info.st_ctim.tv_nsec};
    return kiln_hash(facts, sizeof facts, seed);
  }
  struct dirent **entries;
  const int count = depth < DEEPEST_FOLDER ? scandir(path, &entries, NULL, NULL) : -1;
  if (count < 0) return ~seed;
  uint64_t sum = 0; /* whatever order the entries come in */
  for (int i = 0; i < count; i++) {
    if (*entries[i]->d_name != '.') sum += stamp_at(path, entries[i]->d_name, "", depth + 1);
    free(entries[i]);
  }
  free(entries);
  return kiln_hash(&sum, sizeof sum, seed);
}

static uint64_t stamp_in(const char *folder, const char *name) {
  return stamp_at(folder, name, "", 0);
}

uint64_t kiln_stamp_model(const char *folder, const char *file) {
  if (!file) return stamp_in(folder, ".");
  /* With the files that the formats keep beside it. */
  char stem[NAME_MAX + 1];
  const char *dot = strrchr(file, '.');
  snprintf(stem, sizeof stem, "%.*s", dot ? (int)(dot - file) : NAME_MAX, file);
  return stamp_in(folder, file) + stamp_at(folder, file, ".data", 0) +
         stamp_at(folder, file, "_data", 0) + stamp_at(folder, stem, ".bin", 0) +
         stamp_in(folder, "variables") + stamp_in(folder, "assets") +
         stamp_in(folder, "labels.txt");
}

uint64_t kiln_stamp_version(const kiln_config *config, const char *folder, const char *file) {
  Kiln__ModelConfig settings = *config->written;
  settings.version_policy = NULL;
  uint8_t *packed =
      KILN_NEW(config->arena, uint8_t, protobuf_c_message_get_packed_size(&settings.base));
  uint64_t stamp = kiln_hash(packed, protobuf_c_message_pack(&settings.base, packed),
                             kiln_stamp_model(folder, file));
  for (size_t i = 0; i < settings.n_output; i++)
    if (*settings.output[i]->label_filename)
      stamp += stamp_in(config->folder, settings.output[i]->label_filename);
  if (settings.n_model_warmup) stamp += stamp_in(config->folder, "warmup");
  if (settings.scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING)
    stamp += stamp_in(config->folder, "initial_state");
  return stamp;
}

bool kiln_changed_within(const char *path, int seconds) {
  struct stat info;
  return stat(path, &info) == 0 && labs(time(NULL) - info.st_ctim.tv_sec) < seconds;
}
