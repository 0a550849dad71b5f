"""Convolutions, embeddings and the encoding of a table: `python -m benchmarks.tables`."""

import time
import tracemalloc

import numpy as np

import nn
from benchmarks import report
from benchmarks.command import Command
from benchmarks.layers import Convolutional, Embedded
from benchmarks.race import OURS, race
from benchmarks.rows import TRAINING_TOLERANCE, Goal, Row, faster, median, racing, ratio_at_most

CONVOLVERS = ["jax convolve", "torch convolve", "torch compiled_convolve"]
CONVOLVE, EMBED = f"{OURS} convolve", f"{OURS} embed"
ENCODER, TRANSFORMER, TENTH = "TableEncoder", "ColumnTransformer", "TableEncoder, 10%"


def embeddings(lab):
    counts = {"1,000 ids": 1000, "1,000,000 ids": 1_000_000}
    return {name: race(lab, Embedded(count), [EMBED])[EMBED] for name, count in counts.items()}


def table_of(rows):
    """50 columns: 30 of floats, a third of them with gaps, 10 of integers and 10 of text."""
    import pandas as pd

    rng, columns = np.random.default_rng(0), {}
    words = np.array([f"kind {letter}" for letter in "abcdefgh"], object)
    for place in range(10):
        columns[f"a{place}"], columns[f"b{place}"], sparse = rng.normal(5, 3, (3, rows))
        columns[f"c{place}"] = np.where(rng.random(rows) < 0.05, np.nan, sparse)
        columns[f"count{place}"] = rng.integers(1000, size=rows)
        columns[f"text{place}"] = rng.choice(words, rows)
    return pd.DataFrame(columns)


def by_encoder(table):
    return nn.TableEncoder(table).predict(table)


def by_transformer(table):
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    text = [name for name in table if name.startswith("text")]
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype="float32")
    transformer = ColumnTransformer([("text", categories, text)], remainder=numbers)
    return transformer.fit_transform(table)


def encodings(lab, rows=1_000_000):
    """Learning from a table and encoding it. Memory is the peak beyond the table itself."""
    table = table_of(rows)
    tenth = table[: rows // 10]
    jobs = {TRANSFORMER: (by_transformer, table), ENCODER: (by_encoder, table)}
    jobs[TENTH], entries = (by_encoder, tenth), {}
    for name, (encode, given) in jobs.items():
        encode(table[:1000])  # imports, and compiles
        tracemalloc.start()
        encode(given)
        entries[name] = {"samples": [], "memory": tracemalloc.get_traced_memory()[1] / 2**20}
        tracemalloc.stop()
    for _ in range(min(lab.rounds, 3)):
        for name, (encode, given) in jobs.items():
            start = time.perf_counter()
            encode(given)
            entries[name]["samples"].append(time.perf_counter() - start)
    return entries


def growth(name, value):
    """Of ten times the rows. The target leaves room for a table that no longer fits in cache."""
    return Goal(name, lambda e: value(e, ENCODER) / value(e, TENTH), 15, at_most=True)


ROWS = [
    Row(
        "tables",
        "convolution",
        "two convolutions of 16 and 32 channels with max pools, 28 x 28 images, batch 64, SGD",
        racing(Convolutional(), [*CONVOLVERS, CONVOLVE], TRAINING_TOLERANCE),
        [faster("against the fastest peer", CONVOLVE, CONVOLVERS, 2)],
    ),
    Row(
        "tables",
        "embedding",
        "a step of `fit` with an embedding of size 32 before 32-64-10, batch 256, SGD",
        embeddings,
        [ratio_at_most("1,000,000 ids over 1,000", "1,000,000 ids", "1,000 ids", 2)],
    ),
    Row(
        "tables",
        "encoding",
        "learning and encoding a pandas frame of 1,000,000 rows and 50 columns",
        encodings,
        [
            faster(f"against {TRANSFORMER}", ENCODER, [TRANSFORMER], 1),
            growth("time for ten times the rows", median),
            growth("memory for ten times the rows", lambda entries, name: entries[name]["memory"]),
        ],
    ),
]


def summary(rows, results):
    def line(row, entries):
        times = [f"{name}: {report.spread(entry, 's')}" for name, entry in entries.items()]
        return [row.about, "<br>".join(times), "<br>".join(report.verdicts(row, entries))]

    lines = [line(row, results[row.name]) for row in rows]
    return report.table(["work", "time", "ratio (target)"], lines)


if __name__ == "__main__":
    command = Command(__doc__, "tables.md", "tables", ["jax", "torch"], rounds=5, seconds=0.3)
    command.run_rows(ROWS, summary)
