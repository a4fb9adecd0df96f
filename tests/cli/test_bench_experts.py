"""Grouped products in the benchmark."""

import pytest

QUICK = "bench --threads 1 --turns 1 --m 48 --k 128 --n 1,9 --experts 6 --top 2"


@pytest.mark.parametrize("weights", ["--pattern 2:4", "--layout dense --weight-format int4 --group 32"])
def test_a_grouped_product_is_verified_and_counts_only_the_experts_that_it_uses(sievemm, weights):
    rows = sievemm.json(f"{QUICK} {weights} --peers none")["results"]
    assert [(row["n"], row["batch"], row["top"], row["verified"]) for row in rows] == [(1, 6, 2, True), (9, 6, 2, True)]
    assert rows[0]["terms"] == "top 2 of 6 experts"
    assert rows[1]["flops"] == 9 * rows[0]["flops"]
    assert 2 * rows[0]["weight_bytes"] <= rows[1]["weight_bytes"] <= 3 * rows[0]["weight_bytes"]


def test_a_peer_runs_a_padded_batch_of_those_experts(sievemm):
    rows = sievemm.json(f"{QUICK} --dtype f32 --layout dense")["results"]
    peers = [row for row in rows if row["provider"] != "sievemm" and row["verified"]]
    if not peers:
        pytest.skip("No peer is installed.")
    assert peers[0]["kernel"].endswith("as a batch of 2")
    assert (peers[0]["batch"], peers[0]["top"]) == (6, 2)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--experts 4", "Give both"),
        ("--experts 4000 --top 1 --m 1024 --k 1024 --n 1", "the limit is half of"),
        ("--experts 4 --top 5", "--top 5"),
        ("--suite experts --top 2", "has its own --experts"),
        ("--suite experts --m 64", "has its own shapes"),
        ("--experts 4 --top 2 --split-k 2", "chooses its own tiles"),
        ("--experts 4 --top 2 --alpha 2", "no grouped product"),
    ],
)
def test_flags_that_do_not_fit_are_refused(sievemm, flags, reason):
    sievemm.refuses(f"bench --device cpu {flags}", reason)
