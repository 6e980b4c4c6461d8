import json

import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

# Enforce the shapes in annotations, in all but the modules that vet users' input.
CHECKED = ["geometry", "images.crop", "hand_model", "runtime", "nn", "synth"]
install_import_hook(
    [f"topohand.{module}" for module in CHECKED],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None)
settings.load_profile("seeded")


class Outcome:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def rows(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_refused(self, *words):
        assert self.status == 2
        assert len(self.err.splitlines()) == 1
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def topohand(capfd):
    """Runs the command line in this process."""
    from topohand.cli import main

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Gives NAME[:VARIANT]=PATH of a small dataset in that benchmark's layout. Do not change it."""
    from tests.support import downloads

    folders = {}

    def spec(title):
        writer = downloads.WRITERS[title.partition(":")[0]]
        if writer not in folders:
            folders[writer] = tmp_path_factory.mktemp(writer.__name__)
            writer(folders[writer])
        return f"{title}={folders[writer]}"

    return spec
