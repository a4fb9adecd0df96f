"""One rank of test_parallel.py: parallel_ranks.py RANK FOLDER DEVICE. It leaves the outcomes in that folder."""

import copy
import datetime
import gc
import json
import sys
import tempfile
import traceback
import weakref
from pathlib import Path

import pytest
import sievemm
import torch
import torch.distributed as dist
from sievemm.torch import ColumnParallelLinear, Linear, RowParallelLinear, parallelize, prune, sparsify
from torch import nn
from torch.testing import assert_close

RANKS = 2


def integers(*shape):
    """Small enough for every product here to be exact."""
    return torch.randint(-2, 3, shape).float()


def pruned_layer(inputs, outputs, device):
    layer = nn.Linear(inputs, outputs)
    layer.weight.data, layer.bias.data = sievemm.prune(integers(outputs, inputs), pattern="2:4"), integers(outputs)
    return layer.to(device)


def compiled(module):
    return torch.compile(module, fullgraph=True, backend="aot_eager")


def assert_same_output_and_gradient(parallel, whole, x):
    results = []
    direction = integers(*whole(x).shape).to(x)
    for module in (parallel, whole):
        leaf = x.clone().requires_grad_()
        y = module(leaf).relu_()
        y.backward(direction)
        results.append((y, leaf.grad))
    assert_close(*results, rtol=0, atol=0)
    with torch.inference_mode():
        assert_close(parallel(x), whole(x), rtol=0, atol=0)


def columns_gather_uneven_shares(device):
    layer = pruned_layer(32, 22, device)
    parallel = ColumnParallelLinear(layer, gather_output=True)
    assert parallel.split.sizes == (12, 10)
    assert_same_output_and_gradient(parallel, layer, integers(2, 3, 32).to(device))
    assert torch.equal(parallel.shard.bias.grad, layer.bias.grad[parallel.split.own])
    assert_same_output_and_gradient(compiled(parallel), layer, integers(4, 32).to(device))


def rows_split_their_input_between_groups_of_four(device):
    layer = pruned_layer(26, 16, device)
    parallel = RowParallelLinear(layer, split_input=True)
    assert parallel.split.sizes == (16, 10) and sievemm.check(parallel.shard.unpack().values).ok
    assert_same_output_and_gradient(parallel, layer, integers(5, 26).to(device))
    assert torch.equal(parallel.bias.grad, layer.bias.grad)
    assert_same_output_and_gradient(compiled(parallel), layer, integers(1, 26).to(device))


