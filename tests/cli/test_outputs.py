"""An output replaces no input and no one else's file, and is no more open than what it was made from."""

import os
import shlex
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import INDEX, LINEAR, llama_tensors, save_checkpoint
from mocking import with_fault
from support import BINARY, folder_contents, normal, save

BENCH = "bench --device cpu --threads 1 --turns 1 --peers none --n 1"
SHARD = "model/model-00001-of-00002.safetensors"
LAYER = f"model:{LINEAR[0]}"
FILE_WRITERS = [
    "prune {w} --sparsity 0.5 -o out.npy",
    "pack {w} -o out.safetensors",
    "unpack {w} -o out.mtx",
    "matmul {w} x.npy --device cpu -o out.npy",
    "verify {w} x.npy y.npy --device cpu --html out.html",
    BENCH + " --weights {w} --csv out.csv",
]


@pytest.fixture(autouse=True)
def inputs(sievemm):
    umask = os.umask(0o022)
    tensors, x = llama_tensors(), normal((2, 64))
    w = tensors[LINEAR[0]]
    for name, array in {"w": w, "x": x, "y": (x.astype(float) @ w.T).astype(np.float16)}.items():
        np.save(f"{name}.npy", array)
    save_checkpoint("model", tensors, shards=2)
    Path("model/notes/old").mkdir(parents=True)
    for name in ["tokenizer.json", ".gitattributes", "notes/old/todo.txt"]:
        Path("model", name).write_text("{}")
    yield
    os.umask(umask)


def mode_of(path):
    return os.stat(path).st_mode & 0o777


def modes_in(folder):
    return {str(path.relative_to(folder)): mode_of(path) for path in [Path(folder), *Path(folder).rglob("*")]}


@pytest.mark.parametrize(
    "line",
    [
        f"verify {LAYER} x.npy y.npy --html",
        f"verify w.npy x.npy y.npy --bias {LAYER} --html",
        f"{BENCH} --weights model --csv",
        f"{BENCH} --weights {LAYER} --html",
        "tune --weights model --csv",
    ],
)
def test_a_report_replaces_no_file_of_a_checkpoint(sievemm, line):
    Path("alias").symlink_to("model")
    Path("elsewhere").mkdir()
    Path("elsewhere/vocab.txt").write_text("a")
    Path("model/more").symlink_to("../elsewhere")
    Path("model/tokenizer.json").rename("blob")
    Path("model/tokenizer.json").symlink_to("../blob")
    os.link("model/config.json", "twin")
    inside = ["config.json", INDEX, "tokenizer.json", ".gitattributes", "notes/old/todo.txt", "more/vocab.txt"]
    spellings = [SHARD, "alias/config.json", "elsewhere/../model/./config.json", Path(SHARD).absolute(), "blob", "twin"]
    for output in [*(f"model/{name}" for name in inside), *spellings, "model/model.safetensors"]:
        sievemm.refuses(f"{line} {output}", "would replace the input")


def test_a_tensor_replaces_no_file_of_a_checkpoint(sievemm):
    np.save("model/calibration.npy", normal((2, 48)))
    for line in [f"matmul {LAYER} x.npy", f"matmul w.npy x.npy --c {LAYER} --beta 1", f"unpack {LAYER}"]:
        for output in [SHARD, "model/calibration.npy"]:
            sievemm.refuses(f"{line} -o {output}", "would replace the input")
    sievemm(f"matmul {LAYER} x.npy -o model/new.npy")


def test_c_is_updated_in_place_even_beside_the_weights(sievemm):
    np.save("model/c.npy", np.ones((2, 48), np.float16))
    sievemm(f"matmul {LAYER} x.npy --alpha 0 --beta 3 --c model/c.npy -o model/c.npy")
    assert (np.load("model/c.npy") == 3).all()
    sievemm.refuses("matmul w.npy x.npy --beta 1 --c x.npy -o x.npy", "would replace the input")


def test_a_shard_that_is_named_alone_brings_its_config(sievemm):
    sievemm.refuses(f"verify {SHARD}:{LINEAR[0]} x.npy y.npy --html model/config.json", "would replace the input")
    sievemm.refuses(f"{BENCH} --weights {SHARD} --csv model/{INDEX}", "would replace the input")


def test_a_report_may_lie_among_masks_but_replaces_none(sievemm):
    Path("masks/deep").mkdir(parents=True)
    Path("masks/deep/a.smtx").write_text("1, 2, 1\n0 1\n1\n")
    line = f"{BENCH} --suite dlmc --weights masks --csv"
    sievemm.refuses(f"{line} masks/deep/a.smtx", "would replace the input")
    for _ in range(2):
        sievemm(f"{line} masks/rows.csv")


def test_two_reports_do_not_share_a_file_through_a_link(sievemm):
    Path("here").symlink_to(".")
    sievemm.refuses(f"{BENCH} --csv out --html here/out", "Two reports")


@pytest.mark.parametrize("line", FILE_WRITERS)
@pytest.mark.parametrize(
    ("folder", "file", "output"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o400, 0o600), (0o700, 0o644, 0o600)],
)
def test_a_file_is_no_more_open_than_its_input(sievemm, line, folder, file, output):
    Path("w.npy").rename("model/notes/w.npy")
    Path("link.npy").symlink_to("model/notes/w.npy")
    for path in ["model/notes/w.npy", SHARD]:
        os.chmod(path, file)
    os.chmod("model", folder)
    for w in ["link.npy", LAYER]:
        sievemm(line.format(w=w))
        assert mode_of(line.split()[-1]) == output
        os.remove(line.split()[-1])


