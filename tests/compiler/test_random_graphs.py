"""Compiled code against the interpreter."""

import platform

import pytest
from guard_pages import guard_pages
from random_graphs import RandomGraph

from autograd.compiler import target

OLDER_PROCESSORS = {"x86-64": "", "haswell": "+avx,+avx2,+fma"}


@pytest.mark.parametrize("seed", range(120))
def test_compiled_equals_interpreted(seed):
    RandomGraph(seed, large=seed % 4 == 0).check()


@pytest.mark.parametrize("seed", range(120, 180))
def test_no_buffer_is_overrun(seed):
    graph = RandomGraph(seed, large=seed % 3 == 0)
    with guard_pages(at_end=seed % 4 > 0):
        graph.check()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
@pytest.mark.parametrize("seed", range(180, 210))
@pytest.mark.parametrize("cpu", OLDER_PROCESSORS)
def test_on_older_processors(cpu, seed):
    if cpu == "haswell" and not target.host().has("avx2"):
        pytest.skip("this processor has no AVX2")
    graph = RandomGraph(seed, large=seed % 3 == 0)
    older = target.Target(target.host().triple, cpu, OLDER_PROCESSORS[cpu])
    with target.targeting(older), guard_pages(at_end=True):
        graph.check()
