/* The C API, in libsievemm.so. It follows the C++ one, whose headers have the details. docs/reference/c.md has the
 * rules that all of it shares:
 *
 * - A function that can fail returns a status. sievemm_last_error() then says why, and no handle has been made.
 * - A struct with a `struct_size` may grow. Set that to its sizeof, and all that you don't use to zero, which is the
 *   default of every field. A null pointer to options stands for all their defaults.
 * - A handle never changes, and serves any number of threads at once. Each *_free takes null too.
 * - A stream is a cudaStream_t or a CUstream. Null is the default stream, and the CPU ignores it.
 */
#ifndef SIEVEMM_SIEVEMM_H
#define SIEVEMM_SIEVEMM_H

/* NOLINTBEGIN: this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t sievemm_status;
enum {
  SIEVEMM_OK = 0,
  SIEVEMM_BAD_INPUT = 2,     /* an argument or a file breaks a rule */
  SIEVEMM_SYSTEM_FAILURE = 3 /* the device or the system failed, or memory ran out */
};

/* The message of this thread's last failure. It lasts until the thread's next one. */
const char* sievemm_last_error(void);
/* Such as "0.2.0". */
const char* sievemm_version(void);

/* Tensors */

typedef int32_t sievemm_dtype;
enum {
  SIEVEMM_F16 = 1,
  SIEVEMM_BF16,
  SIEVEMM_F32,
  SIEVEMM_F64,
  SIEVEMM_E4M3,
  SIEVEMM_E5M2,
  SIEVEMM_E4M3FNUZ,
  SIEVEMM_E5M2FNUZ,
  SIEVEMM_E2M1,
  SIEVEMM_E2M3,
  SIEVEMM_E3M2,
  SIEVEMM_S8,
  SIEVEMM_S16,
  SIEVEMM_S32,
  SIEVEMM_S64,
  SIEVEMM_U8,
  SIEVEMM_U16,
  SIEVEMM_U32,
  SIEVEMM_U64,
  SIEVEMM_BOOL,
  SIEVEMM_E8M0,
  SIEVEMM_C64
};

/* In options, 0 leaves the choice to sievemm. */
typedef int32_t sievemm_device;
#define SIEVEMM_CPU 1
#define SIEVEMM_CUDA(index) (2 + (index))

/* A window on the caller's memory. `shape` and `strides` are read during the call. */
typedef struct sievemm_tensor {
  void* data;
  sievemm_dtype dtype;
  sievemm_device device;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null for row-major without gaps */
} sievemm_tensor;

/* SIEVEMM_OK if sievemm can multiply there. */
sievemm_status sievemm_check_device(sievemm_device device);
sievemm_status sievemm_synchronize(sievemm_device device, void* stream);

/* Matrices, as they are stored. A handle holds one, or a batch. */

typedef struct sievemm_matrix sievemm_matrix;

enum { SIEVEMM_FORMAT_INT4 = 1, SIEVEMM_FORMAT_INT8, SIEVEMM_FORMAT_E4M3, SIEVEMM_FORMAT_MXFP4, SIEVEMM_FORMAT_NVFP4 };
/* For a side of a group: as long as the matrix's. */
#define SIEVEMM_WHOLE (-1)

typedef struct sievemm_quantization {
  size_t struct_size;
  int32_t format;        /* int4 unless given */
  int32_t zero_points;   /* whether integers have them */
  int64_t group_rows;    /* that share a scale; 1 unless given */
  int64_t group_columns; /* if neither is given, the format's usual group */
} sievemm_quantization;

/* Codes that are quantised already, in host memory: see QuantizedForm. */
typedef struct sievemm_codes {
  size_t struct_size;
  int64_t rows; /* of one matrix */
  int64_t columns;
  int64_t batch;       /* for a stack of so many matrices, one below the other */
  sievemm_dtype dtype; /* of X */
  int32_t format;
  int64_t group_rows;
  int64_t group_columns;
  const sievemm_tensor* values;
  const sievemm_tensor* scales;
  const sievemm_tensor* zero_points;
  const sievemm_tensor* group_index;
  const sievemm_tensor* matrix_scales;
  int64_t divides; /* by the matrix's scale */
} sievemm_codes;

