"""A jitted function gives what calling its Python code now would give."""

import argparse
import collections
import contextvars
import dataclasses
import functools
import gc
import itertools
import mmap
import operator
import os
import random
import sys
import threading
import tracemalloc
import types
import typing
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

X = np.array([1.0, 2.0])
CASES = {}
ALWAYS_TRACED = {"global_read_by_a_computed_name", "eval_under_another_name"}


def case(make):
    """`make` returns a function of X, and something to call that changes its result."""
    CASES[make.__name__] = make
    return make


def module_of(source, **names):
    module = types.ModuleType("users_own")
    vars(module).update(names)
    exec(source, vars(module))
    return module


def setting(holder, name, value):
    return lambda: setattr(holder, name, value)


class Scaler:
    factor = 2.0

    def __init__(self):
        self.w = np.ones(2)

    def apply(self, x):
        return x * self.w * self.doubled

    __call__ = apply

    @property
    def doubled(self):
        return 2 * self.factor


@case
def attribute_of_a_bound_method():
    scaler = Scaler()
    return scaler.apply, setting(scaler, "w", scaler.w * 5)


@case
def callable_object():
    scaler = Scaler()
    return scaler, lambda: scaler.w.fill(3)


@case
def attribute_that_hides_the_classes():
    scaler = Scaler()
    return scaler, setting(scaler, "factor", 7)


@case
def class_attribute_behind_a_property():
    kind = type("Kind", (Scaler,), {"factor": 1.0})
    return kind(), setting(kind, "factor", 3.0)


@case
def method_overridden_later():
    kind = type("Kind", (Scaler,), {})
    scaler = kind()
    return lambda x: scaler.apply(x), setting(kind, "apply", lambda self, x: -x)


@case
def static_and_class_methods():
    class Tools:
        rate = 2

        @classmethod
        def scaled(cls, x):
            return cls.inner(x)

        @staticmethod
        def inner(x):
            return x * Tools.rate

    return Tools.scaled, setting(Tools, "rate", 3)


@case
def object_made_within():
    rates = [2]

    class Local:
        def __init__(self):
            self.rate = rates[0]

    return lambda x: x * Local().rate, lambda: rates.insert(0, 5)


@case
def global_of_a_helper():
    module = module_of("k = 2\ndef helper(x): return x * k\ndef f(x): return helper(x) + 1")
    return module.f, setting(module, "k", 3)


@case
def global_in_a_comprehension():
    module = module_of("k = 2\ndef f(x): return sum([x * k for _ in range(2)])")
    return module.f, setting(module, "k", 3)


@case
def helper_redefined():
    module = module_of("def helper(x): return x\ndef f(x): return helper(x)")
    return module.f, setting(module, "helper", np.sin)


@case
def helper_reloaded_in_place():
    module = module_of("def helper(x): return x\ndef f(x): return helper(x)")
    return module.f, setting(module.helper, "__code__", (lambda x: -x).__code__)


@case
def attribute_of_a_module():
    config = module_of("scale = 2")
    return lambda x: x * config.scale, setting(config, "scale", 3)


@case
def helper_named_append():
    tools = module_of("k = 2\ndef append(x): return x * k")
    return lambda x: tools.append(x), setting(tools, "k", 3)


@case
def global_read_by_a_computed_name():
    module = module_of("k = 2\ndef f(x): return x * globals()['k']")
    return module.f, setting(module, "k", 3)


@case
def closure():
    k = 2

    def change():
        nonlocal k
        k = 3

    return lambda x: x * k, change


@case
def default():
    w = np.ones(2)
    return lambda x, w=w: x * w, lambda: w.fill(2)


@case
def keyword_default():
    def f(x, *, k=2):
        return x * k

    return f, lambda: f.__kwdefaults__.update(k=3)


@case
def attribute_of_a_function():
    def f(x):
        return x * f.k

    f.k = 2
    return f, setting(f, "k", 3)


@case
def partial():
    w = np.ones(2)
    return functools.partial(np.multiply, w), lambda: w.fill(2)


@case
def within_other_transforms():
    w = np.ones(2)
    inner = ag.jit(lambda t: np.sum(t * t * w))
    return ag.vmap(ag.grad(inner)), lambda: w.fill(2)


@case
def slots():
    @dataclasses.dataclass(slots=True)
    class Settings:
        rate: float

    settings = Settings(2.0)
    return lambda x: x * settings.rate, setting(settings, "rate", 3.0)


