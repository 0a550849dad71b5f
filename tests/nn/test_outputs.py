"""Whatever reads a model's outputs follows what they stand for, or refuses."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import autograd as ag
import nn

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2)).astype("float32")
X += np.sign(X) / 2
YES = (X[:, 0] > 0).astype(int)
LABELS = np.column_stack([X > 0, X[:, 0] < 0]).astype(int)
CLASSES = YES + (X > 0).all(axis=1)
ONE_HOT = np.eye(3)[CLASSES]


def trained(model, loss, y, steps=300):
    trainer = nn.Trainer(model, loss, nn.Adam(0.1), seed=0)
    trainer.fit(X, y, steps=steps, batch_size=None)
    return trainer


def accuracy_of(trainer, y):
    return trainer.evaluate(X, y, "accuracy")["accuracy"]


def exported_probabilities(model):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(nn.to_onnx(model, probabilities=True).SerializeToString())
    return session.run(["probabilities"], {"x": X})[0]


def written_out_sigmoid(z):
    return 1 / (1 + ag.exp(-z))


def written_out_softmax(z):
    weights = ag.exp(z - ag.max(z, axis=1, keepdims=True))
    return weights / ag.sum(weights, axis=1, keepdims=True)


def written_out_label_loss(z, y):
    p = written_out_sigmoid(z)
    return -ag.mean(y * ag.log(p) + (1 - y) * ag.log(1 - p))


def test_separate_labels_are_read_as_separate_labels(tmp_path):
    trainer = trained(nn.MLP([2, 3], seed=0), "binary_cross_entropy", LABELS, steps=1000)
    model = trainer.model
    nn.save(model, tmp_path / "model")
    reloaded, wrapped = nn.load(tmp_path / "model"), nn.Sequential("linear", model)
    for reader in (model, reloaded, wrapped):
        assert_allclose(reader.predict_proba(X), LABELS, atol=0.05)
    assert_allclose(exported_probabilities(model), LABELS, atol=0.05)
    one_wrong = LABELS.copy()
    one_wrong[:15, 2] ^= 1
    assert accuracy_of(trainer, LABELS) == 1
    assert accuracy_of(trainer, one_wrong) == 0.75
    assert ag.evaluate(nn.accuracy(model(X), one_wrong)) == 0.75


@pytest.mark.parametrize(
    "loss",
    [
        functools.partial(nn.binary_cross_entropy, label_smoothing=0.1),
        lambda z, y: 2 * nn.binary_cross_entropy(ag.cast(z, "float64").ravel(), y.ravel()),
        lambda z, y: nn.mse(ag.sigmoid(z), y),
        lambda z, y: ag.mean(ag.softplus((1 - 2 * y) * z)),
        lambda z, y: ag.mean(ag.log(1 + ag.exp(-((2 * y - 1) * z)))),
        lambda z, y: ag.mean(ag.logaddexp(0, z) - y * z),
        lambda z, y: ag.mean(ag.maximum(z, 0) - z * y + ag.log1p(ag.exp(-abs(z)))),
        written_out_label_loss,
    ],
)
def test_a_loss_of_labels_is_known_by_its_graph(loss):
    model = trained(nn.MLP([2, 4, 3], dropout=0.1, seed=0), loss, LABELS, steps=1).model
    assert_allclose(model.predict_proba(X), expit(model.predict(X)), atol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: nn.cross_entropy(z, y) + 1e-3 * ag.mean(z * z),
        lambda z, y: -ag.mean(y * ag.log(written_out_softmax(z))),
        lambda z, y: ag.mean(ag.log(ag.sum(ag.exp(z), axis=1)) - ag.sum(y * z, axis=1)),
    ],
)
def test_the_last_training_decides(loss):
    model = trained(nn.MLP([2, 3], seed=0), nn.binary_cross_entropy, LABELS, steps=1).model
    assert_allclose(model.predict_proba(X), expit(model.predict(X)), atol=1e-6)
    trained(model, loss, ONE_HOT, steps=1)
    assert_allclose(model.predict_proba(X), softmax(model.predict(X), axis=1), atol=1e-6)


def test_scoring_or_a_refused_fit_or_a_frozen_part_changes_no_kind():
    model = trained(nn.MLP([2, 3], seed=0), nn.binary_cross_entropy, LABELS, steps=1).model
    other = nn.Trainer(model, nn.cross_entropy)
    other.evaluate(X, CLASSES, "accuracy")
    with pytest.raises(ValueError, match="out of range"):
        other.fit(X, CLASSES + 1)
    model.freeze()
    trained(nn.MLP([2, 2]), lambda out, y: nn.mse(model(out), y), LABELS, steps=1)
    assert_allclose(model.predict_proba(X), expit(model.predict(X)), atol=1e-6)


@pytest.mark.parametrize("way", ["minimize", "apply", "objective", "stream", "by hand"])
def test_every_way_of_training_shows_the_kind(way):
    class OwnObjective(nn.Trainer):
        def objective(self, x, y, weights=None):
            return (nn.binary_cross_entropy(self.model(x), y),) * 2

    model = nn.MLP([2, 3], seed=0)
    if way != "by hand":
        nn.cross_entropy(model(X), CLASSES)  # the training, which comes later, overrules this
    loss = nn.binary_cross_entropy(model(X), LABELS)
    if way == "minimize":
        nn.SGD().minimize(loss)
    elif way == "apply":
        nn.SGD().apply({v: ag.gradients(loss, v) for v in model.parameters().values()})
    elif way == "objective":
        OwnObjective(model).fit(X, LABELS)
    elif way == "by hand":
        steps = {v: v - ag.gradients(loss, v) for v in model.parameters().values()}
        ag.function([], loss, updates=steps)()
    else:
        trainer = nn.Trainer(model, "binary_cross_entropy")
        trainer.fit([(X, LABELS)], validation=(X, LABELS), metrics="accuracy")
    assert_allclose(model.predict_proba(X), expit(model.predict(X)), atol=1e-6)


@pytest.mark.parametrize(
    "last", ["sigmoid", written_out_sigmoid, lambda z: ag.cast(ag.sigmoid(z), "float64")[:, 0]]
)
def test_a_last_sigmoid_gives_probabilities_already(last):
    trainer = trained(nn.Sequential(nn.MLP([2, 1], seed=0), last), nn.mse, YES)
    model = trainer.model
    assert accuracy_of(trainer, YES) == ag.evaluate(nn.accuracy(model(X), YES)) == 1
    assert_array_equal(model.predict_proba(X), model.predict(X))
    assert_allclose(exported_probabilities(model), model.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("softmax", lambda z: softmax(z, axis=1)),
        (written_out_softmax, lambda z: softmax(z, axis=1)),
        (lambda z: ag.softmax(z)[:, 1], lambda z: softmax(z, axis=1)[:, 1]),
        (lambda z: ag.exp(ag.log_softmax(z)), lambda z: softmax(z, axis=1)),
        (lambda z: ag.log(ag.sigmoid(z)), expit),
        (lambda z: 1 - ag.sigmoid(z), lambda z: expit(-z)),
        (lambda z: ag.clip(ag.sigmoid(z), 0.2, 0.8), lambda z: expit(z).clip(0.2, 0.8)),
    ],
)
def test_an_untrained_model_is_read_by_its_last_op(last, expected):
    body = nn.MLP([2, 3], seed=0)
    assert_allclose(nn.Sequential(body, last).predict_proba(X), expected(body.predict(X)), 1e-5)


@pytest.mark.parametrize("y", [YES, 2 * YES - 1, ONE_HOT, LABELS])
def test_numbers_are_scored_by_the_nearer_target_and_give_no_probabilities(y):
    trainer = trained(nn.MLP([2, 16, y[0].size], "tanh", seed=0), nn.mse, y)
    assert accuracy_of(trainer, y) == 1
    for refused in (lambda m: m.predict_proba(X), exported_probabilities):
        with pytest.raises(ValueError, match=r"plain numbers.*output_kind"):
            refused(trainer.model)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: ag.mean(ag.relu(1 - (2 * y - 1) * z[:, 0])),
        lambda z, y: nn.mse(ag.softplus(z), y),
        lambda z, y: nn.mse(z, 2 * y - 1),
        lambda z, y: nn.binary_cross_entropy(z / 3, y),
    ],
)
def test_what_no_loss_shows_is_refused_until_it_is_set(loss, tmp_path):
    trainer = trained(nn.MLP([2, 1], seed=0), loss, YES, steps=50)
    model = trainer.model
    for refused in (lambda: model.predict_proba(X), lambda: accuracy_of(trainer, YES)):
        with pytest.raises(ValueError, match="output_kind"):
            refused()
    with pytest.raises(ValueError, match="choose from class_logits"):
        model.output_kind = "logits"
    model.output_kind = "label_logits"
    trainer.fit(X, YES)
    assert accuracy_of(trainer, YES) == np.mean((model.predict(X)[:, 0] > 0) == YES)
    nn.save(model, tmp_path / "model")
    assert_allclose(nn.load(tmp_path / "model").predict_proba(X), expit(model.predict(X)), 1e-5)


def test_outputs_that_were_changed_after_their_activation_are_refused():
    blend = nn.Sequential(nn.MLP([2, 3]), lambda z: (ag.softmax(z) + ag.softmax(2 * z)) / 2)
    cut = trained(nn.Sequential(nn.MLP([2, 3]), "sigmoid"), nn.mse, LABELS, steps=1).model
    cut.layers.pop()
    for model in (blend, cut):
        with pytest.raises(ValueError, match="output_kind"):
            model.predict_proba(X)


def test_accuracy_refuses_targets_that_its_reading_cannot_score():
    with pytest.raises(ValueError, match=r"sums to 2.*label_logits"):
        ag.evaluate(nn.accuracy([[3.0, 2.0, -1.0]], [[1, 1, 0]]))
    with pytest.raises(ValueError, match="for no, not 2"):
        ag.evaluate(nn.accuracy([-1.0, 1.0], [1, 2]))
    with pytest.raises(ValueError, match="may be probabilities or logits"):
        nn.accuracy([0.4, 0.6], [0, 1])
    assert ag.evaluate(nn.accuracy([0.4, 0.6], [0, 1], kind="label_probabilities")) == 1


@pytest.mark.parametrize(
    ("last", "loss", "y"),
    [
        ("softmax", nn.cross_entropy, CLASSES),
        (written_out_softmax, lambda z, y: nn.cross_entropy(z, y), ONE_HOT),
        ("sigmoid", nn.binary_cross_entropy, LABELS),
        (lambda z: ag.log(ag.sigmoid(z)), nn.binary_cross_entropy, LABELS),
    ],
)
def test_a_last_softmax_or_sigmoid_is_applied_once(last, loss, y):
    bare = trained(nn.MLP([2, 3], seed=0), loss, y, steps=20)
    capped = trained(nn.Sequential(nn.MLP([2, 3], seed=0), last), loss, y, steps=20)
    assert_allclose(capped.history.loss, bare.history.loss, rtol=1e-4)
    assert_allclose(capped.model.predict_proba(X), bare.model.predict_proba(X), atol=1e-4)
    far = -1000 * X  # where the right answer's probability rounds to 0
    scores = [trainer.evaluate(far, y, "accuracy") for trainer in (bare, capped)]
    assert scores[1] == pytest.approx(scores[0], rel=1e-4)


def test_probabilities_without_logits_go_into_the_loss_as_they_are():
    model = nn.Sequential(nn.MLP([2, 3], seed=0), lambda z: z * z / (z * z).sum(1, keepdims=True))
    model.output_kind = "class_probabilities"
    expected = -np.log(model.predict(X)[np.arange(60), CLASSES]).mean()
    assert_allclose(ag.evaluate(nn.cross_entropy(model(X), CLASSES)), expected, rtol=1e-5)
    assert_allclose(nn.Trainer(model, "cross_entropy").evaluate(X, CLASSES)["loss"], expected, 1e-5)


@pytest.mark.parametrize(
    ("layer", "loss", "message"),
    [
        (nn.Dense(2, 3, "sigmoid"), nn.cross_entropy, "leave the sigmoid out"),
        (nn.Dense(2, 3, "softmax"), nn.binary_cross_entropy, "leave the softmax out"),
        (nn.Dense(2, 3, "sigmoid", 0.5, seed=0), nn.binary_cross_entropy, "dropout after them"),
    ],
)
def test_a_last_layer_that_contradicts_the_loss_is_refused(layer, loss, message):
    with pytest.raises(ValueError, match=message):
        trained(layer, loss, ONE_HOT)


@pytest.mark.parametrize("loss", [nn.binary_cross_entropy, written_out_label_loss])
def test_a_saved_trainer_whose_model_holds_no_kind_goes_by_its_loss(loss):
    trainer = trained(nn.MLP([2, 3], seed=0), loss, LABELS, steps=1)
    data, arrays = ag.to_data(trainer, nn.files.schema.KNOWN)
    del data["version"]  # as in format 1
    for record in data["records"]:
        record.get("state", {}).pop("trained_kind", None)
    model = nn.files.format_1.read(data, arrays, [written_out_label_loss]).model
    assert_allclose(model.predict_proba(X), expit(model.predict(X)), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_the_model_of_an_estimator_is_read_as_the_estimator_is(solver):
    pytest.importorskip("sklearn")
    estimator = nn.estimators.MLPClassifier(4, solver=solver, max_iter=2).fit(X, LABELS)
    assert_allclose(estimator.model_.predict_proba(X), estimator.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_class_weights_in_the_loss_treat_one_hot_rows_as_labels(smoothing):
    logits = np.log([[0.25, 0.75], [0.5, 0.5]])
    loss = functools.partial(nn.cross_entropy, class_weights=[2, 30], label_smoothing=smoothing)
    for_labels, for_rows = ag.evaluate([loss(logits, [0, 1]), loss(logits, np.eye(2))])
    assert_allclose(for_rows, for_labels)
    if not smoothing:
        assert_allclose(for_rows, (2 * np.log(4) + 30 * np.log(2)) / 32)
