import logging
import os

import pytest
import typer

from gatecap_client import cli
from support.tiny_training import make_tiny_world


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return make_tiny_world(tmp_path_factory.mktemp("world"))


@pytest.fixture
def in_process(caplog):
    """The real command, spared the seconds that importing torch takes. Errors are raised."""
    caplog.set_level(logging.INFO, "gatecap_trainer")

    def run(*arguments):
        typer.main.get_command(cli.app).main(list(map(str, arguments)), standalone_mode=False)

    return run


@pytest.fixture(scope="session")
def parser():
    import spacy

    if not spacy.util.is_package("en_core_web_sm"):
        outcome = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        outcome("needs spaCy's model: python -m spacy download en_core_web_sm")
    return "en_core_web_sm"
