/* Operators on images other than convolutions. All but Resize and NonMaxSuppression take
 * `channels_last`.
 *
 * AdaptiveAveragePool(X), AdaptiveMaxPool(X)
 *   PyTorch's, to the spatial sizes in `output_size`. The second may give indices, as MaxPool does.
 * Affine(X, scale, shift)
 *   y = activation(X * scale + shift) in float32, where scale and shift are [C]. Passes make it
 *   from BatchNormalization and from arithmetic with a constant per channel.
 * DetectionOutput(boxes, scores)
 *   The last step of SSD, on decoded boxes [B, N, 1 or classes, 4] and scores [B, N, classes]. Each
 *   class but `background` suppresses among its `top_k`, and each image keeps its `keep_top_k`. A
 *   row of y is image, class, score and box; the first unused row has the image -1.
 * InstanceNormalization and GroupNormalization can fuse an activation too. */
#ifndef KILN_OPS_SPATIAL_LIST_H
#define KILN_OPS_SPATIAL_LIST_H

#define KILN_SPATIAL_OPS(X) \
  X(adaptive_average_pool)  \
  X(adaptive_max_pool)      \
  X(affine)                 \
  X(average_pool)           \
  X(batch_normalization)    \
  X(detection_output)       \
  X(global_average_pool)    \
  X(global_max_pool)        \
  X(grid_sample)            \
  X(group_normalization)    \
  X(instance_normalization) \
  X(lp_pool)                \
  X(lrn)                    \
  X(max_roi_pool)           \
  X(max_pool)               \
  X(non_max_suppression)    \
  X(resize)                 \
  X(roi_align)

#endif
