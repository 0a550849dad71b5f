"""Graphs as plain data: something that `json` can write, and a table of arrays.

The data is a flat list of records, each referring only to earlier ones, so depth costs no stack.
Classes and functions appear by name alone, and reading looks those names up in tables: it never
imports or runs anything that the data chooses. docs/files.md describes the records.
"""

from autograd.files.forms import Form
from autograd.files.reader import from_data
from autograd.files.writer import to_data

__all__ = ["Form", "from_data", "to_data"]
