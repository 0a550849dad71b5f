"""The layer view has every path of a network, and the neuron view has backprop's numbers."""

import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from read_svg import MINUS, SVG, by_id, card, curve, framed, parts, strokes, words

import autograd as ag
import nn
from nn.drawing import style
from nn.drawing.network import find_layers, weight_names
from nn.drawing.readings import number


def rows(width, name="x"):
    return ag.placeholder((None, width), "float32", name)


def matrix(name, *shape):
    return ag.variable(np.random.default_rng(0).normal(size=shape), "float32", name)


def wiring(*outputs):
    """A line for each layer: its name, what it reads and through which weights, and its steps."""
    layers = find_layers(outputs, {}, noise=True)
    names = weight_names(layers)
    lines = []
    for layer in layers:
        terms = [f"{source.name} {names[weights.leaf]}" for source, weights in layer.weighted]
        terms += [source.name for source in layer.plain]
        read = (" + " if layer.adds else ", ").join(terms)
        lines.append(" ".join(filter(None, [layer.name, read and f"= {read}", *layer.steps])))
    return lines


class Residual(nn.Module):
    def __init__(self, norm):
        self.norm, self.inner = norm, nn.MLP([4, 8, 4], seed=0)

    def forward(self, x, training):
        return x + self.inner(x if self.norm is None else self.norm(x), training)


class Lookup(nn.Module):
    def __init__(self):
        self.table, self.head = matrix(None, 50, 8), nn.Dense(8, 2, seed=0)

    def forward(self, x, training):
        return self.head(ag.mean(self.table[ag.cast(x, "int64")], axis=1))


def test_a_skip_connection_into_the_output_is_kept():
    assert wiring(Residual(None)(rows(4))) == [
        "x",
        "h = x inner.layer1 ReLU",
        "ŷ = h inner.layer2 + x",
    ]
    assert (
        sum("stroke-dasharray" in s for s in strokes(nn.draw(Residual(None), view="layers"))) == 1
    )


@pytest.mark.parametrize("loss", [lambda y: y, ag.mean, lambda y: nn.mse(y, rows(4, "target"))])
def test_a_skip_around_a_normalisation_has_no_weights(loss):
    assert wiring(loss(Residual(nn.LayerNorm(4))(rows(4)))) == [
        "x",
        "h₁ = x LayerNorm",
        "h₂ = h₁ inner.layer1 ReLU",
        "ŷ = h₂ inner.layer2 + x",
    ]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3), st.integers(0, 9)), max_size=12))
def test_the_layers_have_the_same_paths_as_the_graph(steps):
    """A path is the weights that it passes, in order."""
    x = rows(2)
    nodes, paths = [x], {x: {()}}
    for count, (choice, first, second) in enumerate([(0, 0, 0), *steps]):
        a, b = nodes[-1 - first % len(nodes)], nodes[-1 - second % len(nodes)]
        if choice < 2:
            node, found = a @ matrix(f"W{count}", 2, 2) + 1, {(*p, f"W{count}") for p in paths[a]}
        elif choice < 4:
            node, found = [ag.tanh, nn.LayerNorm(2)][choice - 2](a), paths[a]
        else:
            node, found = a * b if choice == 4 else a + b, paths[a] | paths[b]
        nodes.append(node)
        paths[node] = found
    output = nodes[-1] + nodes[1]

    drawn = {}
    for layer in find_layers([output], {}):
        drawn[layer] = {(*p, w.leaf.name) for source, w in layer.weighted for p in drawn[source]}
        drawn[layer] = drawn[layer].union(*map(drawn.get, layer.plain)) or {()}
    assert [found for layer, found in drawn.items() if layer.is_output] == [
        paths[nodes[-1]] | paths[nodes[1]]
    ]


def test_a_skip_says_whether_it_is_added_before_or_after_the_activation():
    x, W = rows(2), matrix("W", 2, 2)
    assert "then + x" in words(nn.draw(x + ag.tanh(x @ W), view="layers"))
    assert "then + x" not in words(nn.draw(ag.tanh(x + x @ W), view="layers"))


