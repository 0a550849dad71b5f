"""The benchmark of backprop against finite differences, at a small size."""

import numpy as np

from benchmarks import finite_differences as benchmark


def test_the_command_rewrites_the_table_and_marks_what_it_extrapolates(tmp_path):
    page = tmp_path / "checking.md"
    page.write_text("before\n<!-- times -->\nstale\n<!-- /times -->\nafter")
    benchmark.main(["--largest", "100", "--seconds", "0", "--docs", str(tmp_path)])
    text = page.read_text("utf-8")
    assert text.startswith("before") and text.endswith("after") and "stale" not in text
    (row,) = [line for line in text.splitlines() if line.startswith("| 100 |")]
    assert ["†" in cell for cell in row.split("|")[2:6]] == [False, False, True, True]
    assert [path.read_bytes()[:4] for path in (tmp_path / "images").iterdir()] == [b"\x89PNG"] * 2


def test_a_gradient_that_is_timed_whole_is_not_marked():
    assert not benchmark.time_differences(benchmark.Problem(1, 3), True, seconds=1).extrapolated


def test_the_error_is_a_v_with_the_slopes_of_theory():
    errors = benchmark.measure_errors()
    for order, method in enumerate(["forward differences", "central differences"], 1):
        decades = np.interp(
            [-13, -10, -3, -2], *np.log10([benchmark.STEPS, errors["float64", method]])
        )
        assert abs((decades[1] - decades[0]) / 3 + 1) < 0.2  # rounding goes as 1 / step
        assert abs(decades[3] - decades[2] - order) < 0.05  # truncation as step ** order
