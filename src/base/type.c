#include "base/type.h"

#include <float.h>
#include <math.h>

#include "base/text.h"

typedef enum family { OTHER, FLOAT, SIGNED, UNSIGNED } family;

/* Which of a small float's bit patterns are not finite numbers. */
typedef enum specials {
  IEEE,         /* the largest exponent */
  NAN_AT_TOP,   /* all ones after the sign */
  NAN_AT_MINUS, /* the pattern of minus zero */
  NO_SPECIALS,
} specials;

typedef struct type_info {
  const char *name;
  int bits;
  family family;
  int fraction, bias; /* of floats up to 16 bits */
  specials specials;
} type_info;

static const type_info TYPES[KILN_TYPE_COUNT] = {
    [KILN_FLOAT64] = {"float64", 64, FLOAT},
    [KILN_FLOAT32] = {"float32", 32, FLOAT},
    [KILN_FLOAT16] = {"float16", 16, FLOAT, 10, 15},
    [KILN_BFLOAT16] = {"bfloat16", 16, FLOAT, 7, 127},
    [KILN_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, FLOAT, 3, 7, NAN_AT_TOP},
    [KILN_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, FLOAT, 3, 8, NAN_AT_MINUS},
    [KILN_FLOAT8_E5M2] = {"float8_e5m2", 8, FLOAT, 2, 15},
    [KILN_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, FLOAT, 2, 16, NAN_AT_MINUS},
    [KILN_FLOAT8_E8M0] = {"float8_e8m0fnu", 8, FLOAT, 0, 127, NAN_AT_TOP},
    [KILN_FLOAT6_E2M3] = {"float6_e2m3fn", 6, FLOAT, 3, 1, NO_SPECIALS},
    [KILN_FLOAT6_E3M2] = {"float6_e3m2fn", 6, FLOAT, 2, 3, NO_SPECIALS},
    [KILN_FLOAT4_E2M1] = {"float4_e2m1fn", 4, FLOAT, 1, 1, NO_SPECIALS},
    [KILN_INT64] = {"int64", 64, SIGNED},
    [KILN_INT32] = {"int32", 32, SIGNED},
    [KILN_INT16] = {"int16", 16, SIGNED},
    [KILN_INT8] = {"int8", 8, SIGNED},
    [KILN_INT4] = {"int4", 4, SIGNED},
    [KILN_INT2] = {"int2", 2, SIGNED},
    [KILN_UINT64] = {"uint64", 64, UNSIGNED},
    [KILN_UINT32] = {"uint32", 32, UNSIGNED},
    [KILN_UINT16] = {"uint16", 16, UNSIGNED},
    [KILN_UINT8] = {"uint8", 8, UNSIGNED},
    [KILN_UINT4] = {"uint4", 4, UNSIGNED},
    [KILN_UINT2] = {"uint2", 2, UNSIGNED},
    [KILN_BOOL] = {"bool", 8, OTHER},
    [KILN_COMPLEX64] = {"complex64", 64, OTHER},
    [KILN_COMPLEX128] = {"complex128", 128, OTHER},
    [KILN_STRING] = {"string", 8 * sizeof(kiln_string), OTHER},
};

static const type_info *info(kiln_type type) {
  return &TYPES[(size_t)type < KILN_COUNT(TYPES) ? type : KILN_UNDEFINED];
}

const char *kiln_type_name(kiln_type type) {
  return info(type)->name ? info(type)->name : "undefined";
}
size_t kiln_type_size(kiln_type type) { return (size_t)(info(type)->bits + 7) / 8; }
int kiln_type_bits(kiln_type type) { return info(type)->bits; }
bool kiln_type_is_float(kiln_type type) { return info(type)->family == FLOAT; }
bool kiln_type_is_signed_integer(kiln_type type) { return info(type)->family == SIGNED; }
bool kiln_type_is_integer(kiln_type type) {
  return info(type)->family == SIGNED || info(type)->family == UNSIGNED;
}
bool kiln_type_is_real(kiln_type type) { return info(type)->family != OTHER || type == KILN_BOOL; }

/* ---- Floats of 16 bits or fewer ---- */

/* E8M0 has no sign, fraction or zero. */
static bool is_power_of_two(const type_info *t) { return t->fraction == 0; }
static int sign_bit(const type_info *t) { return 1 << (t->bits - !is_power_of_two(t)); }

static int largest_code(const type_info *t) {
  const int reserved = t->specials == IEEE ? 1 << t->fraction : t->specials == NAN_AT_TOP;
  return sign_bit(t) - 1 - reserved;
}