def test_gates_joins_and_slices():
    x, A, B = rows(4), matrix("A", 2, 3), matrix("B", 2, 3)
    gated = ag.sigmoid(x[:, :2] @ A) * (x[:, 2:] @ B)
    assert wiring(ag.concatenate([gated, x], axis=1)) == [
        *("x", "h₁ = x Index", "h₂ = h₁ A Sigmoid", "h₃ = x Index", "h₄ = h₃ B"),
        *("h₅ = h₂, h₄ Multiply", "ŷ = h₅, x Concatenate"),
    ]


def test_shared_weights_have_one_name_and_others_differ():
    x, first, second = rows(2), nn.MLP([2, 2]), nn.MLP([2, 2])
    assert wiring(first(second(first(x))))[1:] == ["h₁ = x W₁", "h₂ = h₁ W₁ (2)", "ŷ = h₂ W₁"]
    W = matrix("W", 2, 3)
    assert words(nn.draw(ag.tanh(x @ W) @ W.T, view="layers")).count("shared") == 2


def test_arrays_as_inputs_and_computed_weights():
    model = nn.Sequential(nn.Standardize(np.eye(3)), nn.Dense(3, 1))
    assert wiring(model(np.eye(3))) == ["x Standardize", "ŷ = x W₂"]
    assert wiring(rows(2) @ (matrix("A", 2, 1) @ matrix("B", 1, 2))) == ["x", "ŷ = x A"]
    assert wiring(matrix("v", 3) @ matrix("W", 3, 2)) == ["v", "ŷ = v W"]


def test_an_embedding_table_is_drawn_and_its_input_is_not_guessed():
    shown = words(nn.draw(Lookup(), view="layers", feed=[[1, 2, 3]]))
    assert {"3 inputs", "table", "(50, 8)", "8 units · Mean", "head"} <= set(shown)
    with pytest.raises(ValueError, match=r"cannot be told from its layers.*feed="):
        nn.draw(Lookup())


def test_the_input_width_is_the_one_that_the_model_takes():
    class HeadFirst(nn.Module):
        def __init__(self):
            self.head, self.body = nn.Dense(5, 1), nn.Dense(7, 5)

        def forward(self, x, training):
            return self.head(self.body(x))

    assert card(nn.draw(HeadFirst()), "x") == ["x", "(n, 7)"]
    assert card(nn.draw(nn.LayerNorm(6)), "x") == ["x", "(n, 6)"]


def test_the_neuron_view_refuses_what_it_could_not_draw_truly():
    z = rows(2) @ matrix("W", 2, 4)
    for thing, feed, reason in [
        (Residual(None), None, "has a skip connection"),
        (Lookup(), [[1]], "has an embedding"),
        (z[:, :2] * ag.sigmoid(z[:, 2:]), None, "turns 4 sums into 2 units"),
    ]:
        with pytest.raises(ValueError, match=f'{reason}: use view="layers"'):
            nn.draw(thing, view="neurons", feed=feed)


@pytest.mark.parametrize("training", [False, True])
def test_each_layer_for_images_is_one_step(training):
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 3, activation="relu"), nn.MaxPool2d(2), nn.Conv2d(2, 3, 2, padding=1)),
        *(nn.BatchNorm(3), nn.AvgPool2d(2), nn.Flatten(), nn.Dense(12, 2)),
    )
    loss = nn.cross_entropy(model(ag.placeholder((None, 8, 8, 1), "float32"), training), [0])
    assert wiring(loss) == [
        *("x", "h₁ = x W₁ ReLU", "h₂ = h₁ MaxPool2d", "h₃ = h₂ W₃ BatchNorm"),
        *("h₄ = h₃ AvgPool2d", "h₅ = h₄ Flatten", "ŷ = h₅ W₇"),
    ]
    shown = set(words(nn.draw(loss, view="layers")))
    assert {"6 × 6 × 2 units", "(3, 3, 1, 2)"} <= shown and "+ a table" not in shown
    assert card(nn.draw(loss), "layer4") == ["layer4", "(n, 4, 4, 3)", "BatchNorm"]
    with pytest.raises(ValueError, match="has a convolution"):
        nn.draw(loss, view="neurons")
    with pytest.raises(ValueError, match="pass some rows"):
        nn.draw(model)


