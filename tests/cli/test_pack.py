from pathlib import Path

import numpy as np
import pytest
import safetensors
from support import (
    TYPES,
    assert_same_bits,
    load,
    metadata_of,
    normal,
    read_container,
    save,
    sparse_integers,
    write_container,
)

VERSION_1 = Path(__file__).with_name("version_1.safetensors")


def version_1_tensors():
    """What version_1.safetensors was packed from. That file stays as it is, whatever later versions write."""
    numbers = np.arange(1, 601).reshape(6, 100)
    return {
        "full.weight": numbers[:2, :4].astype(np.float32),
        "half.weight": np.where(numbers % 2 == 0, numbers, 0)[:, :37].astype(np.float16),
        "half.bias": np.arange(6).astype(np.float16),
        "rare": np.where(numbers % 97 == 0, -numbers, 0).astype(TYPES["bf16"][1]),
    }


@pytest.mark.parametrize("name", TYPES)
def test_round_trip_in_each_form(sievemm, name):
    densities = {"bitmask": 0.4, "csr": 0.01, "dense": 1}
    tensors = {form: sparse_integers((37, 203), density, TYPES[name][1]) for form, density in densities.items()}
    save("a.safetensors", tensors)
    sievemm("pack a.safetensors -o p.safetensors")
    for tensor in sievemm.json("inspect p.safetensors")["tensors"]:
        assert (tensor["form"], tensor["dtype"], tensor["shape"]) == (tensor["name"], name, [37, 203])
        assert tensor["nonzeros"] == np.count_nonzero(tensors[tensor["name"]])
    sievemm("unpack p.safetensors -o b.safetensors")
    for form, tensor in load("b.safetensors").items():
        assert_same_bits(tensor, tensors[form])


