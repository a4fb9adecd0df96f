"""Checkpoints of 4 and 8 bits are read exactly, and there is a way out of each.

samples/quantised.safetensors has a layer of random codes for each case, and its quantization_config in the metadata.
The format's own library stored it: compressed-tensors 0.17, or 0.12.2 for marlin-24, or 0.9.3; AutoGPTQ 0.7.1;
GPTQModel; AutoAWQ; Model Optimizer 0.49; or transformers. gpt-oss's is random bytes. `y` is the product of `probe`
and the real values, as that library reads them or was given them.
"""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import SAMPLES, load_checkpoint, read_json, save_checkpoint, write_json
from support import assert_same_bits, load, metadata_of, normal, read_container, save

FP8 = ml_dtypes.float8_e4m3fn
ENTRIES = {case: json.loads(text) for case, text in metadata_of(SAMPLES / "quantised.safetensors").items()}
CASES = sorted(case for case in ENTRIES if not case.startswith("refused"))


def probe(columns):
    return 1 / np.sqrt(np.arange(1, columns + 1))


def sample(case):
    stored = load(SAMPLES / "quantised.safetensors")
    tensors = {name.removeprefix(f"{case}/"): one for name, one in stored.items() if name.startswith(f"{case}/")}
    return tensors, tensors.pop("y")


def save_model(tensors, entry, shards=1, **config):
    stored = {name: one for name, one in tensors.items() if one is not None}
    save_checkpoint("model", stored, {"dtype": "float32", "quantization_config": entry} | config, shards)


def real_values(sievemm, folder):
    sievemm(f"unpack {folder} --dequantize -o {folder}-real")
    assert "quantization_config" not in read_json(f"{folder}-real/config.json")
    ((name, real),) = load_checkpoint(f"{folder}-real").items()
    return real if name == "fc.weight" else real.swapaxes(1, 2)  # gpt-oss's experts are [in, out]


@pytest.mark.parametrize("case", CASES)
def test_what_the_formats_own_library_wrote(sievemm, case):
    tensors, y = sample(case)
    save_model(tensors, ENTRIES[case], shards=len(tensors))
    real = real_values(sievemm, "model")
    np.testing.assert_allclose(real @ probe(real.shape[-1]), y, rtol=0, atol=2e-6 if "nvfp4" in case else 1e-11)
    (listed,) = sievemm.json("inspect model")["tensors"]
    assert (listed["shape"], listed["nonzeros"]) == (list(real.shape), np.count_nonzero(real))
    assert listed["is_2_4"] == case.startswith("marlin-24")

    sievemm("pack model -o packed")
    sievemm("unpack packed -o unpacked")
    unpacked = load_checkpoint("unpacked")
    assert_same_bits(real_values(sievemm, "unpacked"), real)
    entry = read_json("unpacked/config.json")["quantization_config"]
    if case.startswith("marlin-24"):
        assert "marlin" not in json.dumps(entry) and entry["format"] == "pack-quantized"
        assert unpacked.keys() == {"fc.weight_packed", "fc.weight_scale", "fc.weight_shape"}
        return
    assert entry | {"sparsity_config": {}} == ENTRIES[case] | {"sparsity_config": {}}
    assert unpacked.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert_same_bits(unpacked[name], tensor)


@pytest.mark.parametrize("case", [case for case in CASES if case != "gpt-oss"])
def test_sievemms_own_form_unpacks_to_compressed_tensors(sievemm, case):
    save_model(sample(case)[0], ENTRIES[case])
    Path("own").mkdir()
    sievemm("pack model:fc.weight -o own/model.safetensors")
    write_json("own/config.json", {"dtype": "float32", "quantization_config": {"quant_method": "sievemm"}})
    sievemm("pack own -o packed")
    assert read_json("packed/config.json")["quantization_config"] == {"quant_method": "sievemm", "format_version": 2}
    codes = read_container("packed/model.safetensors")[0]["fc.weight"]
    assert len(codes["shape"]) == 1  # so that no other program takes them for weights
    sievemm("unpack packed -o unpacked")
    entry = read_json("unpacked/config.json")["quantization_config"]
    assert (entry["quant_method"], entry["ignore"]) == ("compressed-tensors", ["lm_head"])
    assert not any(key.startswith("sievemm") for key in metadata_of("unpacked/model.safetensors"))
    tolerance = 2e-7 if case == "modelopt-nvfp4" else 0  # its matrix's scale becomes the reciprocal
    np.testing.assert_allclose(real_values(sievemm, "unpacked"), real_values(sievemm, "model"), rtol=tolerance)
    if re.fullmatch("ct-(int4.*|int8-zero-points|nvfp4|mxfp4|fp8-blocks)", case):
        for name, tensor in sample(case)[0].items():
            assert_same_bits(load_checkpoint("unpacked")[name], tensor)