def test_drawing_a_batch_normalisation_leaves_its_statistics():
    model = nn.Sequential(nn.Dense(2, 3, seed=0), nn.BatchNorm(3), "relu", nn.Dense(3, 1))
    loss = nn.mse(model(np.eye(2), training=True), [1, 0])
    for view in ("ops", "layers", "neurons"):
        assert "BatchNorm" in " ".join(words(nn.draw(loss, view=view, backward=True)))
    assert not model.layers[1].running_mean.value.any()


def test_a_model_with_an_encoder_takes_a_table_or_no_feed():
    frame = pd.DataFrame({"mass": [1.0, 2, 6], "island": [*"abc"]})
    encoder = nn.TableEncoder(frame)
    model = nn.Sequential(encoder, nn.Dense(encoder.width, 1, seed=0))
    assert card(nn.draw(model), "layer1") == ["layer1", f"(n, {encoder.width})", "TableEncoder"]
    shown = words(nn.draw(model, view="neurons", feed=frame))
    assert {f"{encoder.width} inputs · TableEncoder", number(model.predict(frame)[0, 0])} <= {
        *shown
    }

    encoder = nn.TableEncoder(frame, max_one_hot=2, embedding_size=2)
    shown = words(nn.draw(nn.Sequential(encoder, nn.Dense(3, 1)), view="layers"))
    assert {"numbers", "categories", "layer1/embeddings.island", "table"} <= set(shown)


class TwoHeads(nn.Module):
    def __init__(self):
        self.ids, self.first, self.second = nn.Embedding(9, 2), nn.Dense(5, 1), nn.Dense(5, 3)

    def forward(self, x, training):
        both = ag.concatenate([self.ids(x["id"]), x["more"]], axis=1)
        return {"price": self.first(both), "kind": self.second(both)}


def test_several_inputs_and_outputs_go_by_their_keys_or_places():
    class Outer(nn.Module):
        def __init__(self):
            self.inner = TwoHeads()

        def forward(self, x, training):
            return tuple(self.inner({"id": x[0], "more": x[1]}).values())

    feed = {"id": np.array([8]), "more": np.ones((1, 3))}
    for view in ("ops", "layers"):
        assert {"id", "more", "price", "kind"} <= {
            *words(nn.draw(TwoHeads(), view=view, feed=feed))
        }
    drawing = nn.draw(Outer(), feed=(*feed.values(),), depth=0)
    assert sorted(framed(drawing)) == ["inner", "x0", "x1", "ŷ₁", "ŷ₂"]
    assert {"first (1, 1)", "second (1, 3)"} <= set(card(drawing, "inner"))
    assert [word for edge in parts(drawing, "edge") for word in words(edge)] == ["first", "second"]


def test_a_trained_model_knows_its_inputs():
    model = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Dense(6, 1))
    nn.Trainer(model).fit(np.ones((2, 3), int), [0.0, 1], steps=1, progress=False)
    assert card(nn.draw(model), "x") == ["x", "(n, 3)"]


def test_rows_of_a_deep_network_are_not_cut_by_skip_connections():
    model = nn.Sequential(*[Residual(None) for _ in range(9)])
    drawing = nn.draw(model, view="layers")
    assert len(parts(drawing, "edge")) == 27 and len(parts(drawing, "node")) == 19 + 2


@pytest.fixture
def textbook():
    """A 3-2-1 sigmoid network, and one step of the delta rule on two examples."""
    inputs, targets = np.array([[1.0, 0.5, -1], [0, 2, 1]]), np.array([1.0, 0])
    W = ag.variable([[0.2, -0.3], [0.4, 0.1], [-0.5, 0.25]])
    c, w, b = ag.variable([-0.4, 0.2]), ag.variable([-0.3, -0.2]), ag.variable(0.1)
    x = ag.placeholder((None, 3), name="x")
    loss = ag.sum((ag.sigmoid(ag.sigmoid(x @ W + c) @ w + b) - targets) ** 2) / 2

    sums = inputs @ W.value + c.value
    hidden = 1 / (1 + np.exp(-sums))
    output = 1 / (1 + np.exp(-hidden @ w.value - b.value))
    last = (output - targets) * output * (1 - output)
    deltas = np.outer(last, w.value) * hidden * (1 - hidden)
    expected = {"loss": ((output - targets) ** 2).sum() / 2, "d2_0": last[0], "bg2_0": last.sum()}
    for j in range(2):
        expected |= {f"u1_{j}": hidden[0, j], f"z1_{j}": sums[0, j], f"d1_{j}": deltas[0, j]}
        expected |= {f"bg1_{j}": deltas[:, j].sum(), f"wg2_{j}_0": hidden[:, j] @ last}
        expected |= {f"wg1_{i}_{j}": inputs[:, i] @ deltas[:, j] for i in range(3)}
        expected |= {f"wv1_{i}_{j}": W.value[i, j] for i in range(3)}
    return loss, {x: inputs}, {key: number(value) for key, value in expected.items()}