@case
def equal_dataclass_with_other_contents():
    @dataclasses.dataclass
    class Layer:
        size: int
        w: ag.Variable = dataclasses.field(compare=False)

    layers = [Layer(2, ag.variable(1.0))]
    return lambda x: x * layers[0].w, lambda: layers.__setitem__(0, Layer(2, ag.variable(5.0)))


@case
def attribute_with_a_computed_name():
    settings, key = argparse.Namespace(rate_a=2), "a"
    return lambda x: x * getattr(settings, "rate_" + key), setting(settings, "rate_a", 3)


@case
def attribute_that_was_missing():
    settings = types.SimpleNamespace()
    return lambda x: x * getattr(settings, "rate", 1), setting(settings, "rate", 3)


@case
def attribute_whose_absence_was_caught():
    scaler = Scaler()

    def f(x):
        try:
            return x * scaler.rate
        except AttributeError:
            return x

    return f, setting(scaler, "rate", 3)


@case
def attribute_set_only_on_one_branch():
    class Lazy:
        rate, reset = 2, False

        def __call__(self, x):
            if self.reset:
                self.rate = 1
            return x * self.rate

    lazy = Lazy()
    return lazy, setting(lazy, "rate", 3)


@case
def nested_containers():
    settings = {"rates": [(1, collections.deque([2]))]}
    return lambda x: x * settings["rates"][0][1][-1], lambda: settings["rates"][0][1].append(3)


@case
def long_list():
    rates = [*map(float, range(100))]
    return lambda x: x * rates[70], lambda: rates.__setitem__(70, 0.5)


@case
def chained_mappings():
    defaults = {"rate": 2}
    settings = collections.ChainMap({}, defaults)
    return lambda x: x * settings["rate"], lambda: defaults.update(rate=3)


@case
def bound_method_of_a_dict():
    settings = {"rate": 2}
    look_up = settings.get
    return lambda x: x * look_up("rate"), lambda: settings.update(rate=3)


@case
def context_variable():
    rate = contextvars.ContextVar("rate", default=2)
    return lambda x: x * rate.get(), lambda: rate.set(3)


@case
def thread_local():
    local = threading.local()
    local.rate = 2
    return lambda x: x * local.rate, setting(local, "rate", 3)


@case
def field_that_only_a_comparison_reads():
    @dataclasses.dataclass
    class Settings:
        rate: int

    settings, usual = Settings(1), Settings(1)
    return lambda x: x if settings == usual else -x, setting(settings, "rate", 2)


@case
def sign_of_zero():
    zero = [0.0]
    return lambda x: x * np.copysign(1, zero[0]), lambda: zero.__setitem__(0, -0.0)


@case
def equal_number_of_another_type():
    one = {"one": 1}
    return lambda x: x * len(str(one["one"])), lambda: one.update(one=True)


@case
def read_only_view_of_a_writable_array():
    base = np.ones(1)
    view = np.broadcast_to(base, (10**6, 10**6))
    return lambda x: x * view[0, :2], lambda: base.fill(2)


@case
def large_read_only_view_of_a_writable_array():
    base = np.ones(10**5)
    view = base[::-1][1:]
    view.flags.writeable = False
    return lambda x: x * view[0], lambda: base.fill(2)


@case
def large_read_only_view_of_a_bytearray():
    memory = bytearray(10**5)
    view = np.frombuffer(memoryview(memory).toreadonly(), np.uint8)
    return lambda x: x * view[0], lambda: memory.__setitem__(0, 2)


@case
def large_read_only_view_of_a_writable_map():
    memory = mmap.mmap(-1, 10**5)
    view = np.ndarray(10**5, np.uint8, memory)
    view.flags.writeable = False
    return lambda x: x * view[0], lambda: memory.write_byte(2)


@case
def eval_under_another_name():
    module = module_of("k = 2\ndef f(x): return x * run('k')", run=eval)
    return module.f, setting(module, "k", 3)


@case
def read_only_array_made_writable():
    w = np.ones(2)
    w.flags.writeable = False
    return lambda x: x * w, lambda: (w.setflags(write=True), w.fill(2))


@case
def read_only_array_with_an_earlier_view():
    w = np.ones(2)
    view, w.flags.writeable = w[:], False
    return lambda x: x * w, lambda: view.fill(2)


@case
def attribute_read_by_an_attrgetter():
    settings = SimpleNamespace(inner=SimpleNamespace(gain=1.0))
    get = operator.attrgetter("inner.gain")
    return lambda x: x * get(settings), lambda: setattr(settings.inner, "gain", 2.0)


