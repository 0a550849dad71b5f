import json
import subprocess
import sys
import types

import numpy as np
import pytest

from benchmarks import race, report, rows, workloads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


def row_named(name):
    return next(row for row in rows.all_rows(0) if row.name == name)


def test_the_command_times_a_row_and_keeps_no_partial_run(tmp_path):
    results = tmp_path / "results.json"
    kept = json.dumps({"rosenbrock100": {"jax jit": {"samples": [100.0]}}})
    results.write_text(kept)
    options = "--only rosenbrock100 --engines gradtable --rounds 2 --seconds 0.001 --results"
    command = [sys.executable, "-m", "benchmarks.speed", *options.split(), results]
    run = subprocess.run(command, cwd=race.PACKAGE.parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "from an earlier run: jax jit" in run.stdout
    assert "x (≥ 4x); bare: not measured" in run.stdout
    assert results.read_text() == kept


def test_a_contestant_past_the_limit_is_cut_off(tmp_path):
    lab = race.Lab(tmp_path, sys.executable, [race.OURS], rounds=1, seconds=0.001, limit=0.01)
    entries = race.race(lab, workloads.NETWORKS["tiny"], [rows.STEP])
    assert entries == {rows.STEP: {"note": "cut off at 0.01 s"}}
    assert not lab.workers


@pytest.mark.parametrize("wrong", [[1.0, 2.1], [1.0, np.nan], [1.0], np.float32([1, 2])])
def test_a_different_result_is_refused(wrong):
    results = {"peer": np.array([1.0, 2.0]), "near": np.array([1.0, 2.001]), "far": np.array(wrong)}
    race.require_agreement(results, "near", 1e-2)
    with pytest.raises(race.Dropped, match="peer"):
        race.require_agreement(results, "far", 1e-2)


def test_ratios_use_the_fastest_peer_and_reach_the_page():
    times = {"jax scan": 4, "jax step": 30, "pytensor step": 12, rows.STEP: 3, rows.FIT: 0.5}
    entries = {name: {"samples": [time / 2, time, time * 9]} for name, time in times.items()}
    entries["torch compiled_step"] = {"note": "cut off at 40 s"}
    texts = report.sections([row_named("tiny")], {"tiny": entries})
    page = (race.PACKAGE.parent / "docs/performance.md").read_text("utf-8")
    filled = report.fill(page, texts)
    assert "| 8x (≥ 20x, **missed**)<br>500 ms | 4x (≥ 3x)<br>3 s |" in filled
    details = report.sections([row_named("tiny")], {"tiny": entries}, details=True)
    assert "| torch compiled_step | cut off at 40 s |" in details["training"]
    assert report.fill(filled, texts) == filled


def test_the_sweep_is_seeded_and_covers_every_kind():
    networks = list(workloads.sweep(0))
    assert networks == list(workloads.sweep(0)) != list(workloads.sweep(1))
    assert {n.activation for n in networks} == set(workloads.ACTIVATIONS)
    assert {n.optimiser for n in networks} == set(workloads.OPTIMISERS)
    assert {n.dtype for n in networks} == {"float32", "float64"}
    assert all(size % 2 and 3 <= size <= 700 for n in networks for size in n.sizes)


def test_several_runs_give_the_median_and_spare_the_slow_peers():
    ours, entered = iter([4.0, 1.0, 2.0]), []

    def measure(lab):
        entered.append(sorted(set(lab.engines)))
        times = {"jax scan": 8.0, "torch step": 50.0, rows.FIT: next(ours)}
        return {
            name: {"samples": [times[name]]} for name in times if name.split()[0] in lab.engines
        }

    goal = rows.faster("fit", rows.FIT, ["jax scan", "torch step"], 3)
    lab = types.SimpleNamespace(engines=["gradtable", "jax", "torch"], dismiss=lambda: None)
    entries = rows.measure_often(rows.Row("training", "row", "", measure, [goal]), lab, 3)
    assert report.verdict(goal, entries) == "4x (2-8; ≥ 3x)"
    assert entered == [["gradtable", "jax", "torch"], *[["gradtable", "jax"]] * 2]
    assert rows.median(entries, rows.FIT) == 2 and rows.median(entries, "torch step") == 50
