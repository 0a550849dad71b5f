"""Whatever is saved comes back as it was, or is refused before an older file is touched."""

import collections
import dataclasses
import enum
import functools
import pickle
import types
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import autograd as ag
import nn

X = np.sin(np.arange(24.0)).reshape(8, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def reloaded(thing, path, custom=None):
    nn.save(thing, path)
    return nn.load(path, custom)


class Holder(nn.Module):
    def __init__(self, held):
        self.held = held

    def forward(self, x, training):
        return x * self.held


class Mode(enum.IntEnum):
    FAST = 1


class Unit(enum.StrEnum):
    TANH = "tanh"


class Parts(enum.Flag):
    WEIGHT, BIAS = 1, 2


class Sizes(NamedTuple):
    rows: int
    columns: int = 2


class Box(NamedTuple):
    side: int

    def area(self):
        return self.side**2


OWN = [Holder, Mode, Unit, Parts, Sizes, Box]
CODES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 M8[s] m8[ms] U3 S3"
VALUES = [
    *[np.array([3]).astype(code)[0] for code in CODES.split()],
    *(np.float32("nan"), np.float64(-0.0), np.uint64(2**64 - 1), np.str_("")),
    *(np.dtype("float16"), np.dtype(">f4"), np.float32, float),
    *(Mode.FAST, Unit.TANH, Parts.WEIGHT | Parts.BIAS, Sizes(1), Box(2)),
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, a=[1]),
    collections.Counter("abb"),
    {np.int64(1): [np.float32(2)]},
    *([0.1, np.inf] * 100, (1, -(2**63)) * 100, [True] * 200, [np.float32(0.1)] * 200),
    *([1, 1.0] * 100, [2**63] * 200, [np.float64(1), 1.0] * 100, ["a"] * 200),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: f"{value!r:.30}")
def test_a_value_keeps_its_type(value, path):
    loaded = reloaded(Holder(value), path, OWN).held
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


@pytest.mark.parametrize("code", [*CODES.split(), ">f4", ">i8", ">U2", "O", "T"])
def test_an_array_keeps_its_dtype(code, path):
    whole = np.arange(12).reshape(3, 4).astype(code)
    arrays = [whole, whole.T, whole[::-2, 1::2], whole[1, 1, ...], whole[:0]]
    for loaded, array in zip(reloaded(arrays, path), arrays, strict=True):
        assert type(loaded) is np.ndarray and loaded.flags.writeable
        assert_array_equal(loaded, array, strict=True)


def test_an_array_of_objects_keeps_each(path):
    array = np.fromiter([2**53 + 1, (1, 2), [3], None], object)
    assert reloaded(array, path).tolist() == array.tolist()


def test_an_int_of_any_size_is_kept(path):
    numbers = [10**5000, -(2**64), 2**64 - 1]
    assert reloaded(numbers, path) == numbers


def test_a_float64_attribute_still_widens_the_output(path):
    model, x = Holder(np.float64(0.1)), ag.constant(X, "float32")
    assert_array_equal(
        *(ag.evaluate(m(x)) for m in (reloaded(model, path, OWN), model)), strict=True
    )


def test_a_named_tuple_needs_its_class_only_for_its_methods(path):
    sizes = reloaded(Sizes(5), path)
    assert (sizes.rows, sizes.columns, sizes) == (5, 2, (5, 2))
    assert pickle.loads(pickle.dumps(sizes)).rows == reloaded(sizes, path).rows == 5
    with pytest.raises(ValueError, match="other fields"):
        nn.load(path, {"Sizes": Box})
    with pytest.raises(ValueError, match=r"uses 'Box'.*custom="):
        reloaded(Box(2), path)


@pytest.mark.parametrize(
    "shared", [[1], [0.5] * 200, {"a": 1}, np.ones(3), np.random.default_rng(0)], ids=type
)
def test_what_two_modules_share_stays_shared(shared, path):
    first, second, alone = reloaded([Holder(shared), Holder(shared), shared], path, OWN)
    assert first.held is second.held is alone