@pytest.mark.parametrize("private", ["x.npy", "y.npy", "bias.npy"])
def test_y_is_no_more_open_than_any_operand(sievemm, private):
    np.save("bias.npy", normal(48))
    Path("out.npy").write_text("earlier")
    os.chmod(private, 0o600)
    sievemm("matmul w.npy x.npy --c y.npy --beta 1 --bias bias.npy -o out.npy")
    assert mode_of("out.npy") == 0o600


def test_a_private_folder_that_holds_both_changes_nothing(sievemm):
    os.chmod(".", 0o700)
    sievemm("unpack w.npy -o out.npy")
    assert mode_of("out.npy") == 0o644


def test_rights_of_a_group_do_not_pass_to_another(sievemm):
    groups = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("the user has one group")
    Path("team").mkdir()
    for path, mode in {"w.npy": 0o640, "team": 0o2750}.items():
        os.chown(path, -1, min(groups))
        os.chmod(path, mode)
    for output, mode in {"out.npy": 0o600, "team/out.npy": 0o640}.items():
        sievemm(f"unpack w.npy -o {output}")
        assert mode_of(output) == mode


def test_the_mask_of_an_acl_is_not_taken_for_the_groups_rights(sievemm):
    owner, one_user, group, mask, others = (1, 6, 0), (2, 4, 4321), (4, 0, 0), (16, 4, 0), (32, 0, 0)
    entries = b"".join(struct.pack("<HHI", *entry) for entry in [owner, one_user, group, mask, others])
    try:
        os.setxattr("w.npy", "system.posix_acl_access", struct.pack("<I", 2) + entries)
    except OSError:
        pytest.skip("the disk has no ACLs")
    sievemm("unpack w.npy -o out.npy")
    assert (mode_of("w.npy"), mode_of("out.npy")) == (0o640, 0o600)


@pytest.mark.parametrize(
    "modes",
    [
        {},
        {"tokenizer.json": 0o600, "notes/old": 0o750, "notes/old/todo.txt": 0o640, "config.json": 0o640},
        {"model-00001-of-00002.safetensors": 0o600, "model-00002-of-00002.safetensors": 0o600, INDEX: 0o640},
    ],
)
def test_each_part_of_a_checkpoint_keeps_its_mode(sievemm, modes):
    os.remove("model/.gitattributes")
    for name, mode in modes.items():
        os.chmod(f"model/{name}", mode)
    sievemm("pack model -o out")
    assert modes_in("out") == modes_in("model")


@pytest.mark.parametrize("exists", [False, True])
def test_a_private_checkpoint_is_private_from_its_first_byte(sievemm, mocks, exists):
    os.chmod("model", 0o700)
    if exists:
        os.mkdir("out")
    killed = os.environ | with_fault(mocks, "SIGKILL", 14) | {"FAULT_NO_TMPFILE": "1"}
    sievemm("pack model -o out", -signal.SIGKILL, env=killed)
    (unfinished,) = Path("out" if exists else ".").glob(".sievemm-*")
    assert set(modes_in(unfinished).values()) == {0o700, 0o600}
    unfinished.rename("left")
    sievemm("pack model -o out")
    assert set(modes_in("out").values()) == {0o700, 0o600} | ({0o755} if exists else set())


@pytest.mark.parametrize("line", FILE_WRITERS)
def test_a_read_only_file_is_not_replaced(sievemm, line):
    output = Path(line.split()[-1])
    output.write_text("earlier")
    output.chmod(0o444)
    sievemm.refuses(line.format(w="w.npy"), str(output), "read-only", "0444")


def test_a_read_only_folder_is_not_filled(sievemm):
    os.mkdir("out", 0o555)
    sievemm.refuses("pack model -o out", "out", "read-only")


def assert_refused_after(intrude, line, mocks, disk=None):
    """Stops the command at its first write, lets another program act, and expects nothing else to change."""
    environment = os.environ | with_fault(mocks, "SIGSTOP", 1) | (disk or {})
    with subprocess.Popen([BINARY, *shlex.split(line)], env=environment, stderr=subprocess.PIPE, text=True) as run:
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
        try:
            intrude()
            expected = {path: held for path, held in folder_contents().items() if ".sievemm-" not in str(path)}
        finally:
            run.send_signal(signal.SIGCONT)
        assert "appeared or changed during the run" in run.communicate()[1]
    assert (run.returncode, folder_contents(), list(Path().rglob(".sievemm-*"))) == (2, expected, [])


@pytest.mark.parametrize("line", FILE_WRITERS)
@pytest.mark.parametrize("disk", [{}, {"FAULT_NO_TMPFILE": "1"}], ids=["local", "nfs"])
def test_a_file_that_appears_or_changes_during_the_run_stays(mocks, line, disk):
    for text in ["theirs", "theirs, changed"]:
        assert_refused_after(
            lambda text=text: Path(line.split()[-1]).write_text(text), line.format(w="w.npy"), mocks, disk
        )


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "other.txt"])
def test_a_file_that_appears_in_the_output_folder_stays(mocks, name):
    os.mkdir("out")
    assert_refused_after(lambda: Path("out", name).write_text("theirs"), "pack model -o out", mocks)


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_what_appears_under_the_output_folders_name_stays(mocks, make):
    assert_refused_after(lambda: make(Path("out")), "pack model -o out", mocks)


def test_metadata_does_not_stop_a_conversion(sievemm):
    save("w.safetensors", np.eye(2), {"format": "pt"})
    sievemm("unpack w.safetensors -o out.npy")
    assert np.load("out.npy").tolist() == [[1, 0], [0, 1]]
