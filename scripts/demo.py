"""Prunes and quantises a layer of Llama 3 8B's size with the sievemm command, then multiplies, verifies and times."""

import json
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

M, K, TOKENS = 14336, 4096, 16
SPARSITY = "70%"
PIECE = 1 << 18


def random_f16(count: int, deviation: float, seed: int) -> Iterator[bytearray]:
    """Nearly normal values in pieces, made without NumPy: each high byte is that of a random quantile."""
    normal = statistics.NormalDist(sigma=deviation)
    high_bytes = bytes(struct.pack("<e", normal.inv_cdf((i + 0.5) / 256))[1] for i in range(256))
    source = random.Random(seed)
    for first in range(0, count, PIECE):
        values = bytearray(source.randbytes(2 * min(PIECE, count - first)))
        values[1::2] = values[1::2].translate(high_bytes)
        yield values


def write_random_f16(path: Path, rows: int, columns: int, deviation: float) -> None:
    header = repr({"descr": "<f2", "fortran_order": False, "shape": (rows, columns)}).ljust(117).encode() + b"\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header)
        file.writelines(random_f16(rows * columns, deviation, seed=rows))


class Demo:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder

    def run(self, command: str) -> str:
        done = subprocess.run([self.binary, *command.split()], cwd=self.folder, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"\n`sievemm {command}` ended with status {done.returncode}.\n{done.stdout}{done.stderr}")
        return done.stdout

    def step(self, command: str) -> Any:  # noqa: ANN401 (JSON)
        """Starts a row of the table, which the caller finishes from the command's report."""
        print(f"sievemm {command:<57}", end="", flush=True)
        start = time.monotonic()
        report = json.loads(self.run(f"{command} --json"))
        print(f"{time.monotonic() - start:5.1f} s   ", end="")
        return report

    def megabytes(self, name: str) -> float:
        return (self.folder / name).stat().st_size / 1e6

    def try_weights(self, packed: str, source: str) -> None:
        """`source` is what the product is verified against."""
        before, after = self.megabytes("w.npy"), self.megabytes(packed)
        print(f"{before:.0f} MB to {after:.0f} MB, {after / before:.2f} of the size")

        product = self.step(f"matmul {packed} x.npy -o y.npy")
        print(f"on {product['device']}: {product['kernel']}")

        verdict = self.step(f"verify {source} x.npy y.npy --strict")
        print(f"{verdict['verdict']}: the largest error against f64 is {verdict['max_error']:.2g}")

        bench = f"bench --weights {packed} --n 1,{TOKENS}"
        print(f"\nsievemm {bench}\n", flush=True)
        print(self.run(bench), end="")

    def show(self) -> None:
        print(f"\nA random {M}x{K} f16 layer, pruned to {SPARSITY}, and {TOKENS} tokens.\n")
        write_random_f16(self.folder / "w.npy", M, K, deviation=0.02)
        write_random_f16(self.folder / "x.npy", TOKENS, K, deviation=1)

        pruned = self.step(f"prune w.npy --sparsity {SPARSITY} -o pruned.npy")["tensors"][0]
        print(f"{pruned['nonzeros']:,} of {M * K:,} weights kept")
        self.step("pack pruned.npy -o packed.safetensors")
        self.try_weights("packed.safetensors", source="pruned.npy")

        print("\nThe same layer, quantised to 4 bits instead.\n")
        self.step("quantize w.npy --weight-format int4 -o int4.safetensors")
        self.try_weights("int4.safetensors", source="int4.safetensors")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sievemm-demo-") as scratch:
        Demo(Path(sys.argv[1]).resolve(), Path(scratch)).show()
