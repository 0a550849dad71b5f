"""The programs that test_mpi.py starts on each rank: `mpi_programs.py NAME [ARGUMENT]`."""

import itertools
import sys
import time

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from nn.training.validation import split

WORLD = MPI.COMM_WORLD
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
Y = (X @ rng.normal(size=(4, 3))).argmax(axis=1)
WEIGHTS = rng.uniform(0, 1, 60) * np.arange(60)


def shard(first=40):
    """Rank 0 has the `first` rows, and rank 1 the others."""
    return slice(first, None) if WORLD.rank else slice(first)


def trainer(communicator=WORLD, dropout=0.0, kind=nn.Trainer):
    seed = communicator.rank if communicator else 0  # rank 0's weights must prevail
    model = nn.MLP([4, 300, 3], "tanh", dropout, seed=seed, dtype="float64")
    optimizer = nn.Adam(nn.InverseTimeDecay(0.05, 0.1), clip_norm=0.5)
    return kind(model, "cross_entropy", optimizer, seed, l2=0.01, communicator=communicator)


def weights(trained):
    return np.concatenate([x.value for x in trained.model.parameters().values()], axis=None)


def matches_one_process():
    class Counting(MPI.Intracomm):
        calls = 0

        def Allreduce(self, *arguments):
            Counting.calls += 1
            return super().Allreduce(*arguments)

    # Shards of 40 and 20 rows give 6 and 3 rows to a batch of 9, and 4 and 2 to the last one.
    order = [i for k in range(7) for i in [*range(40)[6 * k :][:6], *range(40, 60)[3 * k :][:3]]]
    for batch_size, weighted in [(9, False), (9, True), (None, False)]:
        histories, Counting.calls = [], 0
        together, alone = trainer(Counting(WORLD)), trainer(None)
        for learner, rows, held_out in [(together, shard(), shard(7)), (alone, order, order)]:
            options = {"validation": (X[held_out], Y[held_out]), "metrics": "accuracy"}
            options["sample_weights"] = WEIGHTS[rows] if weighted else None
            histories.append(learner.fit(X[rows], Y[rows], 3, batch_size, False, **options))
        assert Counting.calls == together.optimizer.steps.value == alone.optimizer.steps.value
        assert_allclose(weights(together), weights(alone), rtol=0, atol=1e-13)
        assert_allclose(histories[0].loss, histories[1].loss, rtol=1e-13)
        assert_allclose(histories[0].validation_loss, histories[1].validation_loss, rtol=1e-13)
        assert_allclose(*[history.metrics["accuracy"] for history in histories])
        assert_array_equal(*WORLD.allgather(weights(together)))


def a_tiny_shard_is_missing_from_most_batches():
    together, alone = trainer(), trainer(None)
    history = together.fit(X[shard(58)], Y[shard(58)], 1, 10, shuffle=False)
    ends = itertools.pairwise([0, 10, 19, 29, 39, 48, 58])
    extra = [[], [58], [], [], [59], []]
    batches = [[*range(*span), *more] for span, more in zip(ends, extra, strict=True)]
    expected = alone.fit([(X[rows], Y[rows]) for rows in batches])
    assert_allclose(weights(together), weights(alone), rtol=0, atol=1e-13)
    assert_allclose(history.loss, expected.loss, rtol=1e-13)


def shuffling_visits_each_row_once_in_a_new_order():
    model = nn.Dense(60, 1, init="zeros", dtype="float64")
    learner = nn.Trainer(model, lambda out, y: -ag.mean(out), nn.SGD(12), communicator=WORLD)
    firsts = []
    for epoch in range(2):
        learner.fit(np.eye(60)[shard()], Y[shard()], batch_size=12, steps=1)
        firsts.append(np.flatnonzero(model.weight.value > epoch + 0.5).tolist())
        learner.fit(np.eye(60)[shard()], Y[shard()], batch_size=12)
        assert_allclose(model.weight.value, epoch + 1)
    assert len(firsts[0]) == 12 and firsts[0] != firsts[1]


