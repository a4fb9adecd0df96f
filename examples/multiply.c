/* Prunes a matrix to 2:4, packs it, multiplies by it and verifies the result.
 *
 *   cc multiply.c $(pkg-config --cflags --libs sievemm)
 */
#include <sievemm/sievemm.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sievemm_status status) {
  if (status == SIEVEMM_OK) return;
  fprintf(stderr, "%s\n", sievemm_last_error());
  exit(status);
}

int main(void) {
  float weights[2][4] = {{1, 4, 2, 3}, {-5, 0, 1, 6}};
  float tokens[3][4] = {{1, 1, 1, 1}, {0, 1, 0, 2}, {2, 0, 0, 1}};
  float results[3][2];
  const sievemm_tensor w = {weights, SIEVEMM_F32, SIEVEMM_CPU, 2, (int64_t[]){2, 4}, NULL};
  const sievemm_tensor x = {tokens, SIEVEMM_F32, SIEVEMM_CPU, 2, (int64_t[]){3, 4}, NULL};
  const sievemm_tensor y = {results, SIEVEMM_F32, SIEVEMM_CPU, 2, (int64_t[]){3, 2}, NULL};

  sievemm_matrix* matrix = NULL;
  check(sievemm_matrix_from_tensor(&w, NULL, &matrix));
  const sievemm_prune_options pruning = {.struct_size = sizeof pruning, .pattern = SIEVEMM_TWO_OF_FOUR};
  check(sievemm_prune(matrix, &pruning, &w, NULL)); /* in place */

  sievemm_weight* weight = NULL;
  check(sievemm_pack(matrix, NULL, NULL, &weight));
  const sievemm_run_options terms = {.struct_size = sizeof terms, .activation = SIEVEMM_RELU};
  check(sievemm_matmul(weight, &x, &y, &terms, NULL));

  sievemm_verification verification = {.struct_size = sizeof verification};
  check(sievemm_verify(matrix, &x, &y, &terms, NULL, NULL, &verification));
  for (int token = 0; token < 3; ++token) printf("%g %g ", results[token][0], results[token][1]);
  printf("\n");

  sievemm_weight_free(weight);
  sievemm_matrix_free(matrix);
  return verification.verdict == SIEVEMM_VERDICT_OK ? 0 : 1;
}
