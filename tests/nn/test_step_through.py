"""The step-through page, driven in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import autograd as ag
import nn

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

#: Appended to the page: `look` notes what a reader sees, and the notes come back in the title.
OBSERVER = """<script>
const seen = [], all = query => [...document.querySelectorAll(query)];
const shows = e => getComputedStyle(e).visibility === "visible"
                   && getComputedStyle(e).color !== "rgba(0, 0, 0, 0)";
const click = id => document.getElementById(id).click();
const press = key => document.dispatchEvent(new KeyboardEvent("keydown", {key}));
function look() {
  seen.push({
    words: document.getElementById("words").textContent,
    table: all("tbody tr").map(row => [...row.cells].map(c => shows(c) ? c.textContent : "")),
    picture: all("g.node text").filter(shows).map(text => text.textContent.trim()),
    arrows: all("g.edge[id^=b]").filter(shows).length,
    fetched: performance.getEntriesByType("resource").length,
  });
  document.title = JSON.stringify(seen);
}
%s
</script>"""


def drive(page, script, folder):
    path = folder / "driven.html"
    path.write_text(page.html.replace("</body>", OBSERVER % script + "</body>"), "utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=60000", "--dump-dom"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    dom = subprocess.run([CHROMIUM, *flags, path.as_uri()], capture_output=True, timeout=90).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom.decode(), re.DOTALL)[1]))


def page(name="x", path=None):
    x = ag.placeholder((), name=name)
    return nn.step_through(((5 * x).named("u") * x).named("f"), path, feed={x: 3})


@needs_chromium
def test_the_table_fills_in_one_node_a_step(tmp_path):
    script = """
        for (let step = 0; step < 7; step++) { look(); click("next"); }
        click("back"); look(); press("Home"); look(); press("ArrowRight"); look();
        click("play"); setTimeout(look, 30000);"""
    *steps, back, home, right, played = drive(page(), script, tmp_path)

    assert [step["words"] for step in steps[1:]] == [
        "x is given.",
        "Compute u from 5 and x.",
        "Compute f from u and x.",
        "grad_table[f] = 1",
        "grad_table[u] = grad_table[f] · ∂f/∂u",
        "grad_table[x] = grad_table[u] · ∂u/∂x + grad_table[f] · ∂f/∂x",
    ]
    filled = [sum(map(bool, [c for row in step["table"] for c in row[1:]])) for step in steps]
    assert filled == [0, 1, 2, 3, 4, 5, 6]
    assert steps[-1]["table"] == [["f", "45", "1"], ["u", "15", "3"], ["x", "3", "30"]]
    assert ["45" in step["picture"] for step in steps] == [False] * 3 + [True] * 4
    assert ["30" in step["picture"] for step in steps] == [False] * 6 + [True]
    assert [step["arrows"] for step in steps] == [0, 0, 0, 0, 0, 1, 3]
    assert [back, home, right, played] == [steps[5], steps[0], steps[1], steps[6]]
    assert played["fetched"] == 0


@needs_chromium
def test_names_stay_text_in_the_page(tmp_path):
    name = '</script><b>&amp;"\\ $svg 权重<!--'
    (seen,) = drive(page(name), 'click("next"); look();', tmp_path)
    assert seen["words"] == f"{name} is given."
    assert seen["table"][-1][0] == name and name in seen["picture"]


def test_the_page_is_one_file_and_shows_in_a_notebook(tmp_path):
    shown = page(path=tmp_path / "sweep.html")
    assert (tmp_path / "sweep.html").read_text("utf-8") == shown.html
    assert not re.search(r"\b(src|href)=|url\(|@import", shown.html)
    assert html.unescape(re.search('srcdoc="([^"]*)"', shown._repr_html_())[1]) == shown.html
    with pytest.raises(ValueError, match=r"must end in one of \.html"):
        shown.save(tmp_path / "sweep.svg")