@case
def method_called_by_a_methodcaller():
    class Settings:
        def total(self, extra):
            return self.gain + extra[0]

    settings, extra = Settings(), [0.0]
    settings.gain, call = 1.0, operator.methodcaller("total", extra=extra)
    return lambda x: x * call(settings), lambda: setattr(settings, "gain", 2.0)


@case
def function_within_a_ufunc():
    gains = [1.0]
    scaled = np.frompyfunc(lambda value: value * gains[0], 1, 1)
    return lambda x: x * scaled(3.0), lambda: gains.__setitem__(0, 2.0)


@case
def last_element_of_a_long_column():
    table = np.ones((20_000, 3))
    column = table[:, 1]
    return lambda x: x * column.sum(), lambda: table.__setitem__((-1, 1), 5)


@case
def array_reshaped_in_place():
    w = np.arange(4.0).reshape(1, 4)
    return lambda x: x * w[0].sum(), lambda: w.resize((2, 2), refcheck=False)


@case
def mask_of_an_array():
    w = np.ma.array([1.0, 5.0], mask=[False, False])
    return lambda x: x * w.sum(), lambda: w.__setitem__(1, np.ma.masked)


@case
def array_of_objects():
    w = np.array([2, "a"], dtype=object)
    return lambda x: x * w[0], lambda: w.__setitem__(0, 3)


@case
def data_frame():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["p", "q"]})
    return lambda x: x * frame["a"].to_numpy(), lambda: frame.loc.__setitem__((0, "a"), 9.0)


@case
def object_of_another_library():
    line = scipy.interpolate.PPoly(np.ones((2, 1)), [0.0, 1.0])
    return lambda x: x * line(0.5), lambda: line.c.fill(3)


@case
def value_of_a_variable():
    v = ag.variable(2.0)
    return lambda x: x * float(v.value), setting(v, "value", 3.0)


@case
def evaluated_node():
    v = ag.variable(2.0)
    square = v * v
    return lambda x: x * ag.evaluate(square), setting(v, "value", 3.0)


@case
def prediction_of_a_model():
    model = nn.MLP([2, 2], seed=0)
    return lambda x: x * model.predict(X[None])[0], setting(model.layers[0].bias, "value", [1, 1])


@case
def rule_of_an_op():
    rates = [2.0]

    class Steep(ag.Op):
        def expand(self, x):
            return x * rates[0]

    return Steep(), lambda: rates.insert(0, 3.0)


@case
def activation_of_a_layer():
    model = nn.MLP([2, 3, 1], seed=0)
    return model, setting(model.layers[0], "activation", "sigmoid")


@case
def variable_added_to_a_module():
    model = nn.Dense(2, 1, seed=0)

    def penalty(x):
        return x * sum(np.sum(p**2) for p in model.parameters().values())

    return penalty, setting(model, "extra", {"scale": ag.variable(3.0)})


@case
def frozen_variable():
    v = ag.variable(2.0)
    return lambda x: x * v if v.trainable else x, setting(v, "trainable", False)


def in_python(f):
    result = f(X)
    return ag.evaluate(result) if isinstance(result, ag.Node) else result


@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_a_change_is_followed(make):
    f, change = make()
    jitted, before = ag.jit(f), in_python(f)
    for _ in range(3):
        assert_allclose(jitted(X), before, rtol=1e-6)
    change()
    result, after = jitted(X), in_python(f)
    assert not np.allclose(before, after)
    assert_allclose(result, after, rtol=1e-6)


@pytest.mark.parametrize("name", sorted(CASES.keys() - ALWAYS_TRACED))
def test_a_snapshot_holds_until_the_change(name):
    f, change = CASES[name]()
    f(X)
    snapshot = ag.Snapshot(f)
    snapshot.trace(lambda: f(X))
    assert snapshot.holds()
    change()
    assert not snapshot.holds()


def test_a_helper_of_ones_own_may_be_called_eval():
    module = module_of("def eval(x): return 2 * x\ndef f(x): return eval(x)")
    assert ag.Snapshot(module.f).holds()


def test_a_jitted_method_follows_its_object():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray

        @ag.jit
        def apply(self, x):
            return x * self.w

    m, other = Model(np.ones(2)), Model(np.zeros(2))
    assert (m.apply(X).tolist(), other.apply(X).tolist()) == ([1, 2], [0, 0])
    m.w = m.w * 5
    assert m.apply(X).tolist() == Model.apply(m, X).tolist() == [5, 10]