static double widen(const type_info *t, int bits) {
  const int code = bits & (sign_bit(t) - 1), unit = 1 << t->fraction;
  const int exponent = code >> t->fraction, digits = code & (unit - 1);
  if (t->specials == NAN_AT_MINUS && bits == sign_bit(t)) return NAN;
  double magnitude = t->specials == IEEE && !digits ? INFINITY : NAN;
  if (code <= largest_code(t))
    magnitude = exponent || is_power_of_two(t)
                    ? ldexp(digits + unit, exponent - t->bias - t->fraction)
                    : ldexp(digits, 1 - t->bias - t->fraction);
  return bits & sign_bit(t) ? -magnitude : magnitude;
}

/* Of a magnitude that is not NaN; above largest_code if it overflows. */
static int code_of(const type_info *t, double magnitude) {
  if (isinf(magnitude)) return sign_bit(t);
  const int least = !is_power_of_two(t) - t->bias;
  const int exponent = magnitude == 0 ? least : KILN_MAX(ilogb(magnitude), least);
  /* The leading digit, and any carry from rounding, add to the exponent's field. */
  const int digits = (int)nearbyint(ldexp(magnitude, t->fraction - exponent));
  return KILN_MAX((exponent + t->bias - 1) * (1 << t->fraction) + digits, 0);
}

/* Straight from double: passing through float32 would round twice. */
static int narrow(const type_info *t, double value) {
  const int sign = signbit(value) ? sign_bit(t) : 0, largest = largest_code(t);
  if (is_power_of_two(t) && !(value > 0)) return largest + 1;
  const int code = isnan(value) ? sign_bit(t) : code_of(t, fabs(value));
  if (code <= largest) return code == 0 && t->specials == NAN_AT_MINUS ? 0 : sign | code;
  if (t->specials == NO_SPECIALS) return isnan(value) ? sign ^ sign_bit(t) : sign | largest;
  return sign | (largest + 1) | (t->specials == IEEE && isnan(value) ? (1 << t->fraction) / 2 : 0);
}

/* ---- Ranges ---- */

static int value_bits(kiln_type type) {
  return type == KILN_BOOL ? 1 : info(type)->bits - kiln_type_is_signed_integer(type);
}

double kiln_type_largest(kiln_type type) {
  if (!kiln_type_is_float(type)) return ldexp(1, value_bits(type)) - 1;
  if (info(type)->bias) return widen(info(type), largest_code(info(type)));
  return type == KILN_FLOAT32 ? FLT_MAX : DBL_MAX;
}

double kiln_type_lowest(kiln_type type) {
  if (type == KILN_FLOAT8_E8M0) return widen(info(type), 0);
  if (kiln_type_is_float(type)) return -kiln_type_largest(type);
  return kiln_type_is_signed_integer(type) ? -ldexp(1, value_bits(type)) : 0;
}

/* ---- Elements ---- */

static int64_t saturate(kiln_type type, double value) {
  if (isnan(value)) return 0;
  const uint64_t largest = UINT64_MAX >> (64 - value_bits(type));
  const double limit = ldexp(1, value_bits(type));
  if (value >= limit) return (int64_t)largest;
  if (!kiln_type_is_signed_integer(type)) return value <= 0 ? 0 : (int64_t)(uint64_t)value;
  return value <= -limit ? -(int64_t)largest - 1 : (int64_t)value;
}

/* Of a type of 16 bits or fewer. */
static int load_bits(const type_info *t, const void *array, size_t index) {
  return t->bits > 8 ? ((const uint16_t *)array)[index]
                     : ((const uint8_t *)array)[index] & ((1 << t->bits) - 1);
}

static void store_bits(const type_info *t, void *array, size_t index, int64_t bits) {
  if (t->bits > 8)
    ((uint16_t *)array)[index] = (uint16_t)bits;
  else
    ((uint8_t *)array)[index] = (uint8_t)(bits & ((1 << t->bits) - 1));
}

double kiln_load_real(kiln_type type, const void *array, size_t index) {
  switch (type) {
    case KILN_FLOAT32:
      return ((const float *)array)[index];
    case KILN_FLOAT64:
      return ((const double *)array)[index];
    case KILN_UINT64:
      return (double)((const uint64_t *)array)[index];
    default:
      return kiln_type_is_float(type) ? widen(info(type), load_bits(info(type), array, index))
                                      : (double)kiln_load_integer(type, array, index);
  }
}

int64_t kiln_load_integer(kiln_type type, const void *array, size_t index) {
  switch (type) {
    case KILN_BOOL:
      return ((const uint8_t *)array)[index] != 0;
    case KILN_UINT2:
    case KILN_UINT4:
    case KILN_UINT8:
    case KILN_UINT16:
      return load_bits(info(type), array, index);
    case KILN_INT2:
    case KILN_INT4: {
      const int sign = 1 << value_bits(type);
      return (load_bits(info(type), array, index) ^ sign) - sign;
    }
    case KILN_INT8:
      return ((const int8_t *)array)[index];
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
    store_bits(info(type), array, index, narrow(info(type), value));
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
  else if (size <= 2)
    store_bits(info(type), array, index, value);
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
