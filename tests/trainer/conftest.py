import logging

import pytest

from support import commands
from support.gateway import lacking
from support.tiny_training import make_tiny_world


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return make_tiny_world(tmp_path_factory.mktemp("world"))


@pytest.fixture
def in_process(caplog):
    caplog.set_level(logging.INFO, "gatecap_trainer")
    return commands.in_process


@pytest.fixture(scope="session")
def parser():
    import spacy

    if not spacy.util.is_package("en_core_web_sm"):
        lacking("needs spaCy's model: python -m spacy download en_core_web_sm")
    return "en_core_web_sm"
