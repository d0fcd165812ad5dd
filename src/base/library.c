#include "base/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

kiln_status *kiln_library_function(const char *path, const char *name, kiln_any_function **out) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return kiln_errorf(KILN_FAILED_PRECONDITION, "%s", dlerror());
  *out = (kiln_any_function *)dlsym(library, name);
  return *out ? NULL : kiln_errorf(KILN_FAILED_PRECONDITION, "'%s' has no function %s", path, name);
}

void kiln_own_folder(kiln_text *path) {
  static const char landmark = 0;
  Dl_info info;
  struct link_map *holder = NULL;
  dladdr1(&landmark, &info, (void **)&holder, RTLD_DL_LINKMAP);
  char file[PATH_MAX];
  if (realpath(holder && *holder->l_name ? holder->l_name : "/proc/self/exe", file))
    kiln_text_append(path, file, (size_t)(strrchr(file, '/') - file));
}
