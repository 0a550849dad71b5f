"""The manual's examples run, and its links lead somewhere."""

import inspect
import re
from pathlib import Path
from types import ModuleType

import pytest

import autograd as ag
import nn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each block of Python, preceded by blank lines so that errors give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        try:
            exec(compile(example, str(page), "exec"), namespace)
        except RuntimeError as error:
            if ag.has_compiler() or "a plan shows compiled code" not in str(error):
                raise
            pytest.skip("there is no compiler")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", [ag, nn], ids=lambda package: package.__name__)
def test_every_public_name_is_in_the_manual(package):
    words = set(re.findall(r"\w+", " ".join(page.read_text(encoding="utf-8") for page in PAGES)))
    functions = {word.replace("_", "") for word in words}
    missing = [
        name
        for name, value in inspect.getmembers(package)
        if not (name.startswith("_") or isinstance(value, ModuleType) or name in words)
        and not (name in ag.ops.__all__ and name.lower() in functions)  # an op's class
    ]
    assert missing == []


def test_the_map_of_the_folders_is_true():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    lines = re.search(r"## The folders\n\n```text\n(.*?)```", text, re.DOTALL)[1].splitlines()
    listed, path = {}, []
    for line in lines:
        depth, name = (len(line) - len(line.lstrip())) // 2, line.split()[0].rstrip("/")
        path[depth:] = [name]
        listed.setdefault(ROOT.joinpath(*path[:-1]), set()).add(name)
    del listed[ROOT]
    for folder, names in listed.items():
        code = [x for x in folder.iterdir() if x.suffix == ".py" or any(x.glob("*.py"))]
        assert {x.name for x in code} - {"__init__.py"} == names, folder