def test_neurons_show_every_gradient_every_delta_and_the_loss(textbook):
    loss, feed, expected = textbook
    drawing = nn.draw(loss, view="neurons", backward=True, feed=feed)
    found = by_id(drawing)
    assert {key: words(found[key])[0].split()[-1] for key in expected} == expected
    assert "the weights' gradients are those of all 2." in " ".join(words(drawing))


def test_one_unit_shows_its_gradients_too(textbook):
    loss, feed, expected = textbook
    shown = words(nn.draw(loss, view="neurons", unit=(1, 1), backward=True, feed=feed))
    assert {expected[key] for key in ("wg1_0_1", "wg1_2_1", "bg1_1", "z1_1")} <= set(shown)
    assert f"δ {expected['d1_1']}" in shown


def test_tied_weights_show_their_whole_gradient_at_each_use():
    W, x = ag.variable([[2.0]]), ag.constant([[3.0]])
    found = by_id(nn.draw(ag.sum(x @ W @ W.T), view="neurons", backward=True))
    assert words(found["wg1_0_0"]) == words(found["wg2_0_0"]) == ["12"]


@pytest.mark.parametrize("sizes", [[2, 2, 2], [2, 8, 1], [4, 5, 3], [12, 3, 2]])
def test_no_edge_passes_through_a_number(sizes):
    x = rows(sizes[0])
    loss = ag.sum(nn.MLP(sizes, "tanh", bias=0.123, seed=0)(x) ** 2) / 1000
    drawing = nn.draw(loss, view="neurons", backward=True, feed={x: np.ones((1, sizes[0]))})
    along = np.concatenate([curve(edge) for edge in parts(drawing, "edge")])
    numbers = [node for node in parts(drawing, "node") if node.get("id")[0] in "wbzd"]
    assert len(numbers) > 15
    for text in (node.find(f"{SVG}text") for node in numbers):
        offsets = along - complex(float(text.get("x")), float(text.get("y")))
        within = (offsets.real > 0) & (offsets.real < 5.5 * len(text.text))
        assert not (within & (offsets.imag > -9) & (offsets.imag < 1)).any(), text.text


def test_weights_have_colours_that_mean_nothing_else():
    def hue(colour):
        red, green, blue = (int(colour[at : at + 2], 16) for at in (1, 3, 5))
        return np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue)

    hues = np.sort([*map(hue, (style.POSITIVE, style.NEGATIVE, style.VALUE, style.GRADIENT))])
    assert np.degrees(np.diff([*hues, hues[0] + 2 * np.pi])).min() > 50


def scalar_network():
    inputs = [ag.variable(value, name=f"x{at}") for at, value in enumerate([0.05, 0.1], 1)]
    weights = (ag.variable(0.1 + at / 20, name=f"w{at}") for at in range(1, 9))
    for letter, bias in [("h", ag.variable(0.35, name="b1")), ("o", ag.variable(0.6, name="b2"))]:
        sums = [next(weights) * inputs[0] + next(weights) * inputs[1] + bias for _ in inputs]
        inputs = [ag.sigmoid(z).named(f"{letter}{at}") for at, z in enumerate(sums, 1)]
    return 0.5 * ((inputs[0] - 0.01) ** 2 + (inputs[1] - 0.99) ** 2), {}


def model_network():
    x, y = ag.placeholder((None, 2), name="x"), ag.placeholder((None,), "int64", "y")
    loss = nn.cross_entropy(nn.MLP([2, 2, 2], "sigmoid", seed=0)(x), y)
    return loss, {x: [[0.05, 0.1]], y: [1]}