/* Of a matrix or of a weight. */
typedef struct sievemm_description {
  size_t struct_size;
  int64_t batch; /* 0 for a single matrix */
  int64_t rows;
  int64_t columns;
  sievemm_dtype dtype;
  sievemm_device device;
  int32_t format; /* 0 unless it is quantised */
  /* Only of a weight: */
  int32_t layout;
  int64_t nonzeros;
  int64_t bytes;
  int64_t buffer_bytes; /* that sievemm_weight_to_buffer() fills */
} sievemm_description;

/* These two borrow the elements, which must outlive the matrix. The tensor is [m, k] or [batch, m, k]. */
sievemm_status sievemm_matrix_from_tensor(const sievemm_tensor* tensor, void* stream, sievemm_matrix** matrix);
sievemm_status sievemm_matrix_from_codes(const sievemm_codes* codes, sievemm_matrix** matrix);
/* Rounds a matrix in host memory to the nearest codes. */
sievemm_status sievemm_quantize(const sievemm_matrix* matrix, const sievemm_quantization* how,
                                sievemm_matrix** quantized);
sievemm_status sievemm_matrix_describe(const sievemm_matrix* matrix, sievemm_description* description);
/* Writes the real values of a matrix in host memory, in the type of `values`: a tensor of its shape without gaps. */
sievemm_status sievemm_matrix_read(const sievemm_matrix* matrix, const sievemm_tensor* values);
void sievemm_matrix_free(sievemm_matrix* matrix);

/* Pruning and checking */

enum { SIEVEMM_TWO_OF_FOUR = 1, SIEVEMM_ONE_OF_TWO };

typedef struct sievemm_prune_options {
  size_t struct_size;
  double sparsity; /* from 0 to 1, without a pattern, for a matrix in host memory */
  int32_t per_row; /* each row gets that sparsity */
  int32_t pattern;
  int64_t by_tiles; /* the transpose gets the pattern too */
} sievemm_prune_options;

typedef struct sievemm_pattern_check {
  size_t struct_size;
  int64_t groups;
  int64_t violations;
  /* Where the first group is that has too many nonzeros, if any has. */
  int64_t matrix;
  int64_t row;
  int64_t column;
} sievemm_pattern_check;

/* Keeps the largest magnitudes. `result` has the matrix's shape, type and device, and no gaps. It may be the matrix's
 * own elements. A GPU only queues the work. */
sievemm_status sievemm_prune(const sievemm_matrix* matrix, const sievemm_prune_options* options,
                             const sievemm_tensor* result, void* stream);
sievemm_status sievemm_check(const sievemm_matrix* matrix, int32_t pattern, void* stream,
                             sievemm_pattern_check* result);

/* Weights: matrices that are packed for one device */

typedef struct sievemm_weight sievemm_weight;

enum {
  SIEVEMM_LAYOUT_AUTO,
  SIEVEMM_LAYOUT_BITMAP,
  SIEVEMM_LAYOUT_TWO_OF_FOUR,
  SIEVEMM_LAYOUT_DENSE,
  SIEVEMM_LAYOUT_GATHER,
  SIEVEMM_LAYOUT_SPLIT,
  SIEVEMM_LAYOUT_HYBRID
};
enum { SIEVEMM_PRECISION_STANDARD, SIEVEMM_PRECISION_TF32, SIEVEMM_PRECISION_FAST_ACCUMULATION };

typedef struct sievemm_pack_options {
  size_t struct_size;
  sievemm_device device; /* by default, where the matrix is */
  int32_t layout;
  int32_t precision;
  int32_t token_counts;
  const int64_t* tokens; /* so many counts that it is expected to run with */
} sievemm_pack_options;

/* Returns when packing is complete. The matrix may then go, but for elements that SIEVEMM_LAYOUT_DENSE uses in place.
 */
sievemm_status sievemm_pack(const sievemm_matrix* matrix, const sievemm_pack_options* options, void* stream,
                            sievemm_weight** weight);
