"""Gradients through loops, beside JAX and CasADi: `python -m benchmarks.loops`."""

from benchmarks import report
from benchmarks.command import Command
from benchmarks.race import OURS
from benchmarks.recurrences import LOOPS
from benchmarks.rows import JIT, TOLERANCE, Goal, Row, faster, racing

JAX, CASADI = "jax jit", "casadi mapaccum"
SMALL_BODY, LARGE_BODY = 4, 1.5
#: How many times faster than the faster peer.
TARGETS = {"ode": 2, "garch": 2, "kalman": 2, "hmm": 5, "lstm": 4}
TARGETS |= dict.fromkeys(["bounce", "warping"], SMALL_BODY)
IN_CASADI = ("ode", "garch", "kalman")


def all_rows():
    for name, workload in LOOPS.items():
        peers = [JAX, CASADI] if name in IN_CASADI else [JAX]
        goals = [
            faster("against the faster peer", JIT, peers, TARGETS.get(name, LARGE_BODY)),
            Goal("first result, against JAX", lambda e: e[JAX]["first"] / e[JIT]["first"], 1),
        ]
        yield Row("loops", name, workload.about, racing(workload, [*peers, JIT], TOLERANCE), goals)


def table(rows, results):
    def time(entries, name):
        timed = "samples" in entries.get(name, {})
        return report.quantity(report.median(entries, name), "s") if timed else ""

    lines = [
        [row.name, row.about, *[time(results[row.name], name) for name in (JAX, CASADI, JIT)]]
        + [report.verdict(goal, results[row.name]) for goal in row.goals]
        for row in rows
    ]
    return report.table(
        ["row", "what", "JAX", "CasADi", OURS, *[x.name for x in rows[0].goals]], lines
    )


if __name__ == "__main__":
    command = Command(__doc__, "loops.md", "loops", ["jax", "casadi"], rounds=7, seconds=0.1)
    command.run_rows([*all_rows()], table)
