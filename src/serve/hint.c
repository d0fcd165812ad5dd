#include "serve/hint.h"

#include <stdio.h>

#include "base/suggestion.h"

kiln_label kiln_ports_hint(kiln_ports ports, const char *typed) {
  kiln_suggestion near = {typed};
  for (size_t i = 0; i < ports.count; i++) kiln_suggestion_offer(&near, ports.items[i].name);
  kiln_label hint;
  if (near.best)
    snprintf(hint.text, sizeof hint.text, "did you mean '%.160s'?", near.best);
  else
    snprintf(hint.text, sizeof hint.text, "it has %.180s", kiln_ports_label(ports).text);
  return hint;
}
