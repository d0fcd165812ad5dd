/* Reading expressions: their bounds, values and spelling. Nothing here changes a table. */
#include <inttypes.h>

#include "graph/label.h"
#include "graph/polynomial.h"

int kiln_dim_symbol_index(kiln_dim dim) {
  const kiln_atom *symbol = kiln_dim_atom(dim, KILN_ATOM_SYMBOL);
  return symbol ? symbol->index : -1;
}

const char *kiln_dim_symbol_name(kiln_dim dim) {
  const kiln_atom *symbol = kiln_dim_atom(dim, KILN_ATOM_SYMBOL);
  return symbol ? symbol->name : NULL;
}

int64_t kiln_dim_lower_bound(kiln_dim dim) { return kiln_dim_bounds(dim).lower; }
int64_t kiln_dim_upper_bound(kiln_dim dim) { return kiln_dim_bounds(dim).upper; }
bool kiln_dim_evaluable(kiln_dim dim) { return !dim.expr || dim.expr->evaluable; }

bool kiln_dim_involves(kiln_dim dim, kiln_dim symbol) {
  const kiln_atom *wanted = kiln_dim_atom(symbol, KILN_ATOM_SYMBOL);
  for (int t = 0; dim.expr && t < dim.expr->count; t++) {
    const kiln_term *term = &dim.expr->terms[t];
    for (int i = 0; i < term->degree; i++) {
      const kiln_atom *atom = term->factors[i];
      if (atom == wanted || kiln_dim_involves(atom->a, symbol) ||
          kiln_dim_involves(atom->b, symbol))
        return true;
    }
  }
  return false;
}

static bool evaluate_atom(const kiln_atom *atom, const int64_t *bindings, int64_t *out) {
  if (atom->kind == KILN_ATOM_SYMBOL) {
    *out = bindings[atom->index];
    return true;
  }
  int64_t a, b;
  if (!kiln_dim_evaluate(atom->a, bindings, &a) || !kiln_dim_evaluate(atom->b, bindings, &b))
    return false;
  if (atom->kind == KILN_ATOM_DIV) return kiln_floor_div(a, b, out);
  if (atom->kind == KILN_ATOM_BROADCAST)
    *out = a == 1 ? b : a;
  else
    *out = atom->kind == KILN_ATOM_MIN ? KILN_MIN(a, b) : KILN_MAX(a, b);
  return true;
}

bool kiln_dim_evaluate(kiln_dim dim, const int64_t *bindings, int64_t *out) {
  *out = dim.expr ? 0 : dim.value;
  if (!dim.expr) return true;
  if (!dim.expr->evaluable) return false;
  for (const kiln_term *term = dim.expr->terms; term < dim.expr->terms + dim.expr->count; term++) {
    int64_t product = term->coefficient, factor;
    for (int i = 0; i < term->degree; i++)
      if (!evaluate_atom(term->factors[i], bindings, &factor) ||
          __builtin_mul_overflow(product, factor, &product))
        return false;
    if (__builtin_add_overflow(*out, product, out)) return false;
  }
  return true;
}

static void spell(kiln_label *label, kiln_dim dim);

static void spell_operand(kiln_label *label, kiln_dim dim) {
  const bool simple = !dim.expr || kiln_dim_atom(dim, KILN_ATOM_SYMBOL);
  kiln_label_printf(label, "%s", simple ? "" : "(");
  spell(label, dim);
  kiln_label_printf(label, "%s", simple ? "" : ")");
}

static void spell_atom(kiln_label *label, const kiln_atom *atom, bool alone) {
  static const char *const functions[] = {
      [KILN_ATOM_MIN] = "min", [KILN_ATOM_MAX] = "max", [KILN_ATOM_BROADCAST] = "broadcast"};
  if (atom->kind == KILN_ATOM_SYMBOL || atom->kind == KILN_ATOM_UNKNOWN) {
    kiln_label_printf(label, "%s", atom->name ? atom->name : "?");
  } else if (atom->kind == KILN_ATOM_DIV) {
    kiln_label_printf(label, "%s", alone ? "" : "(");
    spell_operand(label, atom->a);
    kiln_label_printf(label, "/");
    spell_operand(label, atom->b);
    kiln_label_printf(label, "%s", alone ? "" : ")");
  } else {
    kiln_label_printf(label, "%s(", functions[atom->kind]);
    spell(label, atom->a);
    kiln_label_printf(label, ",");
    spell(label, atom->b);
    kiln_label_printf(label, ")");
  }
}

static void spell(kiln_label *label, kiln_dim dim) {
  if (!dim.expr) {
    kiln_label_printf(label, "%" PRId64, dim.value);
    return;
  }
  for (int t = 0; t < dim.expr->count; t++) {
    const kiln_term *term = &dim.expr->terms[t];
    const int64_t coefficient = term->coefficient;
    if (t > 0 && coefficient > 0) kiln_label_printf(label, "+");
    if (term->degree == 0 || (coefficient != 1 && coefficient != -1))
      kiln_label_printf(label, "%" PRId64 "%s", coefficient, term->degree ? "*" : "");
    else if (coefficient < 0)
      kiln_label_printf(label, "-");
    for (int i = 0; i < term->degree; i++) {
      if (i > 0) kiln_label_printf(label, "*");
      spell_atom(label, term->factors[i], term->degree == 1 && coefficient == 1);
    }
  }
}

kiln_label kiln_dim_label(kiln_dim dim) {
  kiln_label label = {""};
  spell(&label, dim);
  return label;
}
