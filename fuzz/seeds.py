"""Writes a few valid inputs for each target, and the words that its format knows: seeds.py FOLDER."""

import io
import json
import struct
import sys
import zipfile
from gzip import compress
from pathlib import Path
from typing import Any

SAFETENSORS_TYPES = "F16 BF16 F32 F64 F8_E4M3 F8_E5M2FNUZ F4 F6_E2M3 I8 I64 U8 U32 BOOL F8_E8M0 C64"
EDGES = "0 16777216 2147483648 4294967295 4294967296 72057594037927936 9223372036854775807 18446744073709551615"
PARTS = ".weight .shape .row_offsets .bitmask .columns .compressed _orig _mask .weight_scale .input_scale"

WORDS = {
    "safetensors": f"__metadata__ dtype shape data_offsets null [] sievemm.format_version {SAFETENSORS_TYPES} {PARTS}",
    "npy": "'descr' 'fortran_order' 'shape' True False <f2 >f4 >c8 |b1 |u1 =i8 >u2 L ,",
    "mtx": "coordinate array real double integer unsigned-integer pattern complex general symmetric skew-symmetric "
    "hermitian -9223372036854775808 1e308 1d-3 inf nan %",
    "smtx": ",",
    "gzip": "\x1f\x08 \0\0\0\0",
    "npz": "PK\1\2 PK\3\4 PK\5\6 PK\6\6 PK\6\7 .npy format data |S3 <U3",
    "scipy_sparse": "csr csc coo bsr dia shape data indices indptr row col offsets s32 s64 u64 f16 f64 bool c64",
    "packed": f"sievemm.form. sievemm.checksum. =csr =bitmask .weight_zero_point .weight_packed {PARTS} "
    "mxfp4 int8 true _g_idx _global_scale f16 bf16 f64 e4m3 e4m3fnuz e2m1 e2m3 e8m0 c64 s8 s64 u8 u32 bool",
    "quantized": "dynamic sym desc_act gptq_v2 actorder symmetric block block_structure channel tensor float false -1 "
    "w.weight w.weight_g_idx w.weight_zero_point w.weight_scale_inv f16 bf16 f32 e4m3 e8m0 s8 s16 s32 s64 u8",
    "checkpoint": r"weight_map metadata ../out ./ .safetensors NaN -Infinity null [] {} \u0000 \u0000sievemm: "
    "quantization_config compression_config quant_method sparsity_config format_version quantization sievemm sparseml "
    "compressed-tensors config_groups kv_cache_scheme transform_config text_config vocab_size num_experts group "
    "targets input_activations output_activations symmetric num_bits modelopt quant_algo FP8 hidden_size re:",
    "tuning": "\1 \2 \3 \4 stages stream-K split-K",
}


def longs(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def safetensors() -> list[bytes]:
    def line(**tensors: tuple[str, list[int], int]) -> bytes:
        header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
        end = 0
        for name, (dtype, shape, size) in tensors.items():
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + size]}
        return json.dumps(header).encode() + b"\n" + bytes(range(end))

    seeds = [line(w=("F16", [2, 3], 12)), line(a=("U8", [], 1), b=("F64", [1, 1, 2], 16), c=("F4", [0, 7], 0))]
    seeds.append(line(w_orig=("F6_E2M3", [2, 4], 6), w_mask=("BOOL", [2, 4], 8)))
    return seeds + [longs(seed.index(b"\n") + 1) + seed for seed in seeds]


def npy() -> list[bytes]:
    arrays = [("<f2", False, (2, 3), 12), (">f4", True, (2, 1, 2), 16), ("|u1", True, (0, 5), 0), (">c8", False, (), 8)]
    seeds = [
        repr({"descr": descr, "fortran_order": order, "shape": shape}).encode() + b"\n" + bytes(range(size))
        for descr, order, shape, size in arrays
    ]
    return seeds + [b"\x93NUMPY\2\0" + struct.pack("<I", seed.index(b"\n") + 1) + seed for seed in seeds]


def mtx() -> list[bytes]:
    bodies = [
        "coordinate real general\n% note\n3 4 3\n1 1 1.5\n3 4 -2D-3\n1 1 inf",
        "coordinate integer skew-symmetric\r\n3 3 2\r\n2 1 5\r\n2 1 -7",
        "coordinate pattern symmetric\n2 2 2\n1 1\n2 1",
        "array unsigned-integer symmetric\n2 2\n1\n2\n3",
        "array real general\n1 2\n1\n+2",
    ]
    return [f"%%MatrixMarket matrix {body}\n".encode() for body in bodies]