sievemm_status sievemm_weight_describe(const sievemm_weight* weight, sievemm_description* description);
/* The matrix again, with every bit, in memory of its own: on the weight's device, or if quantised on the host. */
sievemm_status sievemm_unpack(const sievemm_weight* weight, void* stream, sievemm_matrix** matrix);
/* The buffer is on the weight's device. Returns when it is written. */
sievemm_status sievemm_weight_to_buffer(const sievemm_weight* weight, void* buffer, int64_t bytes, void* stream);
/* It copies no weights. The buffer must be aligned to 64 bytes, stay unchanged, and outlive the weight and its plans.
 */
sievemm_status sievemm_weight_from_buffer(const void* buffer, int64_t bytes, sievemm_device device, void* stream,
                                          sievemm_weight** weight);
/* Plans and layers of experts keep their weights. */
void sievemm_weight_free(sievemm_weight* weight);

/* The operation of epilogue.hpp */

enum { SIEVEMM_NO_ACTIVATION, SIEVEMM_RELU, SIEVEMM_GELU, SIEVEMM_GELU_TANH, SIEVEMM_SILU };

typedef struct sievemm_run_options {
  size_t struct_size;
  /* Factors are f32. One with rank 0 on the CPU is a number, which serves any device and is read during the call. */
  const sievemm_tensor* alpha;
  const sievemm_tensor* w_scale;
  const sievemm_tensor* x_scale;
  const sievemm_tensor* beta;
  const sievemm_tensor* out_scale;
  const sievemm_tensor* c;
  const sievemm_tensor* bias;
  const float* clamp; /* the low and the high limit, on the host */
  int32_t activation;
  int32_t gated;
  void* workspace; /* without one, a GPU takes its own from a pool */
  size_t workspace_bytes;
  const sievemm_tensor* bare; /* the buffer that holds W, for a plan of sievemm_plan_create_bare() and no other */
} sievemm_run_options;

/* Y[..., m] = X[..., k] times W transposed. The first call with a token count may compile a kernel. */
sievemm_status sievemm_matmul(const sievemm_weight* weight, const sievemm_tensor* x, const sievemm_tensor* y,
                              const sievemm_run_options* options, void* stream);
/* Each matrix of a batch multiplies its own tokens. `ends` is s32 [batch]. */
sievemm_status sievemm_grouped_matmul(const sievemm_weight* weight, const sievemm_tensor* x, const sievemm_tensor* ends,
                                      const sievemm_tensor* y, const sievemm_run_options* options, void* stream);

/* Plans: a kernel that is compiled ahead, so that a run never compiles or waits */

typedef struct sievemm_plan sievemm_plan;

typedef struct sievemm_plan_options {
  size_t struct_size;
  sievemm_dtype x_dtype;
  int32_t threads;
  /* Tile shapes are m, n and k. */
  int32_t block[3];
  int32_t warp[3];
  int32_t instruction[3];
  int32_t stages;
  int32_t split_k;
  int32_t serial; /* a launch does not overlap the one before it */
} sievemm_plan_options;

sievemm_status sievemm_plan_create(const sievemm_weight* weight, int64_t most_tokens,
                                   const sievemm_plan_options* options, sievemm_plan** plan);
sievemm_status sievemm_plan_workspace_bytes(const sievemm_plan* plan, size_t* bytes);
/* In words fit for a report, which last as long as the plan. */
sievemm_status sievemm_plan_kernel(const sievemm_plan* plan, const char** kernel);
sievemm_status sievemm_plan_run(const sievemm_plan* plan, const sievemm_tensor* x, const sievemm_tensor* y,
                                const sievemm_run_options* options, void* stream);
void sievemm_plan_free(sievemm_plan* plan);

/* 2:4 weights in a bare buffer on a GPU: see bare.hpp */

typedef struct sievemm_bare_weight {
  size_t struct_size;
  int64_t batch; /* 0 for a single matrix */
  int64_t rows;
  int64_t columns;
  sievemm_dtype dtype;
  sievemm_device device;
  int32_t precision;
  int32_t is_shared; /* the buffer holds one matrix, which serves the whole batch */
} sievemm_bare_weight;

