#include "base/type.h"

#include <math.h>

#include "base/text.h"

typedef enum family { OTHER, FLOAT, SIGNED, UNSIGNED } family;

typedef struct type_info {
  const char *name;
  size_t size;
  family family;
} type_info;

static const type_info TYPES[] = {
    [KILN_FLOAT32] = {"float32", 4, FLOAT},  [KILN_UINT8] = {"uint8", 1, UNSIGNED},
    [KILN_INT8] = {"int8", 1, SIGNED},       [KILN_UINT16] = {"uint16", 2, UNSIGNED},
    [KILN_INT16] = {"int16", 2, SIGNED},     [KILN_INT32] = {"int32", 4, SIGNED},
    [KILN_INT64] = {"int64", 8, SIGNED},     [KILN_STRING] = {"string", sizeof(kiln_string), OTHER},
    [KILN_BOOL] = {"bool", 1, OTHER},        [KILN_FLOAT16] = {"float16", 2, FLOAT},
    [KILN_FLOAT64] = {"float64", 8, FLOAT},  [KILN_UINT32] = {"uint32", 4, UNSIGNED},
    [KILN_UINT64] = {"uint64", 8, UNSIGNED}, [KILN_BFLOAT16] = {"bfloat16", 2, FLOAT},
};

static const type_info *info(kiln_type type) {
  return &TYPES[(size_t)type < KILN_COUNT(TYPES) ? type : KILN_UNDEFINED];
}

const char *kiln_type_name(kiln_type type) {
  return info(type)->name ? info(type)->name : "undefined";
}
size_t kiln_type_size(kiln_type type) { return info(type)->size; }
bool kiln_type_is_float(kiln_type type) { return info(type)->family == FLOAT; }
bool kiln_type_is_signed_integer(kiln_type type) { return info(type)->family == SIGNED; }
bool kiln_type_is_integer(kiln_type type) {
  return info(type)->family == SIGNED || info(type)->family == UNSIGNED;
}

/* ---- The two 16-bit floats, which differ only in how many bits their fraction has ---- */

static int fraction_bits(kiln_type type) { return type == KILN_FLOAT16 ? 10 : 7; }
static int exponent_bias(int fraction) { return (1 << (14 - fraction)) - 1; }

static double widen(uint16_t bits, int fraction) {
  const int bias = exponent_bias(fraction), unit = 1 << fraction;
  const int exponent = (bits & 0x7fff) >> fraction, digits = bits & (unit - 1);
  double magnitude = digits ? NAN : INFINITY;
  if (exponent <= 2 * bias)
    magnitude = ldexp(exponent ? digits + unit : digits, KILN_MAX(exponent, 1) - bias - fraction);
  return bits & 0x8000 ? -magnitude : magnitude;
}

/* Straight from double: passing through float32 would round twice. */
static uint16_t narrow(double value, int fraction) {
  const int bias = exponent_bias(fraction), infinity = (2 * bias + 1) << fraction;
  const int sign = signbit(value) ? 0x8000 : 0;
  if (isnan(value)) return (uint16_t)(sign | infinity | 1 << (fraction - 1));
  const int exponent = value == 0 ? 1 - bias : KILN_MAX(ilogb(value), 1 - bias);
  if (exponent > bias) return (uint16_t)(sign | infinity);
  /* The leading digit, and any carry from rounding, add to the exponent's field. */
  const int digits = (int)nearbyint(ldexp(fabs(value), fraction - exponent));
  return (uint16_t)(sign | (((exponent + bias - 1) << fraction) + digits));
}

/* ---- Elements ---- */

static int64_t saturate(kiln_type type, double value) {
  if (isnan(value)) return 0;
  const bool is_signed = kiln_type_is_signed_integer(type);
  const int digits = (int)kiln_type_size(type) * 8 - is_signed;
  const uint64_t largest = UINT64_MAX >> (64 - digits);
  const double limit = ldexp(1, digits);
  if (value >= limit) return (int64_t)largest;
  if (!is_signed) return value <= 0 ? 0 : (int64_t)(uint64_t)value;
  return value <= -limit ? -(int64_t)largest - 1 : (int64_t)value;
}

