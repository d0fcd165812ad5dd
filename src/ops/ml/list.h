/* What classical models need beside the other families.
 *
 * OneVersusOne(scores, slopes?, offsets?) -> (winners, probabilities?)
 *   `scores` is [N, pairs], for the pairs (0,1), (0,2) ... (1,2) ... of `classes`; a positive one
 * is a vote for the pair's first. `winners` is the first class with the most votes. With Platt's
 *   coefficients for each pair, `probabilities` is [N, classes], coupled as in LIBSVM.
 * SquaredDistances(x, points)
 *   From each row of `x`, [N, F], to each column of `points`, [F, M].
 * Trees(x, thresholds, tests, children, roots, vote_starts, vote_targets, vote_weights)
 *   Gives [N, `targets`] for `x` of [N, at least `features`]. The rest are constant lists, of
 * float64 for thresholds and weights and otherwise int32. Split i reads feature tests[i] / 2, and
 * leads to children[2i] if that is at most thresholds[i], and otherwise to children[2i + 1]. NaN
 * takes the second if tests[i] is odd. A child or root is a later split, or ~leaf. A leaf's votes
 * run from vote_starts[leaf] to the next leaf's. `rule` is a kiln_vote_rule; a target without votes
 * is 0. */
#ifndef KILN_OPS_ML_LIST_H
#define KILN_OPS_ML_LIST_H

#define KILN_ML_OPS(X) X(one_versus_one) X(squared_distances) X(trees)

#endif
