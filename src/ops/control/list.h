/* Branches, loops, sequences and optionals. All but Expect and Require are KILN_OP_DYNAMIC: they
 * have only a rule, and the runtime carries them out. The builders make them, so all are internal.
 *
 * If(condition, the inputs of `then_branch`..., those of `else_branch`...)
 *   In place of a branch, `then_error` or `else_error` is the message of a run that takes it.
 * Loop(trip_count, condition, initial..., captures...) -> the last carried values
 *   `body` takes the iteration, the carried values and the captures. It gives whether to go on, and
 *   the next carried values.
 * SequenceReserve(count) -> a sequence of `dtype`, whose items are unset
 *   An unset item reads as zeros in the shape of one that is set.
 * SequenceReplace(sequence, position, item)
 *   With `grow`, a position past the end adds unset items up to it.
 * ConcatFromSequence(sequence, if_empty?)
 * OptionalEmpty() -> an absent tensor of `dtype`, or such a `sequence`
 *   An optional that is present is just its element.
 * Expect(x, sizes) -> x
 *   Tells later nodes the shape of a tensor of which too little is known. A size of -1 is free.
 * Require(x, condition) -> x
 *   Fails with `message` unless every element of the condition is true.
 * The others are as in ONNX. */
#ifndef KILN_OPS_CONTROL_LIST_H
#define KILN_OPS_CONTROL_LIST_H

// clang-format off
#define KILN_CONTROL_OPS(X)                                                                  \
  X(concat_from_sequence) X(expect) X(if) X(loop) X(optional_empty) X(optional_get_element)  \
  X(optional_has_element) X(sequence_at) X(sequence_construct) X(sequence_erase)             \
  X(sequence_insert) X(sequence_length) X(sequence_replace) X(sequence_reserve)              \
  X(require) X(split_to_sequence)
// clang-format on

#endif
