/* Spectra and noise.
 *
 * Nonce() -> an int64 scalar
 *   Another number each time. It is the one operator that is never computed ahead of a run.
 * MelWeights
 *   MelWeightMatrix in float64.
 * Random(shape, salt...)
 *   float32 numbers, uniform in [0, 1) or, with `normal`, of mean 0 and variance 1. They are a
 *   function of `seed` and the contents of the salts, so the node folds and repeats like any other.
 */
#ifndef KILN_OPS_SIGNAL_LIST_H
#define KILN_OPS_SIGNAL_LIST_H

#define KILN_SIGNAL_OPS(X) X(dft) X(mel_weights) X(nonce) X(random)

#endif
