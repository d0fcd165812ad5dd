/* Classifies a handwritten digit through Kiln's C API. After `make`:
 *
 *   cc examples/embed.c -Iinclude -Lbuild -lkiln -Wl,-rpath,"$PWD/build" -o build/embed
 *   build/embed examples/digits/digits.onnx
 */
#include <kiln/kiln.h>
#include <stdio.h>

static float pixels[8][8] = {
    {0, 0, 2, 13, 16, 14, 1, 0}, {0, 0, 11, 12, 7, 16, 3, 0}, {0, 0, 9, 3, 2, 16, 3, 0},
    {0, 0, 0, 0, 9, 11, 0, 0},   {0, 0, 2, 11, 15, 13, 3, 0}, {0, 0, 4, 15, 16, 13, 3, 0},
    {0, 0, 0, 14, 8, 0, 0, 0},   {0, 0, 5, 15, 4, 0, 0, 0},
};

static kiln_status *classify(kiln_model *model) {
  const kiln_tensor image = {.name = "image",
                             .type = KILN_FLOAT32,
                             .rank = 4,
                             .shape = {1, 1, 8, 8},
                             .data = pixels,
                             .bytes = sizeof pixels};
  const kiln_request request = {
      .struct_size = sizeof request, .inputs = &image, .input_count = 1, .profile = true};
  kiln_run *run;
  kiln_status *status = kiln_model_run(model, &request, &run);
  if (status) return status;

  size_t count;
  const kiln_tensor *output = kiln_run_outputs(run, &count);
  const float *probabilities = output->data;
  size_t best = 0;
  for (size_t digit = 1; digit < output->bytes / sizeof(float); digit++)
    if (probabilities[digit] > probabilities[best]) best = digit;
  printf("It is a %zu, with probability %.3f.\n", best, probabilities[best]);

  const kiln_layer *layer;
  for (size_t i = 0; (layer = kiln_run_layer(run, i)); i++)
    printf("  %-18s %-18s %6.1f us\n", layer->op, layer->kernel, (double)layer->duration_ns / 1e3);
  kiln_run_release(run);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s digits.onnx\n", argv[0]);
    return 2;
  }
  kiln_context *context = NULL;
  kiln_model *model = NULL;
  kiln_status *status = kiln_context_create(NULL, &context);
  if (!status) status = kiln_model_load(context, argv[1], NULL, &model);
  if (!status) status = classify(model);
  kiln_model_release(model);
  kiln_context_destroy(context);
  if (!status) return 0;
  fprintf(stderr, "%s\n", kiln_status_message(status));
  kiln_status_free(status);
  return 1;
}
