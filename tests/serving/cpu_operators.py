"""PyTorch in place of the operators that vLLM's CUDA wheel lacks on a CPU. They do only greedy decoding."""

import torch

_LIBRARY = torch.library.Library("_C", "FRAGMENT")
# Layers and compiler passes look these up.
_NEVER_CALLED = """silu_and_mul gelu_and_mul gelu_tanh_and_mul gelu_new rotary_embedding rms_norm fused_add_rms_norm
fused_add_rms_norm_static_fp8_quant rms_norm_dynamic_per_token_quant rms_norm_static_fp8_quant silu_and_mul_quant
fused_qk_norm_rope"""


def platform():
    return "cpu_platform.Platform"


def slot_mapping(starts, positions, block_table, slots, block_size):
    for request in range(len(starts) - 1):
        own = slice(starts[request], starts[request + 1])
        slots[own] = block_table[request, positions[own] // block_size] * block_size + positions[own] % block_size


def write_cache(key, value, keys, values, slots, *args, **kwargs):
    slots = slots[: len(key)]
    for new, cache in ((key, keys), (value, values)):
        cache[slots // cache.shape[2], :, slots % cache.shape[2]] = new[: len(slots)]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, s_aux=None, **rest):
    for request, length in enumerate(seq_lens.tolist()):
        own = slice(query_start_loc[request], query_start_loc[request + 1])
        q = query[own].transpose(0, 1)
        blocks = block_table[request, : -(-length // key_cache.shape[2])]
        k, v = (cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache))
        mask = torch.ones(q.shape[1], length, dtype=torch.bool).tril(length - q.shape[1])
        if s_aux is not None:  # a sink is one more key, with a score of its own and a value of zero
            k, v = (torch.nn.functional.pad(one, (0, 0, 0, 1)) for one in (k, v))
            scores = torch.where(mask, 0, -torch.inf).expand(len(q), -1, -1)
            mask = torch.cat([scores, s_aux.float().view(-1, 1, 1).expand(-1, q.shape[1], 1)], -1).to(q.dtype)
        y = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
        output[own] = y.transpose(0, 1)


def route(shares, ids, sources, logits, renormalize=False, bias=None, is_padding=None):
    best = logits.float().softmax(-1).topk(ids.shape[1])
    shares.copy_(best.values / best.values.sum(-1, keepdim=True) if renormalize else best.values)
    ids.copy_(best.indices)


def requests(states, starts):
    """Each one's place in the batch, its place in the runner's state, and its tokens."""
    return ((at, state, slice(int(starts[at]), int(starts[at + 1]))) for at, state in enumerate(states.tolist()))


class Bookkeeping:
    """What the model runner of later releases asks for."""

    def gather_block_table_cpu(tables, output, states, counts, rows):
        output[: len(states)] = tables[states]

    def compute_slot_mapping_cpu(tables, slots, states, starts, positions, block_size, is_enabled, padding):
        slots.fill_(padding)
        slot_mapping(starts[: len(states) + 1], positions, tables[states], slots, block_size)

    def gumbel_sample_cpu(logits, *rest):
        return logits.argmax(-1)

    def apply_logit_bias_cpu(*arguments):
        """Only the warm-up asks for this and the next."""

    def get_prompt_logprobs_token_ids_cpu(tokens, *rest):
        return torch.zeros(tokens, dtype=torch.int64)

    def prepare_prefill_inputs_cpu(ids, next_tokens, states, starts, all_ids, prompt_lengths, computed):
        for _, state, own in requests(states, starts):
            if computed[state] < prompt_lengths[state]:
                ids[own] = all_ids[state, computed[state] :][: own.stop - own.start]

    def prepare_pos_seq_lens_cpu(states, starts, computed, positions, lengths):
        lengths.zero_()
        for at, state, own in requests(states, starts):
            lengths[at] = computed[state] + own.stop - own.start
            positions[own] = torch.arange(computed[state], lengths[at])

    def combine_sampled_and_draft_tokens_cpu(ids, states, last, starts, lengths, prompt_lengths, *rest):
        for at, state, own in requests(states, starts):
            if lengths[at] > prompt_lengths[state]:
                ids[own.stop - 1] = last[state]
        return starts[1 : len(states) + 1].long() - 1

    def post_update_cpu(states, computed, last, bins, sampled, counts, rejected, starts, all_ids, totals):
        for at, state in enumerate(states.tolist()):
            if state >= 0 and counts[at] > 0:
                last[state] = all_ids[state, totals[state]] = sampled[at, 0]
                totals[state] += 1
            if state >= 0 and starts is not None:
                computed[state] += starts[at + 1] - starts[at]


def register():
    from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator
    from vllm.model_executor.custom_op import CustomOp
    from vllm.v1.attention.backends.cpu_attn import ops

    for name in _NEVER_CALLED.split():
        _LIBRARY.define(f"{name}(Tensor(a!) out, Tensor input) -> ()")
    _LIBRARY.define("init_cpu_memory_env(int[] nodes) -> ()")
    _LIBRARY.impl("init_cpu_memory_env", lambda nodes: None, "CompositeExplicitAutograd")
    _LIBRARY.define("compute_slot_mapping_kernel_impl(Tensor a, Tensor b, Tensor c, Tensor(a!) d, int e) -> ()")
    _LIBRARY.impl("compute_slot_mapping_kernel_impl", slot_mapping, "CompositeExplicitAutograd")
    ops.cpu_attn_get_scheduler_metadata = lambda *args, **kwargs: torch.empty(0)
    ops.cpu_attn_reshape_and_cache, ops.cpu_attention_with_kv_cache = write_cache, attend
    vars(ops).update({name: one for name, one in vars(Bookkeeping).items() if name.endswith("_cpu")})
    ops.topk_softmax = route
    CpuCommunicator._all_group_ranks_share_shm_group_name = lambda self: False  # so that it takes Gloo
    CustomOp.enabled = classmethod(lambda cls: False)