def smtx() -> list[bytes]:
    return [b"3, 5, 4\n0 2 2 4\n0 3 1 4\n", b"\xef\xbb\xbf1,9,2\r\n\r\n0\t2\r\n8 1\r\n", b"1, 1, 0\n0 0\n"]


def whole_npy_files() -> list[bytes]:
    return [seed for seed in npy() if not seed.startswith(b"{")]


def gzip() -> list[bytes]:
    files = [(b"n", seed) for seed in whole_npy_files()] + [(b"m", seed) for seed in mtx()]
    return [kind + stored for kind, seed in files for stored in (seed, compress(seed, mtime=0))]


def npz() -> list[bytes]:
    def archive(members: dict[str, bytes], method: int) -> bytes:
        stored = io.BytesIO()
        with zipfile.ZipFile(stored, "w", method) as writer:
            for name, content in members.items():
                with writer.open(f"{name}.npy", "w", force_zip64=True) as member:
                    member.write(content)
        return stored.getvalue()

    def array(descr: str, shape: tuple[int, ...], data: bytes) -> bytes:
        header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
        return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data

    plain = dict(zip("abcd", whole_npy_files(), strict=True))
    coo = {name: array("<i8", (2,), longs(2, 1)) for name in ("data", "row", "col")}
    coo |= {"format": array("|S3", (), b"coo"), "shape": array("<i8", (2,), longs(3, 4))}
    return [
        archive(members, method) for members in (plain, coo) for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    ]


def scipy_sparse() -> list[bytes]:
    seeds = [
        ("csr\nindptr s64 3\nindices s64 3\ndata f16 3", longs(0, 2, 3, 3, 0, 1)),
        ("csc\nindptr s64 5\nindices s64 2\ndata s64 2", longs(0, 2, 2, 2, 2, 1, 1)),
        ("coo\nrow s64 2\ncol s64 2\ndata bool 2", longs(1, 1, 3, 3)),
        ("bsr\nindptr s64 2\nindices s64 1\ndata u8 1 2 2", longs(0, 1, 1)),
        ("dia\noffsets s64 2\ndata f64 2 3", longs(-1, 2)),
    ]
    return [
        lines.replace("\n", "\nshape s64 2\n", 1).encode() + b"\0" + longs(2, 4) + data + b"\1" * 16
        for lines, data in seeds
    ]


def packed() -> list[bytes]:
    def csr(name: str, dtype: str) -> str:
        parts = f"{name}.shape s64 2\n{name}.row_offsets s64 2\n{name}.columns u32 2\n{name}.compressed {dtype} 2\n"
        return f"sievemm.form.{name}=csr\n{parts}"

    csr_data = longs(2, 9, 0, 1) + struct.pack("<2I", 8, 3)
    bitmask = "w.shape s64 2\nw.row_offsets s64 2\nw.bitmask u8 2 1\nw.compressed s8 3\n"
    bitmask_data = longs(2, 5, 0, 2) + b"\x11\x04abc"

    def quantized(weight_format: str, group: int, parts: dict[str, str]) -> str:
        description = {"format": weight_format, "group": [1, group], "dtype": "f16", "shape": [2, 18], "batch": None}
        entry = json.dumps(description | {"divides": False, "parts": list(parts)})
        tensors = "".join(f"w{suffix} {kind}\n" for suffix, kind in parts.items())
        return f"sievemm.format_version=2\nsievemm_quantized.w={entry}\n{tensors}"

    seeds = [
        (
            quantized("int4", 16, {"": "u8 2 9", "_scale": "f16 2 2", "_zero_point": "s8 2 2", "_g_idx": "s32 1 18"}),
            b"a" * 30,
        ),
        (quantized("nvfp4", 16, {"": "u8 2 9", "_scale": "e4m3 2 2", "_global_scale": "f32 1"}), b"a" * 26),
        (quantized("int8", 0, {"": "s8 2 18", "_scale": "f32 2 1"}), b"a" * 44),
        (csr("w", "f16"), csr_data + b"abcd"),
        (csr("w", "e2m1"), csr_data + b"a"),
        (csr("w_orig", "u8") + csr("w_mask", "u8"), (csr_data + b"\1\1") * 2),
        (csr("w.weight_zero_point", "s8"), csr_data),
        (f"sievemm.form.w.weight=bitmask\n{bitmask}w.weight s8 0\nb f32 1\n", bitmask_data),
        (f"{bitmask}w.weight_scale f16 2 1\nw.input_scale f32\nw.weight_zero_point s8 2\n", bitmask_data),
        ("w.shape s64 3\nw.bitmask u8 1 2 1\nw.compressed bf16 2 2\n", longs(1, 2, 4) + b"\x03\x0aabcdefgh"),
        ("w_orig f16 2 2\nw_mask bool 2 2\n", b"abcdefgh\1\0\0\1"),
    ]
    return [lines.encode() + b"\0" + data for lines, data in seeds]


