from contextlib import closing

import pytest

from sparsepet_clinical.node import delivery
from tests.support.bench import SEND, Bench


@pytest.fixture
def bench(tmp_path, monkeypatch, toy_site):
    with closing(Bench(tmp_path / "node")) as bench:
        monkeypatch.setattr(delivery, "sender_for", lambda folder, config, to: bench.inboxes[str(to)])
        bench.restart(SEND)
        yield bench
