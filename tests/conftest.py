import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from gatecap import SetupError
from gatecap.bundle.sections import Spelling
from gatecap_serving.triton.install import install
from support.gateway import lacking
from support.toy_bundle import WORDS, make_toy_bundle, respelt

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Not the user's caches, and yet ones that last, so that each model is fetched and converted once.
CACHE = Path(sys.prefix, "gatecap-test-cache")
os.environ["GATECAP_CACHE"] = str(CACHE)
os.environ["HF_HUB_CACHE"] = str(CACHE / "hub")
os.environ["HF_XET_CACHE"] = str(CACHE / "xet")
os.environ["MPLCONFIGDIR"] = str(CACHE / "matplotlib")
assert "huggingface_hub.constants" not in sys.modules, "it has already chosen the user's cache"

_LONGEST = ("train_command", "install", "adapt", "honda", "stored_files", "resume")


def pytest_collection_modifyitems(items):
    """The longest files first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in _LONGEST)


@pytest.fixture(scope="session")
def toy_bundle(tmp_path_factory) -> Path:
    return make_toy_bundle(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def long_bundle(tmp_path_factory) -> Path:
    return make_toy_bundle(tmp_path_factory.mktemp("long"), verifier=True)


@pytest.fixture(scope="session")
def spelt_bundle(toy_bundle, tmp_path_factory) -> Path:
    """Its sentences have a capital on every word, and a full stop."""
    folder = tmp_path_factory.mktemp("spelt") / "bundle"
    return respelt(toy_bundle, folder, spelling=Spelling(capitals={"bias": 1.0}))


@pytest.fixture(scope="session")
def chinese_bundle(toy_bundle, tmp_path_factory) -> Path:
    words = zip(WORDS, "一个在和的红小坐热宝咖猫咪崽狗犬熊罴椅凳", strict=True)
    folder = tmp_path_factory.mktemp("chinese") / "bundle"
    return respelt(toy_bundle, folder, words, tokenizer="scripts", spelling=Spelling(end="。"))


@pytest.fixture(scope="session")
def shared() -> Path:
    """The data sets and sample files, which lie beside the checkout and not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        lacking("needs the ../shared folder")
    return folder


@pytest.fixture(scope="session")
def triton_installed():
    try:
        install()
    except SetupError as error:
        lacking(str(error))


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, its thread can start no other event loop."""
    from support.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    from support.browser import open_page

    with open_page(browser) as opened:
        yield opened