def test_attributes_of_an_argument_are_followed_under_every_signature():
    f, scaler = ag.jit(lambda s, x: s.apply(x)), Scaler()
    assert (f(scaler, X).tolist(), f(scaler, 1.0).tolist()) == ([4, 8], [4, 4])
    scaler.w *= 2
    assert (f(scaler, X).tolist(), f(scaler, 1.0).tolist()) == ([8, 16], [8, 8])


def test_a_module_imported_within_the_function_is_followed(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("scale = 2")
    monkeypatch.syspath_prepend(tmp_path)

    @ag.jit
    def f(x):
        from late_settings import scale

        return x * scale

    assert f(1.0) == 2
    sys.modules["late_settings"].scale = 3
    assert f(1.0) == 3
    sys.modules.pop("late_settings").scale = 4


def test_a_widened_model_is_followed():
    model, rows = nn.MLP([2, 3, 1], seed=0), np.float32([[1, 2]])
    f = ag.jit(lambda x: model(x))
    f(rows)
    nn.widen(model, 0, 5)
    for parameter in model.parameters().values():
        parameter.value = parameter.value + 1
    assert_allclose(f(rows), model.predict(rows), rtol=1e-6)


@pytest.mark.parametrize("base", [object, nn.Module])
def test_what_the_code_never_reads_costs_no_trace_and_no_copy(base):
    class Model(base):
        def __init__(self):
            self.w, self.rate, self.unused = ag.variable(X), float("nan"), np.zeros(10**7)
            self.log, self.calls, self.counts, self.epoch = [], 0, {"traces": 0}, 0

        def apply(self, x):
            self.calls += 1
            self.counts["traces"] += 1
            self.log.append(x.shape)
            self.hidden = x * self.w
            return np.where(np.isnan(self.rate), self.hidden, 0)

    model = Model()
    model.hidden = None
    f = ag.jit(model.apply)
    tracemalloc.start()
    ag.Snapshot(model.apply)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.unused.nbytes / 10
    for epoch in range(4):
        model.epoch, model.rate, model.unused[0] = epoch, float("nan"), epoch
        model.w.value = X * epoch
        model.log.append(epoch)
        assert_array_equal(f(X), X * X * epoch)
    assert model.calls == 1


def test_a_function_of_its_arguments_has_nothing_to_check():
    pure = module_of("def f(x): return np.sum(ag.relu(x) * len(x))", np=np, ag=ag).f
    assert ag.Snapshot(pure).empty
    assert ag.Snapshot(ag.value_and_grad(pure)).empty
    assert not ag.Snapshot(lambda x: x * X).empty


@pytest.mark.parametrize(
    "read",
    [lambda: os.environ["GAIN"], lambda: os.getenv("GAIN"), functools.partial(os.getenv, "GAIN")],
)
def test_an_environment_variable_is_watched(read, monkeypatch):
    f = ag.jit(lambda x: x * float(read()))
    for gain in (2, 3):
        monkeypatch.setenv("GAIN", str(gain))
        assert f(np.ones(())) == gain


def test_arrays_are_copied_once_and_large_read_only_ones_never():
    writable, fixed = np.ones(10**6), np.ones(10**6)
    fixed.flags.writeable = False
    tracemalloc.start()
    snapshots = [ag.Snapshot(lambda: (writable, fixed)) for _ in range(5)]
    assert all(snapshot.holds() for snapshot in snapshots)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert writable.nbytes < peak < 1.2 * writable.nbytes


def test_a_function_that_changes_what_it_reads_runs_on_every_call():
    count, numbers = 0, itertools.count(1)

    @ag.jit
    def counted(x):
        nonlocal count
        count += 1
        return x * (count // 2)

    taking = ag.jit(lambda x: x * next(numbers))
    assert [counted(1.0) for _ in range(5)] == [0, 1, 1, 2, 2]
    assert [taking(1.0) for _ in range(3)] == [1, 2, 3]


def test_a_cache_filled_by_the_first_trace_settles():
    cache, traces = {}, []

    @ag.jit
    def f(x):
        traces.append(x.shape)
        return x * cache.setdefault("w", np.ones(2))

    assert all(f(X).tolist() == [1, 2] for _ in range(5))
    cache["w"] = np.zeros(2)
    assert f(X).tolist() == [0, 0]
    assert len(traces) == 3


def test_a_node_kept_from_the_last_trace_causes_no_other():
    kept, traces = types.SimpleNamespace(hidden=None), []

    def first_layer(x):
        kept.hidden = 2 * x

    @ag.jit
    def f(x):
        traces.append(x.shape)
        first_layer(x)
        return kept.hidden + 1

    assert all(f(X).tolist() == [3, 5] for _ in range(6))
    assert len(traces) == 2


def test_old_values_are_let_go():
    f, alive = ag.jit(lambda x: x * w[0]), []
    for step in range(12):
        w = np.full(3, float(step))
        alive.append(weakref.ref(w))
        assert f(np.ones(1 + step % 3))[0] == step
    gc.collect()
    assert sum(ref() is not None for ref in alive) <= 3


def test_predicting_and_new_weights_leave_a_models_snapshot_whole():
    class Reflective(nn.Module):
        def __init__(self):
            self.layer0 = nn.Dense(2, 1, seed=0)

        def forward(self, x, training):
            return getattr(self, f"layer{len(x.shape) - 2}")(x, training)

    model = Reflective()
    snapshot = ag.Snapshot(model)
    model.predict(X[None])
    model.layer0.bias.value = [3]
    assert snapshot.holds()
    model.layer0.activation = "relu"
    assert not snapshot.holds()


def test_a_long_chain_of_objects_needs_no_recursion():
    first = last = types.SimpleNamespace(rate=2)
    for _ in range(3000):
        first = types.SimpleNamespace(following=first)
    snapshot = ag.Snapshot(first, names=["following", "rate"])
    assert snapshot.holds()
    last.rate = 3
    assert not snapshot.holds()


GENERATOR, LEGACY, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
DRAW, DISTRIBUTION = GENERATOR.normal, scipy.stats.norm()
DRAWS = {
    "Generator": lambda x: x + GENERATOR.normal(size=2),
    "bound method": lambda x: x + DRAW(),
    "RandomState": lambda x: x + LEGACY.randn(2),
    "np.random": lambda x: x + np.random.randn(2),
    "random": lambda x: x if random.random() < 2 else -x,
    "Random": lambda x: x + PYTHONS.gauss(0, 1),
    "unseeded": lambda x: x + np.random.default_rng().normal(),
    "spawned": lambda x: x + GENERATOR.spawn(1)[0].normal(),
    "scipy": lambda x: x + scipy.stats.norm.rvs(),
    "frozen distribution": lambda x: x + DISTRIBUTION.rvs(),
    "under grad": ag.grad(lambda x: np.sum(x * GENERATOR.normal(size=2))),
}


@pytest.mark.parametrize("f", DRAWS.values(), ids=DRAWS)
def test_a_draw_from_numpy_or_python_is_refused(f):
    with pytest.raises(RuntimeError, match=r"ag\.normal"):
        ag.jit(f)(X)


def test_a_generator_with_a_fixed_seed_is_no_draw():
    def f(x):
        return x + np.random.default_rng(3).normal(size=2)

    assert_array_equal(ag.jit(f)(X), f(X))


def test_dropout_draws_afresh_without_another_trace():
    model, traces = nn.MLP([2, 50, 1], dropout=0.5, seed=0), []

    @ag.jit
    def f(x):
        traces.append(x.shape)
        return model(x, training=True)

    assert len({f(X).item() for _ in range(5)}) == 5
    assert len(traces) == 1


def test_other_transforms_follow_changes_and_a_pullback_keeps_its_moment():
    w, rate = np.ones(2), [0.0]

    def f(x):
        return np.sum(x * w / rate[0])

    rate[0] = 1.0
    slope, (_, pullback) = ag.grad(f), ag.vjp(f, X)
    assert slope(X).tolist() == [1, 1]
    w[:], rate[0] = 6, 2.0
    assert slope(X).tolist() == [3, 3]
    assert pullback(1.0)[0].tolist() == [1, 1]


def test_a_list_that_overrides_addition_is_watched_like_any_other():
    class Names(list):
        def __radd__(self, other):  # as the names of a pandas index do
            return tuple(other + list(self))

    scales = Names([2.0])
    scaled = ag.jit(lambda x: x * scales[0])
    assert scaled(1.0) == 2
    scales[0] = 3.0
    assert scaled(1.0) == 3


def test_a_function_may_name_a_type_variable():
    """From Python 3.12 on, it has room for attributes but no `__dict__`."""
    T = typing.TypeVar("T")
    assert_array_equal(ag.jit(lambda x: typing.cast(T, 2 * x))(X), 2 * X)
