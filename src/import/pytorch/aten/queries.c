/* What a program asks of a tensor, or of the PyTorch that runs it. */
#include "import/pytorch/aten/aten.h"

static kiln_value *size(aten_call *c) {
  if (aten_given(c, 1)) {
    if (!kiln_has_rank(c->op, c->x, "the tensor", 1, KILN_MAX_RANK)) return NULL;
    return aten_return(c, kiln_aten_size(c, c->x, aten_axis(c, 1, 0)));
  }
  pt_value *sizes = kiln_pt_new(c->p, PT_LIST);
  for (int axis = 0; axis < c->rank; axis++)
    kiln_pt_append(c->p, sizes, kiln_aten_size(c, c->x, axis));
  return aten_return(c, sizes);
}

static kiln_value *length(aten_call *c) { return aten_return(c, kiln_aten_size(c, c->x, 0)); }
static kiln_value *shape_as_tensor(aten_call *c) { return BUILD(c->op, "Shape", c->x); }
static kiln_value *rank(aten_call *c) { return aten_return(c, kiln_pt_int(c->p, c->rank)); }

static kiln_value *numel(aten_call *c) {
  return aten_return(c, kiln_pt_number(c->p, BUILD(c->op, "Size", c->x)));
}

static kiln_value *dtype(aten_call *c) {
  return aten_return(c, kiln_pt_int(c->p, kiln_pt_dtype(c->x->fact.type)));
}

static kiln_value *is_floating_point(aten_call *c) {
  return aten_return(c, kiln_pt_bool(c->p, kiln_type_is_float(c->x->fact.type)));
}

static kiln_value *item(aten_call *c) { return aten_return(c, kiln_pt_number(c->p, c->x)); }

static pt_value *as_lists(aten_call *c, kiln_value *x) {
  if (aten_rank(x) == 0) return kiln_pt_number(c->p, x);
  pt_value *list = kiln_pt_new(c->p, PT_LIST);
  for (int64_t i = 0; i < kiln_aten_fixed_size(c, x, 0) && kiln_pt_spend(c->p, 1); i++)
    kiln_pt_append(c->p, list, as_lists(c, BUILD(c->op, "Gather", x, aten_long(c->op, i))));
  return list;
}

static kiln_value *tolist(aten_call *c) { return aten_return(c, as_lists(c, c->x)); }

static kiln_value *cpu(aten_call *c) {
  return aten_return(c, kiln_pt_text(c->p, PT_STRING, "cpu"));
}
static kiln_value *truth(aten_call *c) {
  return aten_return(c, kiln_pt_bool(c->p, c->entry->variant));
}
static kiln_value *integer(aten_call *c) {
  return aten_return(c, kiln_pt_int(c->p, c->entry->variant));
}

static kiln_value *nothing(aten_call *c) { return aten_return(c, kiln_pt_new(c->p, PT_NONE)); }

static kiln_value *raise_exception(aten_call *c) {
  c->p->raised =
      kiln_arena_printf(c->p->arena, "the model raises an exception for such inputs: %.300s",
                        c->args[0]->kind == PT_STRING ? c->args[0]->text : "");
  return kiln_aten_fail(c, kiln_invalid("%s", c->p->raised));
}

const aten_operator kiln_aten_queries[] = {
    {"size sym_size shape", "self:T dim:i?", size, "Shape"},
    {"len", "self:T", length, "Shape"},
    {"_shape_as_tensor", "self:T", shape_as_tensor, "Shape"},
    {"numel sym_numel", "self:T", numel, "Size"},
    {"dim", "self:T", rank, ""},
    {"dtype", "self:T", dtype, ""},
    {"is_floating_point", "self:T", is_floating_point, ""},
    {"item _local_scalar_dense ScalarImplicit", "self:T", item, "Reshape"},
    {"tolist", "self:T rest:.", tolist, "Gather"},
    {"device type", "rest:.", cpu},
    {"layout", "self:T", integer},
    {"get_default_dtype", "", integer, .variant = 6},
    {"is_cpu is_scripting", "rest:.", truth, .variant = true},
    {"is_cuda is_xpu is_mps is_meta is_nested is_sparse is_quantized is_mkldnn is_complex "
     "requires_grad is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled is_tracing "
     "has_torch_function _get_tracing_state are_deterministic_algorithms_enabled",
     "rest:.", truth},
    /* Notes and checks, which change no result. */
    {"warn print Print set_grad_enabled _assert_tensor_metadata _assert_scalar _assert_async "
     "sym_constrain_range sym_constrain_range_for_size profiler::_record_function_enter_new "
     "profiler::_record_function_exit",
     "rest:.", nothing},
    {"RaiseException", "message:* class:*", raise_exception},
    {0},
};
