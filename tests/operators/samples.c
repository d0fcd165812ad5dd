/* A typical node of each operator. It says nothing about types but where the tried one goes. */
#include <string.h>

#include "operators/probe.h"

#define IMAGE "T[2,16,8,8] "
#define MATRIX "T[32,32] "
#define CHANNELS "T[16]=1 "
#define SPLITS "int64[3]=0,2,4 "
#define POOL IMAGE "kernel_shape=2,2"

static const struct {
  const char *name, *sample;
} SAMPLES[] = {
    {"AdaptiveAveragePool", IMAGE "output_size=3,3"},
    {"AdaptiveMaxPool", IMAGE "output_size=3,3"},
    {"Affine", IMAGE CHANNELS CHANNELS},
    {"Attention", "T[2,8,32] T[2,8,32] T[2,8,32] heads=2"},
    {"AveragePool", POOL},
    {"BatchNormalization", IMAGE CHANNELS CHANNELS CHANNELS CHANNELS},
    {"Bincount", "int64[4] int64[]=8 T[4] type=T"},
    {"BitCast", MATRIX "to=T"},
    {"BitShift", MATRIX MATRIX "direction=LEFT"},
    {"Bucketize", MATRIX "T[2]=0,1"},
    {"Cast", MATRIX "to=float32"},
    {"Clip", MATRIX "T[]=0 T[]=1"},
    {"Compress", MATRIX "bool[32] axis=0"},
    {"Concat", MATRIX MATRIX "axis=0"},
    {"ConstantOfShape", "int64[2] value=T[1]=1"},
    {"Conv", IMAGE "T[16,16,3,3]=1"},
    {"ConvInteger", IMAGE "T[16,16,3,3]=1"},
    {"ConvTranspose", IMAGE "T[16,16,3,3]=1"},
    {"Cross", SPLITS "T[4] " SPLITS "T[4] >2"},
    {"CumProd", MATRIX "int64[]=1"},
    {"CumSum", MATRIX "int64[]=1"},
    {"DFT", "T[32,64,2]"},
    {"DecodeUtf8", "T[4] >3"},
    {"DepthToSpace", IMAGE "blocksize=2"},
    {"Dequantize", MATRIX "float32[]=2 T[]=1"},
    {"DetectionOutput", "T[1,8,1,4] T[1,8,3]"},
    {"Expand", "T[1,32] int64[2]=32"},
    {"Expect", MATRIX "int64[2]=32"},
    {"EyeLike", MATRIX},
    {"FullMatch", MATRIX "string[]=1"},
    {"Gather", MATRIX "int64[4]"},
    {"GatherElements", MATRIX "int64[4,32]"},
    {"GatherND", MATRIX "int64[4,1]"},
    {"GridSample", IMAGE "T[2,8,8,2]"},
    {"GroupNormalization", IMAGE CHANNELS CHANNELS "num_groups=2"},
    {"GroupedMatMul", MATRIX "T[4,32,32]=1 int64[32,2]"},
    {"InstanceNormalization", IMAGE CHANNELS CHANNELS},
    {"JoinNgrams", "T[4] " SPLITS "widths=2 >2"},
    {"LRN", IMAGE "size=3"},
    {"LayerNormalization", MATRIX "T[32]=1"},
    {"LinearRecurrence",
     "T[2,8,32] T[2,8,32] T[2,8,32] q_num_heads=2 kv_num_heads=2 update_rule=linear"},
    {"LiveTokens", "int64[2]=2,8 T[2,1,1,8]"},
    {"Lookup", MATRIX "T[2]=0,1"},
    {"LpPool", POOL},
    {"MaxPool", POOL},
    {"MaxRoiPool", IMAGE "T[4,5] pooled_shape=2,2"},
    {"MelWeights", "int64[]=4 int64[]=16 int64[]=8000 T[] T[]"},
    {"NgramCounts", MATRIX "int64[2]=0,1 int32[2]=0,1 width=2"},
    {"NonMaxSuppression", "T[1,8,4] T[1,2,8] int64[]=4"},
    {"OneHot", "int64[4] int64[]=8 T[2]=0,1"},
    {"OneVersusOne", "T[32,3] classes=3"},
    {"Pack", MATRIX "bits=4"},
    {"PackTokens", "T[1,8,32] int64[2,3]=0,4,0,0,0,4"},
    {"Pad", MATRIX "int64[4]=1"},
    {"ParseExample", "T[4] string[1]=1 float32[1]=0 types=float32 sizes=1"},
    {"QuantizationRange", "T[] T[] >2"},
    {"Quantize", "float32[32,32] float32[]=2 T[]=1"},
    {"RMSNormalization", MATRIX "T[32]=1"},
    {"RaggedPositions", SPLITS "T[4]"},
    {"RaggedToDense", "T[4] " SPLITS "T[]=0 int64[]=2 int64[]=2"},
    {"Random", "int64[2]"},
    {"Range", "T[]=0 T[] T[]=1"},
    {"Recurrence", "T[8,2,64] T[1,64,16]=1 cell=LSTM"},
    {"RegexReplace", MATRIX "string[]=1"},
    {"Requantize", "int32[32,32] float32[]=2 T[]=1"},
    {"Reshape", MATRIX "int64[1]=-1"},
    {"Resize", IMAGE "- float32[4]=1,1,2,2 mode=linear"},
    {"ReverseSequence", MATRIX "int64[32]"},
    {"RoiAlign", IMAGE "T[4,4] int64[4]"},
    {"ScatterElements", MATRIX "int64[4,32] T[4,32]"},
    {"ScatterND", MATRIX "int64[4,1] T[4,32]"},
    {"SegmentReduce", "T[4,32] int64[4] int64[]=2"},
    {"Slice", MATRIX "int64[1]=1 int64[1]=9"},
    {"SpaceToDepth", IMAGE "blocksize=2"},
    {"SparseFillEmptyRows", "int64[4,2] T[4] int64[2]=4 T[]=0 >4"},
    {"SparseOrder", "T[4,2]"},
    {"SparseReshape", "T[4,2] int64[2]=4 int64[1]=16 >2"},
    {"Split", MATRIX ">2"},
    {"SplitStrings", "T[4] T[]=1 >2"},
    {"SquaredDistances", MATRIX "T[32,32]=1"},
    {"Substring", MATRIX "int64[]=0 int64[]=1"},
    {"Tile", MATRIX "int64[2]=2"},
    {"TokenCounts", "T[4] string[1]=1 string[1]=1 int64[1]=0 int32[1]=0 width=1"},
    {"Tokens", "T[4] string[1]=1"},
    {"TopK", MATRIX "int64[1]=4 >2"},
    {"Trees", MATRIX "float64[1]=0 int32[1]=0 int32[2]=-1,-2 int32[1]=0 int32[3]=0,1,2 "
                     "int32[2]=0 float64[2]=1 features=1 targets=1"},
    {"Unpack", MATRIX "int64[]=64 bits=4"},
    {"UnpackTokens", "T[1,4,32] int64[2,3]=0,4,0,0,0,4 int64[2]=1,8"},
    {"Unsqueeze", MATRIX "int64[1]=0"},
    {"Where", "bool[32,32] " MATRIX MATRIX},
};

char *sample_of(const kiln_op *op, kiln_arena *arena) {
  for (size_t i = 0; i < KILN_COUNT(SAMPLES); i++)
    if (strcmp(SAMPLES[i].name, op->name) == 0)
      return kiln_arena_printf(arena, "%s", SAMPLES[i].sample);
  const bool is_binary = op->min_inputs > 1 || op->max_inputs == KILN_VARIADIC;
  return kiln_arena_printf(arena, "%s", is_binary ? IMAGE IMAGE : IMAGE);
}