def test_a_generator_spawns_the_children_that_it_would_have(path):
    generator = np.random.default_rng(5).spawn(2)[1]
    generator.spawn(1)
    assert reloaded(generator, path).spawn(1)[0].random() == generator.spawn(1)[0].random()


def test_a_gradient_saved_before_its_loss_keeps_its_origin(path):
    w = ag.variable(X)
    loss = ag.sum(ag.sin(w))
    (gradient,) = ag.gradients(loss, [w])
    gradient, loss = reloaded((gradient, loss), path)
    assert any(node.origin is loss for node in ag.topological_order(gradient))


class Slotted(nn.Module):
    __slots__ = ("__gain", "unset")

    def __init__(self):
        self.__gain = ag.variable(3.0)

    def forward(self, x, training):
        return x * self.__gain


class SlottedChild(Slotted):
    __slots__ = "shift"

    def __init__(self):
        super().__init__()
        self.shift, self.layer = 2.0, nn.Dense(3, 3, seed=0)

    def forward(self, x, training):
        return self.layer(super().forward(x, training) + self.shift)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Frozen(nn.Module):
    layer: nn.Dense

    def forward(self, x, training):
        return self.layer(x)


@dataclasses.dataclass(eq=False)
class WithDefault(nn.Module):
    unit: object = nn.gelu

    def forward(self, x, training):
        return self.unit(x)


class SlottedOp(ag.Op):
    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount

    def expand(self, x):
        return x + self.amount


@pytest.mark.parametrize(
    "model",
    [SlottedChild(), Frozen(nn.Dense(3, 2, seed=0)), WithDefault(nn.elu), SlottedOp(2.0)],
    ids=lambda model: type(model).__name__,
)
def test_attributes_are_kept_wherever_a_class_puts_them(model, path):
    loaded = reloaded(model, path, [type(model)])
    assert_array_equal(ag.evaluate(loaded(X)), ag.evaluate(model(X)), strict=True)
    assert not hasattr(loaded, "unset")


class Typed(Holder, Generic[TypeVar("T")]):
    pass


def test_a_generic_module_is_saved(path):
    assert reloaded(Typed[int](2), path, [Typed]).held == 2


class Parameter(ag.Variable):
    pass


class ListOp(ag.Op, list):
    pass


def subclass_of(base, *arguments):
    return type("Own", (base,), {})(*arguments)


def with_attribute(thing, name, value):
    setattr(thing, name, value)
    return thing