def quantized() -> list[bytes]:
    def compressed(name: str, **weights: object) -> dict[str, Any]:
        group = {"weights": {"num_bits": 4, "strategy": "group", "group_size": 16} | weights}
        return {"quant_method": "compressed-tensors", "format": name, "config_groups": {"g": group}}

    def method(name: str, **settings: object) -> dict[str, Any]:
        return {"quant_method": name, "bits": 4, "group_size": 16} | settings

    packed_parts = "weight_shape s64 2,weight_packed s32 3 3,weight_scale f16 3 2,weight_zero_point s32 1 2"
    fp4_parts = "weight_packed u8 2 16,weight_scale e4m3 2 2,weight_global_scale f32 1"
    seeds = [
        (compressed("pack-quantized", symmetric=False), packed_parts),
        (compressed("int-quantized", num_bits=8), "weight s8 2 20,weight_scale f32 2 2"),
        (compressed("marlin-24"), "meta s16 1 128,weight_packed s32 1 128,scale_packed f16 2 64"),
        (compressed("nvfp4-pack-quantized", type="float"), fp4_parts),
        (compressed("mxfp4-pack-quantized", type="float", group_size=32), "weight_packed u8 2 16,weight_scale u8 2 1"),
        (method("gptq"), "qweight s32 3 8,qzeros s32 2 1,scales f16 2 8,g_idx s32 24"),
        (method("awq"), "qweight s32 17 1,qzeros s32 2 1,scales f16 2 8"),
        (method("fp8", weight_block_size=[2, 4]), "weight e4m3 3 5,weight_scale_inv f32 2 2"),
        (method("modelopt", quant_algo="NVFP4"), "weight u8 2 8,weight_scale e4m3 2 1,weight_scale_2 f32"),
        (method("mxfp4"), "up_proj_blocks u8 2 2 1 16,up_proj_scales u8 2 2 1"),
    ]
    data = {"weight_shape": longs(3, 20), "meta": b"D" * 256}
    return [
        "{}\0w.{}\0".format(json.dumps(entry), parts.replace(",", "\nw.")).encode()
        + data.get(parts.split()[0], b"D" * 99)
        for entry, parts in seeds
    ]


def checkpoint() -> list[bytes]:
    shards = {"a": "a.safetensors", "b_orig": "./b.safetensors", "b_mask": "c.safetensors"}
    quantised = {
        "quant_method": "compressed-tensors",
        "config_groups": {
            "g": {"weights": {"strategy": "channel"}, "targets": ["Linear"]},
            "h": {"weights": {}, "input_activations": {"dynamic": True}, "targets": ["re:.*(up|gate)_proj$"]},
        },
        "sparsity_config": {"format": "sparse-bitmask"},
    }
    own = {"quant_method": "sievemm", "format_version": 1, "quantization": quantised}
    seeds = [
        ({"metadata": {"total_size": 12, "loss": float("nan")}, "weight_map": shards}, {"model_type": "gpt2"}),
        ({"weight_map": {"out": "../out.safetensors"}}, {}),
        ({"weight_map": {"a": "d.safetensors"}}, {"quantization_config": quantised, "limit": float("inf")}),
        ({"weight_map": {"a": "d.safetensors"}}, {"quantization_config": own, "text_config": {"vocab_size": 2}}),
        ({"weight_map": {"a": "d.safetensors"}}, {"compression_config": {"quantization_config": quantised}}),
    ]
    return [f"{json.dumps(index)}\0{json.dumps(config)}".encode() for index, config in seeds]


def tuning() -> list[bytes]:
    return [bytes([problem, 7 * problem]) + b"?\n\1\n\2\n\3\n\4\n" for problem in range(0, 32, 3)]


def main(folder: Path) -> None:
    for target in (safetensors, npy, mtx, smtx, gzip, npz, scipy_sparse, packed, quantized, checkpoint, tuning):
        corpus = folder / target.__name__
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(target()):
            (corpus / f"seed-{number}").write_bytes(seed)
        words = f"{WORDS[target.__name__]} {EDGES}".encode().split()
        corpus.with_suffix(".dict").write_text(
            "".join('"\\x' + word.hex(":").replace(":", "\\x") + '"\n' for word in words)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
