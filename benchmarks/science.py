"""Gradients through linear algebra, beside JAX: `python -m benchmarks.science`."""

from benchmarks import report
from benchmarks.command import Command
from benchmarks.matrices import FUNCTIONS, MODELS, SIZES, one_function
from benchmarks.rows import JIT, Row, faster, racing

PEER = "jax jit"
#: How many times faster than JAX. A single function must be no slower.
TARGETS = {"process": 2, "process30": 3, "blocks": 10}
TOLERANCE = 1e-8


def all_rows():
    workloads = MODELS | {
        f"{name}-{size}": one_function(name, *SIZES[size]) for name in FUNCTIONS for size in SIZES
    }
    for name, workload in workloads.items():
        goal = faster("against JAX", JIT, [PEER], TARGETS.get(name, 1))
        measure = racing(workload, [PEER, JIT], TOLERANCE, fresh=name in MODELS)
        yield Row("science", name, workload.about, measure, [goal])


def tables(rows, results):
    """One for the models, and one with a line for each function."""
    goals, lines = {row.name: row.goals[0] for row in rows}, []

    def cell(name):
        if "samples" not in results.get(name, {}).get(JIT, {}):
            return ""
        time = report.quantity(report.median(results[name], JIT), "s")
        return f"{report.verdict(goals[name], results[name])}<br>{time}"

    for function in FUNCTIONS:
        if any(cells := [cell(f"{function}-{size}") for size in SIZES]):
            lines.append([f"`{function}`", *cells])
    sizes = [one_function("", *size).about.removeprefix(" of ") for size in SIZES.values()]
    models = report.goal_table([row for row in rows if row.name in MODELS], results)
    return "\n\n".join(filter(None, [models, report.table(["gradient of", *sizes], lines)]))


if __name__ == "__main__":
    command = Command(__doc__, "linalg.md", "science", ["jax"], rounds=5, seconds=0.1)
    command.run_rows([*all_rows()], tables)