def words(shape, word):
    return np.full(shape, word, np.uint32).view(np.int32)


def gptq(zeros, scales=(1,), **settings):
    groups = len(scales)
    parts = {"qweight": words((16 * groups, 8), 0x99999999), "qzeros": words((groups, 1), zeros)}
    parts["scales"] = np.repeat(np.float16(scales), 8).reshape(groups, 8)
    return parts, {"quant_method": "gptq", "bits": 4, "group_size": 128} | settings


def awq(codes, zeros):
    parts = {"qweight": words((128, 1), codes), "qzeros": words((1, 1), zeros), "scales": np.ones((1, 8), np.float16)}
    return parts, {"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": 128}


def mxfp4(scale):
    return {"weight_packed": np.full((8, 16), 0x22, np.uint8), "weight_scale": np.full((8, 1), scale)}, ENTRIES[
        "ct-mxfp4"
    ]


NVFP4 = {"weight": np.full((8, 128), 0x77, np.uint8), "weight_scale": np.full((8, 16), 448, FP8)}
NVFP4["weight_scale_2"] = np.array(1 / 2688, np.float32)
EDGE_BLOCKS = {"weight": np.ones((8, 130), FP8), "weight_scale_inv": np.float32([[1, 4], [2, 8]])}


def as_layer(parts):
    return {f"fc.{part}": one for part, one in parts.items()}


@pytest.mark.parametrize(
    ("parts", "entry", "columns", "y"),
    [
        (*gptq(0x77777777), 128, 128),
        (*gptq(0x88888888, checkpoint_format="gptq_v2"), 128, 128),
        (*gptq(0x88888888, format="gptq_v2", sym=True), 128, 128),
        (*gptq(0x77777777, (1, 2, 4)), 384, 896),
        (*gptq(0x7777776F), 128, [9 * 128, *[128] * 7]),
        (*gptq(0x77777777, bits=8, group_size=32, dynamic={"+:f.$": {"bits": 4, "group_size": -1}}), 128, 128),
        (*awq(0x11111111, 0xFFFF0000), 128, [128, -1792] * 4),
        (*awq(0x75316420, 0), 128, 128 * np.arange(8)),
        (*awq(0x75316420, 0x75316420), 128, 0),
        (NVFP4, {"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"}, 256, 256),
        (*mxfp4(np.uint8(125)), 32, 8),
        (EDGE_BLOCKS, {"quant_method": "fp8", "weight_block_size": [6, 128]}, 130, [136] * 6 + [272] * 2),
    ],
)
def test_small_inputs_whose_answer_is_known(sievemm, device, parts, entry, columns, y):
    save_model(as_layer(parts), entry, dtype="float16")
    np.save("x.npy", np.ones((1, columns), np.float16))
    sievemm(f"matmul model:fc.weight x.npy -o y.npy --device {device}")
    np.testing.assert_array_equal(np.load("y.npy")[0], np.broadcast_to(y, 8))
    sievemm("verify model:fc.weight x.npy y.npy")


def changed(case, part, change):
    tensors = {name.removeprefix("fc."): one for name, one in sample(case)[0].items()}
    return tensors | {part: change(tensors.get(part))}, ENTRIES[case]


