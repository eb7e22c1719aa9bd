"""The page over HTTP: who gets in, and what is refused."""

import re
import socket
import ssl
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.node.ledger import Event
from sparsepet_clinical.node.status import read_audit
from sparsepet_clinical.node.web import crowding, views
from sparsepet_clinical.node.web.server import status_page
from sparsepet_clinical.node.web.sessions import LIFETIME_S, Sessions
from sparsepet_clinical.node.web.tokens import LOGIN_TOKEN, token
from tests.support.bench import PACS, SEND
from tests.support.certificates import Authority
from tests.support.toy_site import save_pet
from tests.support.whole_body import STACK, install_stack, packed, write_bed

ANY_PORT = "page.port = 0\n"


@contextmanager
def visiting(bench, problems=(), verify=False):
    with (
        status_page(bench.folder, bench.config, lambda: list(problems)),
        httpx.Client(
            base_url=(bench.folder / "page.url").read_text(), trust_env=False, verify=verify, timeout=60
        ) as client,
    ):
        yield client


def log_in(client, bench):
    """Gives the fields that the session's forms carry."""
    pasted = f" {(bench.folder / 'page.token').read_text()}\n"
    page = client.post("/login", data={"name": "Zoë", "token": pasted}, follow_redirects=True)
    return {"form_key": re.search(r'name="form_key" value="(.*?)"', page.text)[1]}


@pytest.fixture
def held(bench, tmp_path):
    bench.restart(f"{SEND}{ANY_PORT}plugins.toy.gain = 4")
    bench.receive(save_pet(tmp_path / "pet", PatientName="Quixote^Alonso", PatientID="MRN4711"))
    assert bench.work() == ["held"]
    return bench


def test_nothing_is_shown_or_done_without_the_token_and_the_sessions_own_form(held, monkeypatch, caplog):
    pages = ["/", "/audit", "/jobs/1", "/jobs/1/report"]
    forms = ["/logout", *(f"/jobs/1/{action}" for action in ("retry", "cancel", "release", "choose"))]
    filled = {"reason": "Fine", "keep": "last"}
    with visiting(held) as client:
        assert client.base_url.host == "127.0.0.1"
        for wrong in ("", "x" * 43, "é", (held.folder / "metrics.token").read_text()):
            assert client.post("/login", data={"name": "A", "token": wrong}).status_code == 403
        for name in (" ", "x" * 65, "a\x1b[2J"):
            assert (
                client.post("/login", data={"name": name, "token": token(held.folder, LOGIN_TOKEN)}).status_code == 400
            )
        assert client.post("/login", data={"name": "x" * 40_000}).status_code == 413
        answers = [*map(client.get, pages), *(client.post(form, data=filled) for form in forms)]
        assert {(one.status_code, one.headers["Location"]) for one in answers} == {(303, "/login")}
        assert [client.get(path).status_code for path in ("/docs", "/openapi.json", "/static/%2e%2e/app.py")] == [
            404
        ] * 3

        earlier, own = log_in(client, held), log_in(client, held)
        for key in ({}, earlier):
            assert {client.post(form, data=filled | key).status_code for form in forms} == {403}
        assert {client.get(form).status_code for form in forms} == {405}
        assert client.post("/jobs/1/release", data=own | {"reason": " "}).status_code == 409
        assert [client.get(f"/jobs/{job}").status_code for job in (2, 2**70, "x")] == [404, 400, 400]
        assert held.jobs()[0].state == "held"

        answers = [client.get(page) for page in pages]
        assert {(one.status_code, one.headers["Cache-Control"]) for one in answers} == {(200, "no-store")}
        assert all("frame-ancestors 'none'" in one.headers["Content-Security-Policy"] for one in answers)
        assert answers[-1].headers["Content-Security-Policy"].startswith("sandbox;")
        assert not any(word in one.text for one in answers[:-1] for word in ("Quixote", "MRN4711"))

        client.post("/jobs/1/release", data=own | filled)
        looks = [client.get("/jobs/1", headers=headers).text for headers in ({"X-Refresh": "1"}, {}, {})]
        assert ["Job 1 is released" in text for text in looks] == [False, True, False]
        [entry] = [entry for entry in read_audit(held.folder) if entry.action == "release"]
        assert (entry.actor, entry.detail, held.jobs()[0].state) == ("Zoë (status page)", "Fine", "done")

        monkeypatch.setattr(views, "read_summary", lambda folder: {}["Quixote"])
        assert client.get("/").status_code == 500
        assert "Unexpected KeyError" in caplog.text
        assert "Quixote" not in caplog.text
        cookies = dict(client.cookies)
        client.post("/logout", data=own)
        client.cookies = cookies
        assert client.get("/audit").status_code == 303


def test_a_session_ends_with_its_time_or_its_token_and_an_emptied_token_lets_nobody_in(tmp_path):
    now_s = 0
    sessions = Sessions(tmp_path, lambda: now_s)
    first = sessions.log_in("A", token(tmp_path, LOGIN_TOKEN))
    now_s = LIFETIME_S - 1
    second = sessions.log_in("B", token(tmp_path, LOGIN_TOKEN))
    assert sessions.find(first).name == "A"
    now_s += 1
    assert (sessions.find(first), sessions.find(second).name) == (None, "B")
    (tmp_path / LOGIN_TOKEN).write_text("")
    assert (sessions.log_in("C", ""), sessions.find(second)) == (None, None)
    assert (tmp_path / LOGIN_TOKEN).stat().st_mode & 0o077 == 0


