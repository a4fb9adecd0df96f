"""Runs each command on the CPU for a job and for ten times that job, and prints how time and memory grew.

    python3 scripts/scale.py build/bin/sievemm [JOB ...]

Time is processor time, with the system's share. Memory is the peak resident size, which counts mapped files too.
"""

import argparse
import json
import os
import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from demo import random_f16, write_random_f16

TIMES = 10
# Caches and page faults make a larger job a little dearer for its size. A quadratic step would give 100.
TOO_STEEP = 20
PRODUCTS = ("matmul", "verify", "bench")


def rewrites(source: str, extension: str) -> dict[str, str]:
    """Later commands read what earlier ones wrote. All that is called out* is removed at once."""
    return {
        "inspect": f"inspect {source}",
        "prune": f"prune {source} --score magnitude --sparsity 70% -o pruned{extension}",
        "prune --per row": f"prune {source} --score magnitude --sparsity 70% --per row -o out{extension}",
        "prune --method tile": f"prune {source} --score magnitude --pattern 2:4 --method tile -o out{extension}",
        "prune --pattern": f"prune {source} --score magnitude --pattern 2:4 -o strips{extension}",
        "check": f"check strips{extension}",
        "pack": f"pack pruned{extension} -o packed{extension}",
        "inspect, packed": f"inspect packed{extension}",
        "unpack": f"unpack packed{extension} -o out{extension}",
    }


ROUNDINGS = {
    "quantize": "quantize strips.safetensors --weight-format int4 -o codes.safetensors",
    "inspect, int4": "inspect codes.safetensors",
    "unpack, int4": "unpack codes.safetensors --dequantize -o out.safetensors",
}


def products(weights: str, tokens: int) -> dict[str, str]:
    return {
        "matmul": f"matmul {weights} x.npy -o y.npy --device cpu",
        "verify": f"verify {weights} x.npy y.npy --device cpu",
        "bench": f"bench --weights {weights} --n {tokens} --device cpu --peers none --turns 1",
    }


def layer(folder: Path, m: int, k: int, tokens: int = 16) -> dict[str, str]:
    write_random_f16(folder / "w.npy", m, k, 0.02)
    write_random_f16(folder / "x.npy", tokens, k, 1)
    in_int4 = {f"{name}, int4": command for name, command in products("codes.safetensors", tokens).items()}
    return rewrites("w.npy", ".safetensors") | products("packed.safetensors", tokens) | ROUNDINGS | in_int4


def many_tokens(folder: Path, tokens: int) -> dict[str, str]:
    commands = layer(folder, 4096, 4096, tokens)
    preparing = ("prune", "pack", "prune --pattern", "quantize")
    return {name: line for name, line in commands.items() if name in preparing or line.split()[0] in PRODUCTS}


