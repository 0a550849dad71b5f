"""Slips with a table that would otherwise give a wrong model, or give data away."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import nn
from nn.estimators import ModuleClassifier
from nn.training.validation import split

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"amount": rng.normal(size=60), "shop": rng.choice([*"abc"], 60)})
TABLE["verdict"] = np.where(TABLE["amount"] + rng.normal(size=60) > 0.5, "fraud", "ok")
X, Y = TABLE[["amount", "shop"]], TABLE["verdict"]


def trainer_for(x, outputs=2):
    encoder = nn.TableEncoder(x)
    model = nn.Sequential(encoder, nn.Dense(encoder.width, outputs, seed=0))
    return nn.Trainer(model, "cross_entropy" if outputs > 1 else "binary_cross_entropy", seed=0)


@pytest.mark.parametrize("table", [TABLE, pl.DataFrame(TABLE.to_dict("list"))], ids=type)
@pytest.mark.parametrize("y", [Y, Y.to_numpy(), Y.tolist(), Y.to_frame(), pl.Series(Y.tolist())])
def test_a_target_among_the_inputs_is_refused_in_any_form(table, y):
    with pytest.raises(ValueError, match="y is the column 'verdict'"):
        trainer_for(table).fit(table, y)


def test_an_input_may_be_predicted_under_another_name():
    assert trainer_for(TABLE).fit(TABLE, Y.rename("copy")).loss


def test_a_label_in_another_letter_case_makes_no_class_of_its_own():
    y = Y.where(Y.index != 3, "Fraud")
    trainer = trainer_for(X, y.nunique())
    with pytest.raises(ValueError, match="'Fraud' and 'fraud', which differ only in letter case"):
        trainer.fit(X, y)
    trainer.model.classes = ["Fraud", "fraud", "ok"]
    assert trainer.fit(X, y).loss


def test_columns_in_unlike_orders_are_not_paired():
    with pytest.raises(ValueError, match="different orders"):
        nn.TableEncoder(X).predict({"amount": X["amount"], "shop": X["shop"].sort_values()})


def test_a_number_that_two_codes_could_stand_for_is_unseen():
    encoder = nn.TableEncoder({"code": ["007", "07", "008"]}, {"code": "code"}, unseen="error")
    assert_array_equal(encoder.predict({"code": [8]}), encoder.predict({"code": ["008"]}))
    with pytest.raises(ValueError, match="holds 7 in row 0"):
        encoder.predict({"code": [7]})


def test_texts_that_name_the_rows_reach_no_file(tmp_path):
    table = X.assign(email=[f"user{min(row, 58)}@example.org" for row in range(60)])
    with pytest.warns(UserWarning, match="column 'email' is left out"):
        model = trainer_for(table).model
    for write in nn.save, nn.to_onnx:
        write(model, tmp_path / "file")
        assert b"example.org" not in (tmp_path / "file").read_bytes()
    assert "email" in nn.TableEncoder(table, {"email": "category"}).wanted()


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("positive", ["fraud", 0])
def test_a_metric_scores_the_class_that_it_calls_positive(outputs, positive):
    trainer = trainer_for(X, outputs)
    trainer.fit(X, Y)
    plain = metrics.average_precision_score, metrics.f1_score
    found = trainer.evaluate(X, Y, [functools.partial(f, pos_label=positive) for f in plain])
    answers = 1 - trainer.model.predict_proba(X)[:, -1], trainer.model.predict_classes(X)
    for metric, answer in zip(plain, answers, strict=True):
        assert found[metric.__name__] == pytest.approx(metric(Y, answer, pos_label="fraud"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_an_empty_row_is_named_as_the_cause(frame):
    table = frame({"amount": [1.0, None, None], "shop": ["a", "b", " "]})
    with pytest.raises(ValueError, match="row 2 is empty"):
        nn.TableEncoder(X, unseen="error").predict(table)


def test_a_stray_space_makes_no_class_in_an_estimator():
    estimator = ModuleClassifier(lambda x, outputs: trainer_for(x, outputs).model)
    with pytest.raises(ValueError, match="'ok' and 'ok ', which differ only in spaces"):
        estimator.fit(X, Y.where(Y.index != 3, "ok "))


def weights_of(trainer):
    return [variable.value.tolist() for variable in trainer.model.parameters().values()]


def test_a_share_that_is_held_out_does_not_shape_the_training():
    x = X.assign(day=pd.date_range("2024-01-01", periods=60))
    y = X["amount"].to_numpy() ** 2

    def trained(table):
        encoder = nn.TableEncoder(table)
        trainer = nn.Trainer(nn.Sequential(encoder, nn.Dense(encoder.width, 1, seed=0)), seed=0)
        trainer.fit(table, y, epochs=3, validation=0.2)
        return trainer

    first = trained(x)
    rows, others = split(60, 0.2, None, first.batches.seed)
    assert first.model.layers[0].numeric[0].mean == pytest.approx(x["amount"][rows].mean())
    x.loc[others, "amount"] += 1000
    x.loc[others, "day"] += pd.Timedelta(days=30)
    assert weights_of(trained(x)) == weights_of(first)


@pytest.mark.parametrize(("rows", "measured"), [(45, 45), (30, 30), (29, 60), (60, 60)])
def test_a_first_fit_on_most_of_the_rows_measures_only_those(rows, measured, tmp_path):
    nn.save(trainer_for(X), tmp_path / "untrained")
    trainer = nn.load(tmp_path / "untrained")
    trainer.fit(X[:rows], Y[:rows])
    assert_array_equal(trainer.model.layers[0].predict(X), nn.TableEncoder(X[:measured]).predict(X))


def test_an_encoder_that_has_been_trained_on_stays_as_it_is():
    first = trainer_for(X)
    first.fit(X, Y)
    encoder, before = first.model.layers[0], first.model.predict(X)
    second = nn.Sequential(encoder, nn.Dense(encoder.width, 2))
    nn.Trainer(second, "cross_entropy").fit(X, Y, validation=0.5)
    assert_array_equal(first.model.predict(X), before)


def test_a_fit_that_is_refused_leaves_the_encoder_to_be_measured():
    trainer = trainer_for(X)
    with pytest.raises(ValueError, match="pass validation="):
        trainer.fit(X, Y, metrics="accuracy")
    trainer.fit(X[:40], Y[:40])
    assert trainer.model.layers[0].numeric[0].mean == pytest.approx(X["amount"][:40].mean())


def test_each_fold_measures_the_encoder_of_a_module_on_its_own_rows():
    fitted = ModuleClassifier(trainer_for(X).model, epochs=1).fit(X[:40], Y[:40])
    assert fitted.model_.layers[0].numeric[0].mean == pytest.approx(X["amount"][:40].mean())


@pytest.mark.parametrize(("name", "gap"), [("amount", np.nan), ("amount", None), ("shop", " ")])
def test_an_empty_column_is_refused_although_it_had_gaps(name, gap):
    table = X.where(np.c_[X.index % 7, X.index % 9] > 0)
    encoder, emptied = nn.TableEncoder(table), table.assign(**{name: gap})
    with pytest.raises(ValueError, match=f"column '{name}' is empty in all 60 rows"):
        encoder.predict(emptied)
    few = encoder.predict(emptied[:9])
    encoder.unseen = "allow"
    assert_array_equal(encoder.predict(emptied)[:9], few)


def test_a_stretch_of_gaps_in_the_encoders_own_frame_can_be_read_alone():
    table = X.assign(amount=X["amount"].where(X.index >= 25))
    encoder = nn.TableEncoder(table)
    assert_array_equal(encoder.predict(table[:25]), encoder.predict(table)[:25])


@pytest.mark.parametrize("label", ["N/A", " n/a", "#N/A", "nan", "NULL", "?"])
def test_a_gap_that_is_written_out_makes_no_class(label):
    y = Y.where(Y.index != 3, label)
    trainer = trainer_for(X, 3)
    for fitting in (trainer, ModuleClassifier(trainer.model)):
        with pytest.raises(ValueError, match="which is a way to write a gap"):
            fitting.fit(X, y)
    trainer.model.classes = [label, "fraud", "ok"]
    assert trainer.fit(X, y).loss


def test_none_is_a_class():
    trainer = trainer_for(X)
    trainer.fit(X, Y.replace("ok", "none"))
    assert trainer.model.classes.tolist() == ["fraud", "none"]


def test_the_classifier_refuses_a_label_in_another_letter_case():
    with pytest.raises(ValueError, match="'Fraud' and 'fraud', which differ only in letter case"):
        ModuleClassifier(trainer_for(X, 3).model).fit(X, Y.where(Y.index != 3, "Fraud"))


def test_a_column_does_not_take_the_name_of_an_onnx_output():
    onnxruntime = pytest.importorskip("onnxruntime")
    table = X.set_axis(["output", "label"], axis=1)
    trainer = trainer_for(table)
    trainer.fit(table, Y)
    session = onnxruntime.InferenceSession(nn.to_onnx(trainer.model).SerializeToString())
    output, label = session.run(["output", "label"], table.add_prefix("x.").to_dict("list"))
    np.testing.assert_allclose(output, trainer.model.predict(table), atol=1e-5)
    assert_array_equal(label, trainer.model.predict_classes(table))