def a_new_batch_size_starts_a_new_order():
    model = nn.Dense(60, 1, init="zeros", dtype="float64")
    learner = nn.Trainer(model, lambda out, y: -ag.mean(out), nn.SGD(1), 0, communicator=WORLD)
    for batch_size in [12, 15]:
        learner.fit(np.eye(60)[shard()], Y[shard()], batch_size=batch_size, steps=1)
    assert np.count_nonzero(model.weight.value) > 15


def batches_have_exactly_their_size():
    """For three ranks. Each step adds 1 / (rows in the batch) to the weights of its rows."""
    rows = np.split(np.eye(23), [13, 14])[WORLD.rank]
    model = nn.Dense(23, 1, init="zeros", dtype="float64")
    model.bias.trainable = False
    learner = nn.Trainer(model, lambda out, y: 1 - ag.mean(out), nn.SGD(1), communicator=WORLD)
    for batch_size, sizes in [(5, [5, 5, 5, 5, 3]), (2, [2] * 11 + [1])]:
        seen = []
        for size in sizes:
            model.weight.value = np.zeros((23, 1))
            history = learner.fit(rows, rows[:, 0], batch_size=batch_size, steps=1)
            assert_allclose(history.loss, [1])
            seen += np.flatnonzero(np.isclose(model.weight.value, 1 / size)).tolist()
        assert sorted(seen) == list(range(23))
    print("finished")


def ranks_drop_different_units():
    model = nn.Sequential(nn.Dropout(0.5, seed=0), nn.Dense(200, 1, init="zeros"))
    learner = nn.Trainer(model, lambda out, y: -ag.mean(out), nn.SGD(1), communicator=WORLD)
    learner.fit(np.ones((1, 200)), [0])
    assert np.unique(model.layers[1].weight.value).tolist() == [0, 1, 2]  # the ranks that kept it


