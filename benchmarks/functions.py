"""The gradient of each NumPy and SciPy function, beside JAX: `python -m benchmarks.functions`."""

import statistics

from benchmarks import report
from benchmarks.calls import CALLS, COUNTS, ONLY_OURS, SIZES, listed, one_call
from benchmarks.command import Command
from benchmarks.race import race
from benchmarks.rows import JIT

PEER = "jax jit"
COUNTS_TARGET = 2  # times faster than JAX
TOLERANCE = 1e-6  # JAX's slopes of the incomplete gamma function have about so many digits


def best(entries, name):
    """The shortest turn, which other work on the machine disturbs least."""
    return min(entries.get(name, {}).get("samples", [0]))


def ratio(entries):
    return best(entries, PEER) / best(entries, JIT) if best(entries, JIT) else 0


def cell(entries):
    notes = [f"{name} {entry['note']}" for name, entry in entries.items() if "note" in entry]
    against = f", {report.quantity(ratio(entries), 'x')}" if ratio(entries) else ""
    return "; ".join(notes) or report.quantity(best(entries, JIT), "s") + against


def summary(results):
    """`results` has the entries for "counts", and for each pair of a call and a size."""
    lines = []
    if ratio(entries := results.get("counts", {})):
        verdict = f"≥ {COUNTS_TARGET}x{'' if ratio(entries) >= COUNTS_TARGET else ', **missed**'}"
        lines.append(["counts", COUNTS.about, f"{cell(entries)} ({verdict})"])
    for size, count in SIZES.items():
        ratios = {key[0]: ratio(x) for key, x in results.items() if key[1] == size and ratio(x)}
        if ratios:
            mean = report.quantity(statistics.geometric_mean(ratios.values()), "x")
            slower = sorted((x, call) for call, x in ratios.items() if x < 1)
            worst = ", ".join(f"`{call}` {report.quantity(x, 'x')}" for x, call in slower)
            about = f"{len(ratios)} functions of {count:,} numbers"
            lines.append([size, about, f"geometric mean {mean}. Slower: {worst or 'none'}"])
    return report.table(["row", "gradient of", "against JAX"], lines)


def measure(lab, words):
    """Print a line for each call that has one of the words, and return all results."""
    results = {}
    if any(word in "counts" for word in words):
        results["counts"] = race(lab, COUNTS, [PEER, JIT], TOLERANCE)
        print(f"{'counts':60}{cell(results['counts'])}", flush=True)
    for text, contestants in [(CALLS, [PEER, JIT]), (ONLY_OURS, [JIT])]:
        for call in [call for call in listed(text) if any(word in call for word in words)]:
            for size, count in SIZES.items():
                results[call, size] = race(
                    lab, one_call(call, count), contestants, TOLERANCE, False
                )
            cells = [f"{cell(results[call, size]):22}" for size in SIZES]
            print(f"{call:60}{''.join(cells)}", flush=True)
    return results


def main():
    command = Command(__doc__, "numpy.md", "functions", ["jax"], rounds=4, seconds=0.02)
    parser = command.parser()
    parser.add_argument("words", nargs="*", default=[""], help="'counts', or parts of calls")
    options = parser.parse_args()
    command.run(options, lambda lab: measure(lab, options.words), summary)


if __name__ == "__main__":
    main()
