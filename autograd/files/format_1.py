"""From the data of format 1 to that of format 2. docs/files.md lists how they differ."""

from __future__ import annotations

from typing import Any

from autograd.files.rules import Names
from autograd.graph import BUILT_IN_OPS, Input

#: Format 1 could name these as values. They have no name in format 2.
_ABSTRACT = """
    ArgExtremum Comparison Elementwise Extreme Extremum Input Mapped Normalising OnMatrices OverAxes
    Reduction Running Shaped Stepwise
""".split()  # noqa: SIM905


def upgraded(data: Any, names: Names) -> dict[str, Any]:
    """The same data in format 2. The classes that only format 1 names join `names.custom`."""
    upgrade = _Upgrade(names)
    for record in data["records"]:
        upgrade.places[len(upgrade.places)] = upgrade.record(record)
    for record in upgrade.records:
        if "origin" in record:  # which may be a later one
            record["origin"] = upgrade.place(record["origin"])
    return {"records": upgrade.records, "root": upgrade.value(data["root"]), "capturing": []}


class _Upgrade:
    def __init__(self, names: Names) -> None:
        self.records: list[dict[str, Any]] = []
        self.places: dict[int, int] = {}  # from the old number of a record to its new one
        self._names = names

    def place(self, old: int) -> int:
        if old not in self.places:
            raise ValueError(f"{old} is not the number of an earlier record")
        return self.places[old]

    def _add(self, record: dict[str, Any]) -> int:
        self.records.append(record)
        return len(self.records) - 1

    def record(self, old: dict[str, Any]) -> int:
        if old["kind"] == "object":
            return self._object(self.value(old["class"]), old["state"])
        if old["kind"] != "node":
            return self._add({**old})
        op, inputs = self.place(old["op"]), [*map(self.place, old["inputs"])]
        if self.records[op]["class"] == {"known": "SlogDet"}:
            return self._add(old | self._both_results(op, inputs, old.get("scope", [])))
        return self._add(old | {"op": op, "inputs": inputs})

    def _both_results(self, slogdet: int, inputs: list[int], scope: list[str]) -> dict[str, Any]:
        """One node had the sign and the logarithm, along a last axis whose number is not given."""

        def node(name: str, inputs: list[int], **state: Any) -> dict[str, Any]:
            op = self._add({"kind": "object", "class": {"known": name}, "state": state})
            return {"kind": "node", "op": op, "inputs": inputs, "scope": scope}

        results = [
            self._add(node("Result", inputs, op={"record": slogdet}, place=i)) for i in (0, 1)
        ]
        sign, log = [self._add(node("Index", [each], key=["...", None])) for each in results]
        positions = self._add(node("Positions", [], shape=[2]))
        return node("Where", [self._add(node("Cast", [positions], dtype="bool")), log, sign])

    def _object(self, label: dict[str, str], attributes: dict[str, Any]) -> int:
        """Format 1 has all attributes alike. Those that are fields now have kept their names."""
        ((tag, name),) = label.items()
        found = (self._names.known if tag == "known" else self._names.custom).get(name)
        fields = self._names.layout(found if isinstance(found, type) else type(found)).types
        state = {k if k in fields else f".{k}": self.value(v) for k, v in attributes.items()}
        return self._add({"kind": "object", "class": label, "state": state})

    def value(self, old: Any) -> Any:
        match old:
            case list():
                return [*map(self.value, old)]
            case {"record": place}:
                return {"record": self.place(place)}
            case {"list": _} | {"dict": _} | {"partial": _}:
                return {tag: self.value(body) for tag, body in old.items()}
            case {"text": [shape, entries]}:
                return {"entries": ["O", shape, entries]}
            case {"generator": state}:
                return {"generator": state | {"seeds": None}}
            case {"known": name} if name in _ABSTRACT:
                bases = [Input, *[base for op in BUILT_IN_OPS.values() for base in op.__mro__]]
                label = f"{name} of format 1"
                self._names.custom[label] = next(x for x in bases if x.__name__ == name)
                return {"custom": label}
        return old