sievemm_status sievemm_bare_bytes(const sievemm_bare_weight* weight, int64_t* bytes);
/* Only queues the work. The buffer is a vector of u8. */
sievemm_status sievemm_pack_bare(const sievemm_tensor* w, const sievemm_tensor* buffer, void* stream);
sievemm_status sievemm_plan_create_bare(const sievemm_bare_weight* weight, int64_t most_tokens,
                                        const sievemm_plan_options* options, sievemm_plan** plan);

/* A layer of experts: see experts.hpp */

typedef struct sievemm_experts sievemm_experts;

typedef struct sievemm_experts_options {
  size_t struct_size;
  const int32_t* activation; /* SiLU unless given */
  const float* swiglu;       /* in its place, a ClampedSwiglu: limit, alpha and up_shift */
  /* Their elements must outlive the layer. */
  const sievemm_tensor* gate_up_bias;
  const sievemm_tensor* down_bias;
} sievemm_experts_options;

/* The rows of `gate_up`, and its bias, are gates and ups in turn. */
sievemm_status sievemm_experts_create(const sievemm_weight* gate_up, const sievemm_weight* down,
                                      const sievemm_experts_options* options, sievemm_experts** experts);
sievemm_status sievemm_experts_workspace_bytes(const sievemm_experts* experts, int64_t tokens, int64_t top,
                                               size_t* bytes);
/* The workspace may be null. */
sievemm_status sievemm_experts_run(const sievemm_experts* experts, const sievemm_tensor* x, const sievemm_tensor* ids,
                                   const sievemm_tensor* shares, const sievemm_tensor* y, void* workspace,
                                   size_t workspace_bytes, void* stream);
void sievemm_experts_free(sievemm_experts* experts);

/* The verifier */

/* None is 0, so a result that was never written does not pass. */
enum { SIEVEMM_VERDICT_OK = 1, SIEVEMM_VERDICT_SUSPECT, SIEVEMM_VERDICT_WRONG };

typedef struct sievemm_verify_options {
  size_t struct_size;
  const sievemm_tensor* ends; /* of a grouped product */
  sievemm_device device;      /* for the reference */
  sievemm_dtype out_dtype;    /* that Y was rounded to, if it is stored in another */
  int32_t precision;
  int32_t threads;
  /* As in Shortcuts. */
  int32_t f16_accumulation;
  int32_t rounded_partials;
  int32_t round_before_bias;
  int32_t sums_through_f32;
  int64_t rounded_weights;
} sievemm_verify_options;

typedef struct sievemm_verification {
  size_t struct_size;
  int32_t verdict;
  int32_t exact;
  double max_error;
  int64_t elements;
  int64_t suspect_elements;
  int64_t wrong_elements;
  const char* explanation; /* lasts until this thread's next sievemm_verify() */
} sievemm_verification;

/* Judges anyone's Y. A wrong one is a verdict, and the status is still SIEVEMM_OK. */
sievemm_status sievemm_verify(const sievemm_matrix* w, const sievemm_tensor* x, const sievemm_tensor* y,
                              const sievemm_run_options* run, const sievemm_verify_options* options, void* stream,
                              sievemm_verification* result);

/* Files */

typedef struct sievemm_file sievemm_file;

/* `spec` is as for FileReader. */
sievemm_status sievemm_file_open(const char* spec, sievemm_file** file);
/* In alphabetical order. They last as long as the file. */
sievemm_status sievemm_file_names(const sievemm_file* file, const char* const** names, size_t* count);
/* A tensor of 2 or 3 dimensions, or with a null name the only one. A vector is read as one row. It may outlive the
 * file. */
sievemm_status sievemm_file_read(const sievemm_file* file, const char* name, sievemm_matrix** matrix);
void sievemm_file_free(sievemm_file* file);
/* Writes matrices in host memory, each in its smallest form. The file appears whole or not at all. */
sievemm_status sievemm_save(const char* path, size_t count, const char* const* names,
                            const sievemm_matrix* const* matrices);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