def quantised_layers_are_cut_within_their_groups(device):
    """Groups of 128 with the scales 1, 2 and 4."""
    weight = torch.ones(8, 384) * 2 ** (torch.arange(384) // 128)
    weight[:, ::16] *= -8
    whole = Linear.from_weight(sievemm.quantize(weight.half())).to(device)
    x = integers(3, 384).half().to(device)
    for parallel in (RowParallelLinear(whole, split_input=True), ColumnParallelLinear(whole, gather_output=True)):
        assert parallel.shard.weight_format == "int4"
        assert_same_output_and_gradient(parallel, whole, x)
    with pytest.raises(sievemm.InputError, match=r"96 inputs .* groups of 32"):
        RowParallelLinear(Linear.from_weight(sievemm.quantize(weight[:, :96], "mxfp4")))


def an_mlp_needs_no_gather(device):
    whole = nn.Sequential(pruned_layer(16, 44, device), nn.ReLU(), pruned_layer(44, 16, device))
    parallel = copy.deepcopy(whole).cpu()
    assert parallelize(parallel, dist.new_group(), columns="0", rows="2", device=device) == ["0", "2"]
    x = integers(3, 16).to(device)
    assert_same_output_and_gradient(copy.deepcopy(parallel), whole, x)
    assert_same_output_and_gradient(compiled(parallel), whole, x)
    assert torch.equal(parallel.half()(x.half()), whole(x).half())


def a_rank_holds_only_its_share(device):
    for kind in (ColumnParallelLinear, RowParallelLinear):
        layer = nn.Linear(256, 256, device=device)  # not pruned, so that its weights could be used in place
        storages = [weakref.ref(parameter.untyped_storage()) for parameter in layer.parameters()]
        parallel = kind(layer)
        del layer
        gc.collect()
        assert [storage() for storage in storages] == [None, None]
        assert parallel.shard.weight.numel() == 256 * 128


def quantised_layers_keep_their_scales(device):
    values, scales = integers(24, 32).to(device, torch.int8), 2.0 ** integers(24)
    layer = Linear.from_weight(values, integers(24).to(device), weight_scale=scales, input_scale=0.5)
    x = integers(3, 32).to(device)
    for parallel in (ColumnParallelLinear(layer, gather_output=True), RowParallelLinear(layer, split_input=True)):
        assert parallel.shard.unpack().values.dtype == torch.int8
        assert torch.equal(parallel(x), layer(x))


def a_token_is_rounded_as_a_whole(device):
    values, x = integers(24, 32).to(device, torch.int8), torch.randn(3, 32).to(device)
    x[:, 0] = 50  # in the first rank's share
    for rounding in ("token", "tensor", "none"):
        layer = Linear.from_weight(values, weight_scale=0.25, input_rounding=rounding)
        assert_close(RowParallelLinear(layer, split_input=True)(x), layer(x), rtol=1e-5, atol=1e-4)


def partial_products_are_added_in_f32(device):
    """One rank's 2049 is no float16, and each rank's 98304 overflows it."""
    layer = nn.Linear(8, 2, bias=False, device=device, dtype=torch.float16)
    layer.weight.data.copy_(torch.tensor([[2048, 1, 0, 0, -2048, 0, 0, 0], [0, 0, 49152, 49152, 0, 2, -49152, -49152]]))
    parallel, x = RowParallelLinear(layer, split_input=True), torch.ones(8, device=device, dtype=torch.float16)
    for y in (parallel(x), compiled(parallel)(x), parallel(x.clone().requires_grad_())):
        assert (y.tolist(), y.dtype) == ([1, 2], torch.float16)


def a_llama_is_split_by_heads(device):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 100, "num_attention_heads": 4, "num_key_value_heads": 2}
    whole = LlamaForCausalLM(LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes)).to(device).eval()
    prune(whole, 0.5, score="magnitude")
    parallel = copy.deepcopy(whole)
    sparsify(parallel, include="*.0.*", force=True)  # one block is packed already, and the other dense
    columns = ["*.[qkv]_proj", "*.gate_proj", "*.up_proj"]
    assert len(parallelize(parallel, columns=columns, rows=["*.o_proj", "*.down_proj"], unit=16)) == 14
    ids = torch.arange(3, 9, device=device)[None]
    assert_close(parallel(ids).logits, whole(ids).logits)
    assert torch.equal(parallel.generate(ids, max_new_tokens=4), whole.generate(ids, max_new_tokens=4))
    with tempfile.TemporaryDirectory() as folder:
        whole.save_pretrained(folder)
        before = {file: file.read_bytes() for file in Path(folder).iterdir()}
        whole.lm_head = ColumnParallelLinear(whole.lm_head, gather_output=True)
        unpacked = copy.deepcopy(parallel)
        sievemm.torch.densify(unpacked)
        for model in (parallel, whole, unpacked):
            with pytest.raises(sievemm.InputError, match="only its share"):
                model.save_pretrained(folder)
        assert {file: file.read_bytes() for file in Path(folder).iterdir()} == before


def mistakes_are_refused(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4)).to(device)
    for mistake, message in [
        (lambda: ColumnParallelLinear(model[0], unit=6), "multiple of 4"),
        (lambda: RowParallelLinear(model[0])(torch.ones(8, device=device)), "split_input=False"),
        (lambda: parallelize(model, columns="*", rows=()), "too few for 2 ranks"),
        (lambda: parallelize(model, columns="*", rows="1"), "matches both"),
    ]:
        with pytest.raises(sievemm.InputError, match=message):
            mistake()
    assert type(model[0]) is nn.Linear


CASES = [
    columns_gather_uneven_shares,
    rows_split_their_input_between_groups_of_four,
    quantised_layers_are_cut_within_their_groups,
    an_mlp_needs_no_gather,
    a_rank_holds_only_its_share,
    quantised_layers_keep_their_scales,
    a_token_is_rounded_as_a_whole,
    partial_products_are_added_in_f32,
    a_llama_is_split_by_heads,
    mistakes_are_refused,
]


def main(rank, folder, device):
    patience = datetime.timedelta(minutes=2)
    dist.init_process_group("gloo", f"file://{folder}/store", patience, RANKS, int(rank))
    outcomes = {}
    for case in CASES:
        torch.manual_seed(0)
        try:
            case(device)
            outcomes[case.__name__] = "passed"
        except Exception:
            outcomes[case.__name__] = traceback.format_exc()
    Path(folder, f"{rank}.json").write_text(json.dumps(outcomes))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