@pytest.mark.parametrize(
    ("parts", "entry", "message"),
    [
        (*gptq(0x88888888, sym=True), "'fc.qzeros' gives 9 for row 0"),
        (*gptq(0x77777777, (1, 2), desc_act=True), "'fc.g_idx' is missing"),
        (*changed("refused-autogptq-zero-point-of-0", "bias", lambda _: None), "AutoGPTQ has overwritten"),
        (*mxfp4(np.float32(0.25)), "'fc.weight_scale' is f32"),
        (*changed("awq", "scales", lambda one: one[:2]), "'fc.scales' is f16 2x32"),
        (*changed("awq", "scales", lambda one: one.T), "'fc.scales' is f16 32x3"),
        (*changed("awq", "scales", lambda one: one * np.inf), "must be finite"),
        (*changed("awq", "qweight", lambda _: None), "'fc.qweight' is missing"),
        (*changed("awq", "weight", lambda _: np.ones((32, 96), np.int8)), "both whole"),
        (*changed("gptqmodel-v2", "g_idx", lambda one: one + 1), "in group 3"),
        (*changed("gptqmodel-v2", "g_idx", lambda one: one - 1), "in group -1"),
        (*changed("ct-int4", "weight_shape", lambda one: one + [0, 1]), "'fc.weight_packed' is s32 20x12"),
        (*changed("ct-int4", "weight_zero_point", lambda _: np.ones((20, 3), np.int8)), "symmetric"),
        (*changed("ct-int8-zero-points", "weight_zero_point", lambda _: None), "'fc.weight_zero_point' is missing"),
        (*changed("ct-nvfp4", "weight_global_scale", lambda one: one * 0), "not 0"),
        (*changed("modelopt-nvfp4", "weight_scale_2", lambda _: None), "'fc.weight_scale_2' is missing"),
        (*changed("modelopt-nvfp4", "pre_quant_scale", lambda _: normal(96)), "pre_quant_scale"),
        (*changed("fp8-blocks", "weight_scale_inv", lambda one: one[:1]), "must be f32 2x3"),
        (*changed("marlin-24-int4", "meta", np.zeros_like), "do not rise"),
    ],
)
def test_what_does_not_fit_is_refused_by_its_tensor(sievemm, parts, entry, message):
    save_model(as_layer(parts), entry)
    sievemm.refuses("pack model -o packed", "model: tensor 'fc.weight'", message)


@pytest.mark.parametrize(
    ("case", "file"), [("modelopt-nvfp4", "hf_quant_config.json"), ("gptqmodel-v2", "quantize_config.json")]
)
def test_a_file_may_stand_for_the_config_and_goes_with_the_codes(sievemm, case, file):
    tensors, y = sample(case)
    save_checkpoint("model", tensors, {"dtype": "float32"})
    write_json(f"model/{file}", {key: value for key, value in ENTRIES[case].items() if key != "quant_method"})
    np.testing.assert_allclose(real_values(sievemm, "model") @ probe(96), y, atol=2e-6)
    sievemm("unpack model -o unpacked")
    assert Path("unpacked", file).exists() and not Path("model-real", file).exists()


def test_pruned_fp8_blocks_leave_out_their_zeros(sievemm):
    codes = (normal((64, 256)) * (np.arange(256) % 4 == 0) + 0.0).astype(FP8)
    entry = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    save_model(as_layer({"weight": codes, "weight_scale_inv": np.float32([[1, 2]])}), entry)
    assert sievemm.json("pack model -o packed")["bytes"] < codes.nbytes / 2
    assert read_json("packed/config.json")["quantization_config"]["format_version"] == 1
    assert_same_bits(real_values(sievemm, "packed"), real_values(sievemm, "model"))
    sievemm.refuses(
        "prune model --pattern 2:4 --score magnitude -o pruned", "model: tensor 'fc.weight'", "--dequantize"
    )


@pytest.mark.parametrize("source", ["model", "model:fc.weight", "file.safetensors"])
def test_dequantize_applies_a_scale_that_is_a_tensor_of_its_own(sievemm, source):
    tensors = as_layer({"weight": np.int8([[1, 2], [3, 4]]), "weight_scale": np.float32([[2], [0.5]])})
    tensors |= {"fc.input_scale": np.float32([3])}
    save_model(tensors, {"quant_method": "modelopt", "quant_algo": "W8A16"})
    save("file.safetensors", tensors)
    sievemm(f"unpack {source} --dequantize -o real.safetensors")
    assert {name: one.tolist() for name, one in load("real.safetensors").items()} == {"fc.weight": [[2, 4], [1.5, 2]]}
    sievemm.refuses("unpack model --dequantize --exclude fc.weight -o real", "whole model")