@pytest.mark.parametrize(("code", "bits"), [("F4", 4), ("F6_E2M3", 6)])
@pytest.mark.parametrize("step", [3, 600])
def test_narrow_values_are_padded_to_whole_bytes(sievemm, code, bits, step):
    places = range(0, 4 * 1001, step)
    data = sum((place % 7 + 1) << bits * place for place in places).to_bytes(4 * 1001 * bits // 8, "little")
    write_container("a.safetensors", {"w": {"dtype": code, "shape": [4, 1001], "data_offsets": [0, len(data)]}}, data)
    sievemm("pack a.safetensors -o p.safetensors")
    assert dict(safetensors.deserialize(Path("p.safetensors").read_bytes()))["w.compressed"]["shape"] == [
        len(places) + 1
    ]
    sievemm("unpack p.safetensors -o b.raw")
    assert Path("b.raw").read_bytes() == data


def test_the_parts_are_as_documented(sievemm):
    often, rarely = sparse_integers((20, 75), 0.3), sparse_integers((20, 75), 0.01)
    save("a.safetensors", {"often.weight": often, "rarely": rarely})
    sievemm("pack a.safetensors -o p.safetensors")
    parts = load("p.safetensors")
    assert_same_bits(parts["often.bitmask"], np.packbits(often != 0, axis=1, bitorder="little"))
    assert_same_bits(parts["rarely.columns"], np.nonzero(rarely)[1].astype(np.uint32))
    for prefix, matrix in (("often", often), ("rarely", rarely)):
        counts = np.count_nonzero(matrix, axis=1)
        assert_same_bits(parts[f"{prefix}.shape"], np.array([20, 75]))
        assert_same_bits(parts[f"{prefix}.row_offsets"], np.cumsum(counts) - counts)
        assert_same_bits(parts[f"{prefix}.compressed"], matrix[matrix != 0])


def test_only_negative_zero_changes(sievemm):
    bits = np.zeros((2, 64), np.uint16)
    bits[0, :4] = [0x8000, 0x7E01, 0xFC00, 0x0001]
    np.save("w.npy", bits.view(np.float16))
    sievemm("pack w.npy -o p.safetensors")
    sievemm("unpack p.safetensors -o u.npy")
    bits[0, 0] = 0
    assert_same_bits(np.load("u.npy").view(np.uint16), bits)


def test_70_percent_f16_packs_to_under_038_of_dense(sievemm):
    weights = normal((1024, 1024))
    np.save("w.npy", weights)
    sievemm("prune w.npy -o pruned.npy --sparsity 0.7")
    assert sievemm.json("pack pruned.npy -o p.safetensors")["bytes"] == Path("p.safetensors").stat().st_size
    assert Path("p.safetensors").stat().st_size < 0.38 * weights.nbytes


def test_other_tensors_and_metadata_pass_through(sievemm):
    model = {name: sparse_integers((16, 64), 0.3) for name in ("a.weight", "b.weight", "embed.weight")}
    model |= {"a.bias": normal(16), "conv": normal((2, 3, 4)), "step": np.array(7)}
    save("model.safetensors", model, {"format": "pt"})
    sievemm("pack model.safetensors -o packed.safetensors --exclude 'embed.*'")
    sievemm("unpack packed.safetensors -o half.safetensors --include a.weight")
    assert {"a.weight", "b.bitmask", "embed.weight"} <= set(load("half.safetensors"))
    sievemm("unpack half.safetensors -o plain.safetensors")
    assert metadata_of("plain.safetensors") == {"format": "pt"}
    result = load("plain.safetensors")
    assert set(result) == set(model)
    for name, tensor in model.items():
        assert_same_bits(result[name], tensor)


def test_a_part_never_replaces_another_tensor(sievemm):
    save("a.safetensors", {"fc.weight": sparse_integers((16, 64), 0.3), "fc.shape": normal(2)})
    sievemm.refuses("pack a.safetensors -o p.safetensors", "'fc.shape'", "twice")


def test_version_1_stays_readable(sievemm):
    forms = {tensor["name"]: tensor["form"] for tensor in sievemm.json(f"inspect '{VERSION_1}'")["tensors"]}
    assert forms == {"full.weight": "dense", "half.bias": "dense", "half.weight": "bitmask", "rare": "csr"}
    sievemm(f"unpack '{VERSION_1}' -o u.safetensors")
    for name, tensor in version_1_tensors().items():
        assert_same_bits(load("u.safetensors")[name], tensor)


@pytest.mark.parametrize("part", sorted(load(VERSION_1)))
def test_a_flipped_bit_in_any_tensor(sievemm, part):
    header, data = read_container(VERSION_1)
    damaged = bytearray(data)
    damaged[header[part]["data_offsets"][1] - 1] ^= 1
    write_container("p.safetensors", header, damaged)
    sievemm.refuses("unpack p.safetensors -o u.safetensors", "p.safetensors", f"'{part}'", "checksum")


@pytest.mark.parametrize(
    ("tensors", "entries", "parts"),
    [
        ({}, {"sievemm.format_version": "3", "sievemm.form.rare": "tiles"}, ["version 3", "Upgrade"]),
        ({}, {"sievemm.format_version": None}, ["sievemm.format_version"]),
        ({}, {"sievemm.form.rare": "tiles"}, ["'tiles'"]),
        ({}, {"sievemm.form.rare": None}, ["'rare'", "metadata"]),
        ({}, {"sievemm.checksum.half.bias": None}, ["'half.bias'", "no checksum"]),
        ({"half.bias": None}, {}, ["'half.bias'", "missing"]),
        ({"half.bitmask": None}, {}, ["'half.bitmask'", "missing"]),
        ({"half.bitmask": lambda mask: mask[:0]}, {}, ["'half.bitmask'"]),
        ({"half.bitmask": lambda mask: mask.ravel()[:-1]}, {}, ["'half.bitmask'"]),
        ({"half.compressed": lambda values: values.view(np.int16)}, {}, ["'half.compressed'"]),
        ({"full.weight": lambda values: values.reshape(4, 2)}, {}, ["'full.weight'"]),
    ],
)
def test_an_edited_packed_file(sievemm, tensors, entries, parts):
    original = load(VERSION_1)
    edited = original | {name: change and change(original[name]) for name, change in tensors.items()}
    save(
        "p.safetensors",
        {name: tensor for name, tensor in edited.items() if tensor is not None},
        {key: value for key, value in (metadata_of(VERSION_1) | entries).items() if value is not None},
    )
    sievemm.refuses("unpack p.safetensors -o u.safetensors", "p.safetensors", *parts)


def test_a_packed_file_survives_being_saved_in_another_order(sievemm):
    save("p.safetensors", dict(sorted(load(VERSION_1).items(), reverse=True)), metadata_of(VERSION_1))
    assert sievemm.json("inspect p.safetensors") == sievemm.json(f"inspect '{VERSION_1}'")