def one_rank_stops_all_and_cores_are_shared():
    threads, before = [], ag.get_num_threads()

    def callback(learner, history):
        threads.append(ag.get_num_threads())
        return learner.rank == 1 and len(history.loss) == 2

    history = trainer().fit(X[shard()], Y[shard()], 9, callback=callback)
    assert (history.stopped, len(history.loss)) == ("callback", 2)
    assert max(threads) <= max(1, ag.runtime.threads.available_cores() // 2)
    assert ag.get_num_threads() == before


def all_ranks_diverge_together():
    learner = nn.Trainer(nn.Dense(4, 1), optimizer=nn.SGD(100), communicator=WORLD)
    with pytest.raises(nn.DivergenceError):
        learner.fit(X[shard()], Y[shard()], 100, 9)
    assert np.isfinite(weights(learner)).all()
    assert_array_equal(*WORLD.allgather(weights(learner)))


def rank_zero_alone_reports_and_saves():
    sys.stderr.isatty = lambda: True
    learner = trainer()
    learner.fit(X[shard()], Y[shard()])
    assert ("tqdm" in sys.modules) == (WORLD.rank == 0)
    nn.save({"trainer": learner}, f"saved-by-{WORLD.rank}")


class Whole(nn.Trainer):
    """It asks for no reduction, and reads the objective's value."""

    def updates(self, objective):
        variables = [*self.model.parameters().values()]
        pairs = zip(variables, ag.gradients(objective, variables), strict=True)
        updates = self.optimizer.apply({x: ag.tanh(g) / (1 + objective) for x, g in pairs})
        return updates | {self.optimizer.rate: 0.01}


class Parts(nn.Trainer):
    def compute_gradients(self, objective):
        return {x: 3 * g for x, g in super().compute_gradients(objective).items()}

    def apply_gradients(self, gradients):
        return super().apply_gradients({x: ag.tanh(g) for x, g in gradients.items()})


def overrides_match_one_process():
    for kind in (Whole, Parts):
        together, alone, plain = trainer(kind=kind), trainer(None, kind=kind), trainer(None)
        for learner, rows in [(together, shard()), (alone, slice(60)), (plain, slice(60))]:
            learner.model.layers[0].freeze()
            learner.fit(X[rows], Y[rows], 3, None)
        assert_allclose(weights(together), weights(alone), rtol=0, atol=1e-12)
        assert not np.allclose(weights(together), weights(plain))


def a_reduction_sees_each_ranks_own_gradient():
    class Voting(nn.Trainer):
        def reduce_gradients(self, gradients):
            return super().reduce_gradients({x: ag.sign(g) for x, g in gradients.items()})

    model = nn.Dense(1, 1, init="zeros", dtype="float64")
    learner = Voting(model, lambda out, y: -ag.mean(out), nn.SGD(1), communicator=WORLD)
    x = [[-100.0]] if WORLD.rank else [[1.0]] * 3
    learner.fit(x, np.zeros(len(x)))
    assert model.weight.value == 0.75 - 0.25


def running_statistics_are_equal_on_all_ranks():
    class Centre(nn.Module):
        def __init__(self):
            self.mean = ag.variable(np.zeros(4), trainable=False)
            self.count = ag.variable(0, "int64")

        def forward(self, x, training):
            moved = {self.mean: (self.mean + ag.mean(x, axis=0)) / 2, self.count: self.count + 1}
            return ag.updating(x - self.mean, moved)

    class Minimising(nn.Trainer):
        def updates(self, objective):
            return self.optimizer.minimize(objective)

    for kind in (nn.Trainer, Minimising):
        centre = Centre()
        learner = kind(nn.Sequential(centre, nn.Dense(4, 1)), communicator=WORLD)
        learner.fit(X[shard()], Y[shard()], 2, None, validation=(X, Y))
        assert_allclose(centre.mean.value, 0.75 * X.mean(axis=0), rtol=1e-13)
        learner.fit(X[shard(58)], Y[shard(58)], 1, 10)  # most batches have no row of rank 1
        assert_array_equal(*WORLD.allgather(centre.mean.value))
        assert centre.count.value == 8


def patience_resumes():
    def save(learner, history):
        if len(history.loss) == len(expected.loss) - 2:  # after the best epoch
            nn.save(learner, "waiting")

    options = {"batch_size": 9, "validation": (X[shard(7)], Y[::-1][shard(7)]), "patience": 4}
    unbroken = trainer(dropout=0.3)
    expected = unbroken.fit(X[shard()], Y[shard()], **options)
    trainer(dropout=0.3).fit(X[shard()], Y[shard()], callback=save, **options)
    WORLD.barrier()
    resumed = nn.load("waiting")
    resumed.communicator = WORLD
    history = resumed.fit(X[shard()], Y[shard()], **options)
    assert (history.stopped, history.loss) == ("patience", expected.loss[-2:])
    assert resumed.history.best_epoch == expected.best_epoch
    assert_array_equal(weights(resumed), weights(unbroken))
    print("finished")


def own_steps():
    overrides_match_one_process()
    a_reduction_sees_each_ranks_own_gradient()
    running_statistics_are_equal_on_all_ranks()
    print("finished")


def training():
    matches_one_process()
    a_tiny_shard_is_missing_from_most_batches()
    shuffling_visits_each_row_once_in_a_new_order()
    a_new_batch_size_starts_a_new_order()
    ranks_drop_different_units()
    one_rank_stops_all_and_cores_are_shared()
    all_ranks_diverge_together()
    rank_zero_alone_reports_and_saves()
    print("finished")


def crash():
    def checkpoint(learner, history):
        if len(history.loss) == 3 and learner.rank == 1:
            raise OSError("the disk is on fire")
        nn.save(learner, "checkpoint")
        print(f"rank {learner.rank} has ended epoch {len(history.loss)}")

    trainer(dropout=0.3).fit(X[shard()], Y[shard()], 5, 9, callback=checkpoint)


def resume():
    resumed, unbroken = nn.load("checkpoint"), trainer(dropout=0.3)
    resumed.communicator = WORLD
    assert len(resumed.history.loss) in (2, 3)
    resumed.fit(X[shard()], Y[shard()], 5 - len(resumed.history.loss), 9)
    unbroken.fit(X[shard()], Y[shard()], 5, 9)
    assert_array_equal(weights(resumed), weights(unbroken))
    print("finished")


def fault(kind):
    odd, x, y = WORLD.rank == 1, X[shard()], Y[shard()]
    if kind == "before" and odd:
        open("no-such-shard").close()
    if kind == "exit" and odd:
        sys.exit("there is no shard")
    learner = trainer()
    if kind == "unreduced":
        learner.updates = lambda objective: {learner.optimizer.rate: objective.inputs[0]}
    if kind == "twice":
        learner.apply_gradients = learner.reduce_gradients
    if kind == "between":
        learner.fit(x, y)
        if odd:
            return
    if kind == "standardize":
        learner.model = nn.Sequential(nn.Standardize(x), learner.model)
    if kind == "columns":
        x = pd.DataFrame(x, columns=[*("bacd" if odd else "abcd")])
    if kind == "validation":
        learner.fit(x, y, validation=(x, y, WEIGHTS[shard()] if odd else None))
    if kind == "encoder":
        x = birds()[shard()]
        learner.model = nn.Sequential(nn.TableEncoder(x), nn.Dense(4, 3))
    if kind == "grow":
        nn.grow(learner, x, y)
    learner.fit(x, y + (kind == "label" and odd), epochs=1 + (kind == "epochs" and odd))


def birds():
    return pd.DataFrame({"mass": X[:, 0], "island": np.where(X[:, 1] > 0, "Dream", "Biscoe")})


def tables():
    """Each shard lacks a class, and has other statistics."""
    order = np.argsort(Y, kind="stable")
    rows, encoder = order[shard(30)], nn.TableEncoder(birds())
    x, y = birds().iloc[rows], np.array(["auk", "gull", "tern"])[Y[rows]]
    norm = nn.BatchNorm(encoder.width, momentum=1.0)
    model = nn.Sequential(encoder, norm, nn.Dense(encoder.width, 3))
    learner = nn.Trainer(model, "cross_entropy", communicator=WORLD)
    learner.fit(x, y, batch_size=None)
    assert len(set(y)) == 2 and model.classes.tolist() == ["auk", "gull", "tern"]
    assert_allclose(norm.running_mean.value, encoder.predict(birds()).mean(axis=0), atol=1e-6)

    def count(y_true, y_pred):
        return len(y_true)

    history = learner.fit(x, y, 3, 7, validation=0.2, metrics=count)
    assert history.metrics["count"] == [12] * 3
    assert_array_equal(*WORLD.allgather(weights(learner)))  # with the running statistics
    print("finished")


def held_out_scales():
    """A layer made from all the data forgets the rows that each rank holds out."""
    layer, x, y = nn.Standardize(X), X[shard()], Y[shard()]
    model = nn.Sequential(layer, nn.Dense(4, 1))
    learner = nn.Trainer(model, communicator=WORLD, seed=0)
    learner.fit(x, y + 0.5, validation=0.2)
    rows, _ = split(len(x), 0.2, None, WORLD.bcast(learner.batches.seed))
    trained_on = np.concatenate(WORLD.allgather(x[rows]))
    assert_allclose([layer.mean.value, layer.scale.value], [trained_on.mean(0), trained_on.std(0)])
    print("finished")


def one_leaves_and_one_is_late():
    """For three ranks. Rank 0 is no part of the fit, so nobody misses it."""
    pair = WORLD.Split(min(WORLD.rank, 1))
    if WORLD.rank == 2:
        time.sleep(1.5)
    if WORLD.rank:
        trainer(pair).fit(X, Y)
    print("finished")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