double kiln_load_real(kiln_type type, const void *array, size_t index) {
  switch (type) {
    case KILN_FLOAT32:
      return ((const float *)array)[index];
    case KILN_FLOAT64:
      return ((const double *)array)[index];
    case KILN_FLOAT16:
    case KILN_BFLOAT16:
      return widen(((const uint16_t *)array)[index], fraction_bits(type));
    case KILN_UINT64:
      return (double)((const uint64_t *)array)[index];
    default:
      return (double)kiln_load_integer(type, array, index);
  }
}

int64_t kiln_load_integer(kiln_type type, const void *array, size_t index) {
  switch (type) {
    case KILN_BOOL:
      return ((const uint8_t *)array)[index] != 0;
    case KILN_UINT8:
      return ((const uint8_t *)array)[index];
    case KILN_INT8:
      return ((const int8_t *)array)[index];
    case KILN_UINT16:
      return ((const uint16_t *)array)[index];
    case KILN_INT16:
      return ((const int16_t *)array)[index];
    case KILN_UINT32:
      return ((const uint32_t *)array)[index];
    case KILN_INT32:
      return ((const int32_t *)array)[index];
    case KILN_UINT64:
    case KILN_INT64:
      return ((const int64_t *)array)[index];
    default:
      return kiln_type_is_float(type) ? saturate(KILN_INT64, kiln_load_real(type, array, index))
                                      : 0;
  }
}

void kiln_store_real(kiln_type type, void *array, size_t index, double value) {
  if (type == KILN_FLOAT32)
    ((float *)array)[index] = (float)value;
  else if (type == KILN_FLOAT64)
    ((double *)array)[index] = value;
  else if (kiln_type_is_float(type))
    ((uint16_t *)array)[index] = narrow(value, fraction_bits(type));
  else if (kiln_type_is_integer(type))
    kiln_store_integer(type, array, index, saturate(type, value));
  else if (type == KILN_BOOL)
    ((uint8_t *)array)[index] = value != 0;
}

void kiln_store_integer(kiln_type type, void *array, size_t index, int64_t value) {
  const size_t size = kiln_type_size(type);
  if (type == KILN_FLOAT32)
    ((float *)array)[index] = (float)value;
  else if (!kiln_type_is_integer(type))
    kiln_store_real(type, array, index, (double)value);
  else if (size == 1)
    ((uint8_t *)array)[index] = (uint8_t)value;
  else if (size == 2)
    ((uint16_t *)array)[index] = (uint16_t)value;
  else if (size == 4)
    ((uint32_t *)array)[index] = (uint32_t)value;
  else
    ((int64_t *)array)[index] = value;
}

kiln_status *kiln_tensor_bytes(kiln_type type, const int64_t *shape, int rank, size_t *out) {
  *out = 0;
  if (kiln_type_size(type) == 0) return kiln_invalid("%d is not an element type", (int)type);
  if (rank < 0 || rank > KILN_MAX_RANK)
    return kiln_invalid("a tensor has rank %d; expected 0 to %d", rank, KILN_MAX_RANK);
  ptrdiff_t bytes = (ptrdiff_t)kiln_type_size(type);
  bool empty = false;
  for (int i = 0; i < rank; i++) {
    if (shape[i] < 0)
      return kiln_invalid("shape %s has a negative size", kiln_dims_label(shape, rank).text);
    empty |= shape[i] == 0;
    if (shape[i] != 0 && __builtin_mul_overflow(bytes, shape[i], &bytes))
      return kiln_invalid("a %s tensor of shape %s is too large to address", kiln_type_name(type),
                          kiln_dims_label(shape, rank).text);
  }
  *out = empty ? 0 : (size_t)bytes;
  return NULL;
}