def test_health_is_open_and_metrics_need_their_own_token(held, tmp_path):
    held.pacs.go_down()
    held.receive(save_pet(tmp_path / "second", StudyInstanceUID="1.2.3"))
    held.work()
    problems = []
    with visiting(held, problems) as client:
        assert (client.get("/healthz").status_code, client.get("/metrics").status_code) == (200, 401)
        problems.append("The runner is not running.")
        assert (client.get("/healthz").status_code, client.get("/healthz").text) == (503, "unhealthy\n")
        bearer = {"Authorization": f"Bearer {(held.folder / 'metrics.token').read_text()}"}
        assert client.get("/", headers=bearer).status_code == 303
        text = client.get("/metrics", headers=bearer).text
    families = text_string_to_metric_families(text)
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert (
        values.items()
        >= {
            ("sparsepet_healthy",): 0,
            ("sparsepet_jobs", "held"): 2,
            ("sparsepet_jobs", "failed"): 0,
            ("sparsepet_instances",): 12,
            ("sparsepet_spool_bytes",): sum(path.stat().st_size for path in held.folder.glob("spool/*")),
            ("sparsepet_deliveries_owed", PACS): 1,
        }.items()
    )
    assert not any(word in text for word in ("Quixote", "MRN4711"))


def test_a_failing_delivery_and_a_refusal_show_beyond_the_limit_of_the_list(bench, tmp_path):
    bench.restart(SEND + ANY_PORT)
    bench.pacs.refusal = lambda dataset: PeerError("It is fussy.") if dataset.StudyInstanceUID == "1.2.1" else None
    for number in (1, 2):
        bench.receive(save_pet(tmp_path / str(number), StudyInstanceUID=f"1.2.{number}"))
    assert bench.work() == ["done", "done"]
    with bench.ledger.transaction() as db:
        db.note(Event("refused", actor="STRANGER@127.0.0.1", detail="it is not an allowed sender"))
    with visiting(bench) as client:
        log_in(client, bench)
        text = client.get("/?limit=1").text
    in_order = ("Needs you", "Job 1", "It is fussy", "Send again", "STRANGER", "Finished", "Job 2", "Show more")
    assert re.search(".*".join(in_order), text, re.DOTALL)


def test_a_disk_that_is_down_to_its_reserve_is_unhealthy(bench):
    bench.restart(ANY_PORT)
    limits = bench.config.limits.model_copy(update={"reserve_mb": 1e12})
    bench.config = bench.config.model_copy(update={"limits": limits})
    with visiting(bench) as client:
        log_in(client, bench)
        assert client.get("/healthz").status_code == 503
        assert "Objects are refused" in client.get("/").text


def test_silent_connections_give_way_to_an_operator(bench, monkeypatch):
    monkeypatch.setattr(crowding, "MOST_CONNECTIONS", 4)
    bench.restart(ANY_PORT)
    with visiting(bench) as client, ExitStack() as stack:
        address = ("127.0.0.1", client.base_url.port)
        silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(8)]
        assert client.get("/login").status_code == 200
        assert silent[0].recv(1) == b""


def test_a_taken_port_does_not_stop_the_node(bench):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        bench.restart(f"page.port = {taken}")
        with visiting(bench) as client:
            assert client.base_url.port != taken
            assert client.get("/healthz").text == "ok\n"


def test_other_machines_reach_the_page_only_by_https(bench, tmp_path):
    with pytest.raises(InputError, match=r"page.* in clear"):
        bench.restart("page.host = '0.0.0.0'")
    ours = Authority(tmp_path / "tls").issue("page")
    bench.restart(f"{ANY_PORT}page.certificate = '{ours.certificate}'\npage.key = '{ours.ca}'")
    with pytest.raises(InputError, match=r"page\.key"), visiting(bench):
        pass
    bench.restart(f"{ANY_PORT}page.certificate = '{ours.certificate}'\npage.key = '{ours.key}'")
    with visiting(bench, verify=ssl.create_default_context(cafile=ours.ca)) as client:
        log_in(client, bench)
        assert [cookie.secure for cookie in client.cookies.jar] == [True]


def test_the_page_says_why_a_raw_scan_waits_or_is_held_and_releases_it(bench, toy_site, tmp_path):
    install_stack(toy_site)
    bench.restart(SEND + ANY_PORT, [STACK])
    bench.receive([path for n in (0, 1, 3) for path in packed(write_bed(tmp_path / f"b{n}", n))])
    with visiting(bench) as client:
        form = log_in(client, bench) | {"reason": "Seen"}
        for state, words in (("waiting", "waits for a bed position"), ("held", "left and right may be swapped")):
            assert bench.work() == [state]
            assert words in client.get("/jobs/1").text
            assert "QA holds" not in client.get("/jobs/1").text
            client.post("/jobs/1/release", data=form)
    assert bench.work() == ["done"]
