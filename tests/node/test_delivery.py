from contextlib import closing

from sparsepet_clinical import api
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.receive import Receiver
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.delivery import Courier
from tests.support.toy_site import save_pet


def test_a_delivery_backs_off_and_sends_the_same_bytes_until_it_is_stored(bench, tmp_path, toy_site):
    bench.receive(save_pet(tmp_path / "pet"))
    [outcome] = api.process(tmp_path / "pet", bench.folder / "jobs")
    statuses, offered = [0xA700] * 4, []

    def on_store(event):
        offered.append(event.encoded_dataset())
        return statuses.pop() if statuses else 0

    with closing(Receiver("PACS", 0, (), on_store)) as pacs:
        destination = Destination("PACS", "127.0.0.1", pacs.port)
        bench.ledger.rows("UPDATE jobs SET state = 'done', folder = ?", f"jobs/{outcome.folder.name}")
        bench.ledger.rows("INSERT INTO deliveries (job, destination) VALUES (1, ?)", str(destination))
        courier = Courier(bench.folder, NodeConfig(retry_s=100), destination, bench.ledger, lambda: bench.now)
        pauses = []
        while (pause_s := courier.step()) is not None:
            if pause_s:
                assert "0xA700" in bench.jobs()[0].deliveries[0].reason
                pauses.append(pause_s)
                bench.now += pause_s
    assert pauses == [100, 200, 400, 600]
    assert (len(offered), len(set(offered))) == (4 + 18, 18)
    [delivery] = bench.jobs()[0].deliveries
    assert (delivery.delivered, delivery.n_attempts, delivery.reason) == (True, 5, "")