def has_a_font_as_narrow_as_arial():
    """Where none of ours is installed, Graphviz makes room for a wider one, such as DejaVu."""
    graph = pytest.importorskip("pygraphviz").AGraph()
    graph.add_node("text", label="n" * 100, fontname=style.FONT, fontsize=100, shape="plain")
    graph.layout("dot")
    return 72 * float(graph.get_node("text").attr["width"]) < 5800  # Arial's n is 0.556 em


@pytest.mark.parametrize(
    ("build", "view"), [(scalar_network, "ops"), (model_network, "ops"), (model_network, "neurons")]
)
def test_a_small_network_with_its_numbers_fits_a_slide(build, view):
    if not has_a_font_as_narrow_as_arial():
        pytest.skip("needs Liberation Sans, Arial or Helvetica")
    loss, feed = build()
    root = ET.fromstring(nn.draw(loss, view=view, backward=True, feed=feed, direction="right").svg)
    width, height = map(float, root.get("viewBox").split()[2:])
    smallest = min(float(text.get("font-size")) for text in root.iter(f"{SVG}text") if words(text))
    assert smallest * min(1280 / width, 720 / height) >= 12


def test_scalar_graphs_use_signs_and_leave_out_shapes():
    a, v = ag.variable(2.0, name="a"), ag.variable([1.0], name="v")
    assert sorted(words(nn.draw(a * a + a))) == ["+", "a", "out", "×", "×2"]
    assert {"Multiply", "scalar"} <= set(words(nn.draw(a * v)))


@pytest.mark.parametrize("direction", ["up", "right"])
def test_the_two_directions_of_an_edge_stay_together(direction):
    found = by_id(nn.draw(scalar_network()[0], backward=True, direction=direction))
    pairs = [(found[f"f{key[1:]}"], edge) for key, edge in found.items() if key and key[0] == "b"]
    assert len(pairs) > 40
    for forth, back in pairs:
        distances = abs(curve(forth)[:, None] - curve(back)).min(axis=0)
        assert np.median(distances) > 3 and distances.max() < 14


@pytest.mark.parametrize("view", ["ops", "layers", "neurons"])
def test_a_gradient_is_dead_only_if_a_unit_shuts_it_off(view):
    x, W, w = rows(2), ag.variable(np.eye(2), "float32"), ag.variable([1, 1], "float32")

    def is_dead(activation, row, target=5):
        loss = ag.sum((activation(x @ W) @ w - target) ** 2)
        return "dead" in " ".join(words(nn.draw(loss, view=view, backward=True, feed={x: [row]})))

    assert is_dead(ag.relu, [-1, -2])
    assert not is_dead(ag.relu, [0, 0]) and not is_dead(ag.tanh, [0, 0])
    assert not is_dead(ag.relu, [2, 3])  # the answer is right, so there is nothing to learn


def test_an_edge_into_a_closed_scope_carries_its_own_share():
    v = ag.variable(3.0, name="v")
    with ag.scope("part"):
        inside = v * v - 10 * v
    drawing = nn.draw(inside + 2 * v, backward=True, depth=0)
    assert sorted(w for edge in parts(drawing, "edge") for w in words(edge)) == ["2", f"{MINUS}4"]


def test_noise_is_an_input_unless_it_is_part_of_the_weights():
    x, noisy = rows(4), matrix("decode", 2, 4) + ag.normal((2, 4), dtype="float32")
    mean, log_spread = x @ matrix("mean", 4, 2), x @ matrix("spread", 4, 2)
    code = mean + ag.exp(log_spread) * ag.normal(ag.shape_of(mean), dtype="float32")
    assert wiring(code @ noisy) == [
        "x",
        "h₁ = x spread Exp",
        "ε",
        "h₂ = h₁, ε Multiply",
        "h₃ = x mean + h₂",
        "ŷ = h₃ decode",
    ]
    assert "2 normal draws" in nn.draw(code @ noisy, view="layers").svg


def test_an_embedding_is_drawn_without_the_check_of_its_ids():
    svg = nn.draw(nn.Embedding(10, 4), feed=np.array([1, 2])).svg
    assert "Index" in svg and "Require" not in svg