REFUSED = {
    "list": subclass_of(list, [1]),
    "dict": subclass_of(dict),
    "tuple": subclass_of(tuple, [1]),
    "str": subclass_of(str, "a"),
    "int": subclass_of(int, 1),
    "float": subclass_of(float, 1),
    "partial": subclass_of(functools.partial, nn.mse),
    "partial with state": with_attribute(functools.partial(nn.mse), "scale", 2),
    "read-only mapping": types.MappingProxyType({}),
    "masked array": np.ma.array([1.0, 2.0]),
    "array": np.ones(2).view(type("Own", (np.ndarray,), {})),
    "long double": np.ones(2, np.longdouble),
    "variable": Parameter(1.0),
    "op that is a list": ListOp([1]),
    "bound method": nn.Standardize(X).inverse,
    "replaced method": with_attribute(nn.Dense(1, 1), "forward", nn.gelu),
    "name that is no text": with_attribute(ag.variable(1.0), "name", 3),
    "impossible shape": ag.placeholder((2**30, 2**30)),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_not_come_back_is_refused(case, path):
    nn.save(["old"], path)
    with pytest.raises((TypeError, ValueError), match=r"cannot|not an attribute|text|that large"):
        nn.save(Holder(REFUSED[case]), path)
    assert (nn.load(path), list(path.parent.iterdir())) == (["old"], [path])


def test_a_refusal_says_where_the_thing_is(path):
    with pytest.raises(TypeError, match=r"(?s)of type set.*attribute held of a Holder"):
        nn.save(Holder([{1}]), path)


def test_two_classes_of_one_name_are_not_confused(path):
    twin = type("Holder", (Holder,), {})
    nn.save(Holder(1), path)
    with pytest.raises(ValueError, match="two different"):
        nn.load(path, [Holder, twin])
    with pytest.raises(ValueError, match="two different"):
        nn.save([Holder(1), twin(1)], path)
    nn.save([Holder(1), twin(1)], path, {"twin": twin})
    assert [*map(type, nn.load(path, {"Holder": Holder, "twin": twin}))] == [Holder, twin]


SCALE = ag.variable(1.0, name="scale")


def scaled_loss(output, target, scale):
    return nn.mse(output * scale, target)


def loss_of_a_global(output, target):
    return scaled_loss(output, target, SCALE)


class WithClassVariable(Holder):
    held = SCALE


def test_a_variable_that_only_a_function_holds_is_not_lost_unnoticed(path):
    own = [ag.variable(1.0, name="scale")]
    for loss in (
        loss_of_a_global,
        ag.jit(loss_of_a_global),
        lambda o, y: scaled_loss(o, y, own[0]),
    ):
        trainer = nn.Trainer(nn.Dense(3, 3, seed=0), loss)
        trainer.fit(X, X)
        with pytest.raises(ValueError, match=r"lose the trainable .*'scale'.*functools.partial"):
            nn.save(trainer, path)
    with pytest.raises(ValueError, match="lose the trainable"):
        nn.save(WithClassVariable.__new__(WithClassVariable), path)


def test_a_variable_given_to_the_loss_by_partial_trains_on(path):
    loss = functools.partial(scaled_loss, scale=ag.variable(1.0))
    trainer = nn.Trainer(nn.Dense(3, 3, seed=0), loss, nn.Adam(0.1), seed=0)
    trainer.fit(X, X, epochs=3)
    resumed = reloaded(trainer, path, [scaled_loss])
    assert resumed.fit(X, X, epochs=3).loss == trainer.fit(X, X, epochs=3).loss


def test_a_loss_that_reads_the_model_cannot_go_on_reading_the_old_one(path):
    model, teacher = nn.Dense(3, 3, seed=0), nn.Dense(3, 3, seed=1).freeze()

    def loss(output, target):
        return nn.mse(output, teacher(target)) + nn.l2_penalty(model)

    trainer = nn.Trainer(model, loss)
    trainer.fit(X, X)
    nn.save(trainer, path)
    expected = trainer.fit(X, X, epochs=3).loss
    with pytest.raises(ValueError, match="not the loaded one"):
        nn.load(path, [loss])
    model = None
    resumed = nn.load(path, [loss])
    model = resumed.model
    assert resumed.fit(X, X, epochs=3).loss == expected


class Copying(Holder):
    def __init__(self):
        self.held = ag.variable(SCALE.value)


def test_a_class_may_start_from_variables_that_are_not_saved(path):
    assert reloaded(Copying(), path, [Copying]).held.value == SCALE.value


def test_a_history_of_5_million_epochs_is_saved_as_an_array(path):
    trainer = nn.Trainer(nn.Dense(1, 1))
    trainer.history.loss = (np.arange(1, 1001) / 7000).tolist() * 5000
    assert reloaded(trainer, path).history.loss == trainer.history.loss
    assert path.stat().st_size < 8 * 5_000_000 + 10_000


def test_the_structure_may_outgrow_the_header_of_safetensors(path):
    text = "a" * 100_000_001
    is_whole = reloaded([text], path) == [text]
    assert is_whole


def test_safetensors_reads_the_arrays(path):
    numbers = np.arange(600_006.0)
    values = [numbers.reshape(2, -1), numbers.reshape(-1, 3), numbers[:3].astype("int8"), X > 0]
    variables = [ag.variable(v, name=f"v{i}", trainable=False) for i, v in enumerate(values)]
    loaded, arrays = reloaded(variables, path), safetensors.numpy.load_file(path)
    for i, value in enumerate(values):
        assert_array_equal(arrays[f"{i}:v{i}"], value, strict=True)
        assert_array_equal(loaded[i].value, value, strict=True)


def test_plain_data_is_a_snapshot():
    variable = ag.variable(X)
    data, arrays = ag.to_data(variable)
    variable.value = 0 * X
    assert_array_equal(ag.from_data(data, arrays).value, X)
