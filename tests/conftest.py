import os

import hypothesis
import llvmlite.binding
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["numpy", "llvm"])
def backend(request):
    return request.param


@pytest.fixture
def foreign_targets():
    """Lets LLVM generate code for processors of other families."""
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()


@pytest.fixture(scope="session")
def mnist_folder():
    if "GRADTABLE_MNIST" not in os.environ:
        pytest.skip("set GRADTABLE_MNIST to a folder with the four MNIST files")
    return os.environ["GRADTABLE_MNIST"]


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADTABLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
