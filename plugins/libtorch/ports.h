/* A model's inputs or outputs, named as src/import/pytorch/ports.h says. A part of bridge.cc. */
#pragma once

#include <charconv>
#include <deque>
#include <string>
#include <vector>

#include "kiln/plugin.h"

namespace libtorch {

using names = std::vector<std::string>;

inline constexpr size_t nowhere = SIZE_MAX;

inline size_t index_of(const names &all, const std::string &name) {
  for (size_t i = 0; i < all.size(); i++)
    if (all[i] == name) return i;
  return nowhere;
}

/* N, for a name that ends in "__N". */
inline size_t position_in(const std::string &name) {
  const size_t mark = name.rfind("__");
  size_t position = nowhere;
  const char *end = name.data() + name.size();
  if (mark == std::string::npos || std::from_chars(&name[mark + 2], end, position).ptr != end)
    return nowhere;
  return position;
}

/* For each of `own`, which may be empty, the index of the name in `given` that means it. */
inline std::vector<size_t> match(const names &own, const names &given) {
  std::vector<size_t> matches(own.size(), nowhere);
  bool by_order = true;
  for (size_t g = 0; g < given.size(); g++) {
    size_t i = given[g].empty() ? nowhere : index_of(own, given[g]);
    if (i == nowhere) i = position_in(given[g]);
    if (i >= own.size()) continue;
    matches[i] = g;
    by_order = by_order && i == g;
  }
  for (size_t i = 0; by_order && i < std::min(own.size(), given.size()); i++)
    if (position_in(given[i]) == nowhere) matches[i] = i;
  return matches;
}

/* Owns all that its descriptions point to. */
class ports {
 public:
  const std::vector<kiln_tensor_info> &all() const { return infos_; }

  /* The first name that is not empty becomes the port's, and the others its aliases. */
  void add(kiln_tensor_info info, const names &choices) {
    std::vector<const char *> &kept = names_.emplace_back();
    for (size_t i = 0; i < choices.size(); i++)
      if (!choices[i].empty() && index_of(choices, choices[i]) == i)
        kept.push_back(keep(choices[i]));
    info.name = kept.front();
    info.aliases = kept.data() + 1;
    info.alias_count = kept.size() - 1;
    for (const char *&name : info.dim_names) name = name ? keep(name) : nullptr;
    infos_.push_back(info);
  }

  void copy(const kiln_tensor_info &info) {
    names choices = {info.name};
    choices.insert(choices.end(), info.aliases, info.aliases + info.alias_count);
    add(info, choices);
  }

 private:
  const char *keep(const std::string &text) { return texts_.emplace_back(text).c_str(); }

  std::vector<kiln_tensor_info> infos_;
  std::deque<std::string> texts_;
  std::deque<std::vector<const char *>> names_;
};

}  // namespace libtorch
