"""The command line of a benchmark that races engines, and fills one block of the manual."""

import argparse
import contextlib
import fnmatch
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.race import OURS, Lab
from benchmarks.rows import measure_often

LIMIT = 120  # seconds that an engine may take over one command


@dataclass(frozen=True)
class Command:
    about: str
    page: str  # in docs/
    block: str  # of that page
    peers: list[str]
    rounds: int
    seconds: float

    def parser(self):
        parser, engines = argparse.ArgumentParser(description=self.about), [OURS, *self.peers]
        add = parser.add_argument
        add("--engines", nargs="+", choices=engines, default=engines)
        add("--peers", default=".venv-peers/bin/python", help="their interpreter")
        add("--rounds", type=int, default=self.rounds, help="turns that each contestant gets")
        add("--seconds", type=float, default=self.seconds, help="the length of a turn")
        add("--write", action="store_true", help=f"put the results into docs/{self.page}")
        return parser

    def run(self, options, measure, describe):
        """`measure` takes a Lab and gives the entries of each row. `describe` makes their text."""
        if options.engines != [OURS] and not Path(options.peers).exists():
            remedy = f"make it as docs/performance.md says, or give --engines {OURS}"
            sys.exit(f"there is no {options.peers}: {remedy}")
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = options.engines, options.rounds, options.seconds, LIMIT
            lab = Lab(folder, os.path.abspath(options.peers), *settings)
            stack.callback(lab.dismiss)
            results = measure(lab)
        if not results:
            sys.exit("no row has been chosen")
        text = f"{report.machine()}.\n\n{describe(results)}"
        print(f"\n{text}")
        if options.write:
            report.fill_file(report.DOCS / self.page, {self.block: text})
        if failed := [row for row in results if any("note" in x for x in results[row].values())]:
            sys.exit(f"an engine failed or disagreed in: {' '.join(map(str, failed))}")

    def run_rows(self, rows, table):
        """Measure the rows that the user chooses. `table` takes those, and their results."""
        parser = self.parser()
        parser.add_argument("--only", nargs="+", default=["*"], help="rows, or patterns with *")
        parser.add_argument("--runs", type=int, default=1, help="of each row; the median is kept")
        options, names = parser.parse_args(), [row.name for row in rows]
        if unknown := [pattern for pattern in options.only if not fnmatch.filter(names, pattern)]:
            parser.error(f"no row matches {unknown[0]}: {' '.join(names)}")
        chosen = [row for row in rows if any(fnmatch.fnmatch(row.name, x) for x in options.only)]

        def measure(lab):
            results = {}
            for row in chosen:
                results[row.name] = entries = measure_often(row, lab, options.runs)
                print(f"{row.name}: {row.about}\n{report.progress(row, entries)}", flush=True)
            return results

        self.run(options, measure, lambda results: table(chosen, results))