def write_layers(path: Path, numbers: range) -> list[str]:
    shape, size = [16, 64], 2 * 16 * 64
    names = [f"model.layers.{number}.mlp.up_proj.weight" for number in numbers]
    places = {name: [i * size, (i + 1) * size] for i, name in enumerate(names)}
    header = json.dumps({name: {"dtype": "F16", "shape": shape, "data_offsets": at} for name, at in places.items()})
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header.encode())
        file.writelines(random_f16(len(names) * size // 2, 0.02, seed=numbers.start))
    return names


def many_tensors(folder: Path, count: int) -> dict[str, str]:
    write_layers(folder / "w.safetensors", range(count))
    return rewrites("w.safetensors", ".safetensors") | ROUNDINGS


def many_shards(folder: Path, count: int) -> dict[str, str]:
    model = folder / "model"
    model.mkdir()
    homes: dict[str, str] = {}
    for shard in range(count):
        file = f"model-{shard + 1:05}-of-{count:05}.safetensors"
        homes |= dict.fromkeys(write_layers(model / file, range(100 * shard, 100 * (shard + 1))), file)
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    (model / "config.json").write_text(json.dumps({"model_type": "llama"}))
    return rewrites("model", "")


def very_sparse(folder: Path, side: int) -> dict[str, str]:
    """Four entries a row. Its dense form would not fit, so prune and unpack don't apply."""
    source = random.Random(side)
    with (folder / "w.mtx").open("w") as file:
        file.write(f"%%MatrixMarket matrix coordinate real general\n{side} {side} {4 * side}\n")
        for row in range(side):
            groups = source.sample(range(side // 4), 4)
            file.writelines(f"{row + 1} {4 * group + 1 + row % 4} {source.gauss():.4f}\n" for group in groups)
    write_random_f16(folder / "x.npy", 4, side, 1)
    return {
        "inspect": "inspect w.mtx",
        "check": "check w.mtx",
        "pack": "pack w.mtx -o packed.safetensors",
        "pack to .mtx": "pack packed.safetensors -o out.mtx",
    } | products("packed.safetensors", 4)


def many_experts(_folder: Path, count: int) -> dict[str, str]:
    bench = f"bench --experts {count} --top 2 --m 256 --k 256 --n 256 --device cpu --peers none --turns 1"
    return {"bench": f"{bench} --pattern 2:4", "bench, int4": f"{bench} --weight-format int4"}


@dataclass(frozen=True)
class Job:
    title: str
    size: int
    prepare: Callable[[Path, int], dict[str, str]]  # writes the inputs for a size, and returns the commands


def wide_layer(folder: Path, k: int) -> dict[str, str]:
    return layer(folder, 4, k, tokens=4)


JOBS = {
    "layer": Job("A layer of {}x4096", 14336, partial(layer, k=4096)),
    "tokens": Job("{} tokens by 4096x4096", 128, many_tokens),
    "tensors": Job("A file of {} tensors", 2000, many_tensors),
    "shards": Job("A checkpoint of {} shards", 20, many_shards),
    "experts": Job("A mixture of {} experts", 400, many_experts),
    "tall": Job("A matrix of {}x4", 1_000_000, partial(layer, k=4, tokens=4)),
    "wide": Job("A matrix of 4x{}", 1_000_000, wide_layer),
    "sparse": Job("A matrix of {0}x{0} with four entries a row", 100_000, very_sparse),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of(binary: Path, command: str, folder: Path) -> Cost:
    # A thread that spins while it waits would count as work.
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    with (folder / "log").open("w") as log:
        child = subprocess.Popen([binary, *command.split()], cwd=folder, env=environment, stdout=log, stderr=log)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"`sievemm {command}` ended with status {child.returncode}.\n{(folder / 'log').read_text()[-2000:]}")
    subprocess.run(["rm", "-rf", *folder.glob("out*")], check=True)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def costs_of(binary: Path, job: Job, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory starts from this process's, so another one makes the inputs.
        with ProcessPoolExecutor(1) as other:
            commands = other.submit(job.prepare, Path(name), size).result()
        return {label: cost_of(binary, command, Path(name)) for label, command in commands.items()}


def report(binary: Path, job: Job) -> bool:
    """Returns whether all grew in proportion."""
    small, large = (costs_of(binary, job, size) for size in [job.size, TIMES * job.size])
    print(f"\n{job.title.format(job.size)}, then {TIMES * job.size}")
    print(f"{'':20}{'seconds':>9}{'then':>9}{'ratio':>7}{'MiB':>9}{'then':>9}{'ratio':>7}")
    steepest = 0.0
    for label, before in small.items():
        after = large[label]
        time, memory = after.seconds / before.seconds, after.megabytes / before.megabytes
        print(
            f"{label:20}{before.seconds:9.2f}{after.seconds:9.2f}{time:7.1f}"
            f"{before.megabytes:9.0f}{after.megabytes:9.0f}{memory:7.1f}"
            f"{'  too steep' if max(time, memory) > TOO_STEEP else ''}",
            flush=True,
        )
        steepest = max(steepest, time, memory)
    return steepest <= TOO_STEEP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)}; all unless given")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"{', '.join(unknown)} is not among {', '.join(JOBS)}")
    in_proportion = [report(arguments.binary.resolve(), JOBS[name]) for name in arguments.jobs or JOBS]
    sys.exit(not all(in_proportion))


if __name__ == "__main__":
    main()
