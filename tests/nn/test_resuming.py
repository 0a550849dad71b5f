"""A fit that is broken off loses nothing, and goes on as an unbroken one would."""

import pickle
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag
import nn

_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(24, 3)), _rng.normal(size=(24, 1))
HELD_OUT = _rng.normal(size=(8, 3)), _rng.normal(size=(8, 1))
PATIENT = {"epochs": 200, "batch_size": 6, "validation": HELD_OUT, "patience": 6}


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def new_trainer(kind=nn.Trainer):
    return kind(nn.MLP([3, 8, 1], dropout=0.2, seed=0), nn.mse, nn.Adam(0.02), seed=0)


def assert_same(trainer, other):
    assert trainer.history.loss == other.history.loss
    assert trainer.history.validation_loss == other.history.validation_loss
    for ours, theirs in zip(*(x.model.parameters().values() for x in (trainer, other))):  # noqa: B905
        assert_array_equal(ours.value, theirs.value)


@pytest.fixture
def handle():
    """Sets the handler of SIGTERM."""
    before = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def signal_after_call(monkeypatch):
    """Sends a signal just after so many native calls, where a real one would be noticed."""

    def arrange(count, number=signal.SIGTERM):
        calls = iter(range(1, 10**9))

        def signalling(method):
            def call(*arguments, **options):
                result = method(*arguments, **options)
                if next(calls) == count:
                    signal.raise_signal(number)
                return result

            return call

        for name in ("scan", "__call__"):
            monkeypatch.setattr(ag.Function, name, signalling(getattr(ag.Function, name)))

    return arrange


@pytest.mark.parametrize("rule", [{"patience": 5}, {"target_loss": 0.5}])
def test_a_rule_alone_runs_until_it_is_met(rule):
    history = new_trainer().fit(X, Y, **rule)
    assert history.stopped in rule and len(history.loss) > 5


def test_a_rule_that_is_never_met_has_a_limit(monkeypatch):
    monkeypatch.setattr("nn.training.trainer.MOST_EPOCHS", 7)
    history = new_trainer().fit(X, Y, target_loss=-1)
    assert (history.stopped, len(history.loss)) == ("epochs", 7)
    assert len(new_trainer().fit(iter([(X, Y)]), patience=3).loss) == 1


@pytest.mark.parametrize("options", [PATIENT, {"epochs": 200, "batch_size": None, "patience": 4}])
@pytest.mark.parametrize("before_end", [0, 2])
def test_a_checkpoint_holds_the_best_weights_and_the_count(options, before_end, tmp_path):
    unbroken = new_trainer()
    history = unbroken.fit(X, Y, **options)

    def save(trainer, own):
        if len(own.loss) == len(history.loss) - before_end:
            nn.save(trainer, tmp_path / "trainer")

    new_trainer().fit(X, Y, **options, callback=save)
    resumed = nn.load(tmp_path / "trainer")
    rest = resumed.fit(X, Y, **options)
    assert_same(resumed, unbroken)
    assert (rest.stopped, len(rest.loss), rest.best_epoch) == ("patience", before_end, None)
    assert resumed.history.best_epoch == history.best_epoch
    assert len(resumed.fit(X, Y, **options).loss) > options["patience"]  # afresh


@pytest.mark.parametrize("change", ["data", "model"])
def test_best_weights_are_not_carried_to_another_problem(change):
    def interrupt(trainer, history):
        if len(history.loss) == 5:
            raise KeyboardInterrupt

    trainer, (x, y) = new_trainer(), HELD_OUT
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(X, Y, **PATIENT, callback=interrupt)
    if change == "model":
        nn.widen(trainer.model, seed=0)
    validation = x, y + 9 * (change == "data")
    history = trainer.fit(X, Y, **PATIENT | {"validation": validation})
    assert trainer.evaluate(*validation)["loss"] == min(history.validation_loss)


def test_the_best_weights_can_be_had_after_divergence():
    def derail(trainer, history):
        trainer.optimizer.lr = 1e30 if len(history.loss) == 4 else 0.02

    trainer = new_trainer()
    with pytest.raises(nn.DivergenceError):
        trainer.fit(X, Y, **PATIENT, callback=derail)
    trainer.fit(X, Y, **PATIENT | {"epochs": 0})
    assert trainer.evaluate(*HELD_OUT)["loss"] == min(trainer.history.validation_loss)


@pytest.mark.parametrize("count", range(3, 12))
@pytest.mark.parametrize("way", ["save", "pickle and exit", "ctrl-c"])
def test_a_signal_finds_a_whole_trainer(way, count, handle, signal_after_call, tmp_path):
    unbroken, trainer, kept = new_trainer(), new_trainer(), []
    unbroken.fit(X, Y, **PATIENT)

    def handler(*_):
        trainer.evaluate(X, Y), trainer.model.predict(X[:3])
        if way == "save":
            nn.save(trainer, tmp_path / "trainer")
            return kept.append(nn.load(tmp_path / "trainer"))
        kept.append(pickle.loads(pickle.dumps(trainer)))
        sys.exit(1)

    handle(handler)
    signal_after_call(count, signal.SIGINT if way == "ctrl-c" else signal.SIGTERM)
    if way == "save":
        trainer.fit(X, Y, **PATIENT)
        assert_same(trainer, unbroken)
    else:
        with pytest.raises(KeyboardInterrupt if way == "ctrl-c" else SystemExit):
            trainer.fit(X, Y, **PATIENT)
    for each in kept if way == "save" else [trainer, *kept]:
        each.fit(X, Y, **PATIENT)
        assert_same(each, unbroken)
    assert len(kept) == (way != "ctrl-c")
    assert signal.getsignal(signal.SIGTERM) is handler
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_handler_does_not_wait_for_a_source_of_batches(handle):
    events = []

    def batches():
        for _ in range(2):
            signal.raise_signal(signal.SIGTERM)
            events.append("batch")
            yield X, Y

    handle(lambda *_: events.append("signal"))
    new_trainer().fit(batches, epochs=2)
    assert events == ["signal", "batch"] * 4


def test_a_second_ctrl_c_does_not_wait():
    reached = []

    def metric(output, y):
        if trainer.optimizer.steps.storage:
            for _ in range(2):
                signal.raise_signal(signal.SIGINT)
                reached.append(1)
        return ag.mean(output)

    trainer = new_trainer()
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(X, Y, validation=HELD_OUT, metrics=metric)
    assert reached == [1] and len(trainer.history.loss) == 1


def test_ctrl_c_while_the_first_step_is_built_leaves_dropout_as_it_was():
    interruptions = []

    class Interrupted(nn.Trainer):
        def objective(self, x, y, weights=None):
            nodes = super().objective(x, y, weights)
            if not interruptions:
                interruptions.append(1)
                raise KeyboardInterrupt
            return nodes

    trainer, unbroken = new_trainer(Interrupted), new_trainer()
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(X, Y, 2, 6)
    trainer.fit(X, Y, 2, 6), unbroken.fit(X, Y, 2, 6)
    assert_same(trainer, unbroken)
