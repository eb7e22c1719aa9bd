import re

import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import Destination, Sender
from sparsepet_clinical.node.config import NodeConfig, load_config
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.plugin.discovery import discover
from tests.support.cli import error_of, run
from tests.support.toy_plugins import ToySettings

pytestmark = pytest.mark.usefixtures("toy_site")


def test_init_writes_what_was_asked_for_once_and_for_its_owner_alone(tmp_path):
    node = tmp_path / "node"
    run("init", node, "--port", 104, "--allow", 'A"#@h', "--allow", "B@127.0.0.1", "--send-to", "PACS@p:11")
    allow = (Sender('A"#', "h"), Sender("B", "127.0.0.1"))
    assert load_config(node) == NodeConfig(port=104, allow=allow, send_to=(Destination("PACS", "p", 11),))
    assert [path.stat().st_mode & 0o077 for path in (node, node / "node.toml")] == [0, 0]
    assert "exists already" in error_of("init", node)
    assert "not AE@HOST" in error_of("init", tmp_path / "other", "--allow", "SCANNER")
    assert run("jobs", "list", node, "--json").stdout == "[]\n"
    assert "has no job 1" in error_of("jobs", "show", node, 1)
    assert "is not a node" in error_of("jobs", "list", tmp_path)
    assert "is not a node" in error_of("serve", tmp_path)
    for command in (["init"], ["serve"], ["jobs", "list"]):
        assert "node.toml is a file" in error_of(*command, node / "node.toml")


def test_the_commented_settings_are_the_defaults_when_uncommented_in_notepad(tmp_path):
    run("init", tmp_path)
    path = tmp_path / "node.toml"
    text = re.sub(r"^# (\[plugins|(?!stow)[\w.]+ = )", r"\1", path.read_text(), flags=re.MULTILINE)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "gain" in load_config(tmp_path).plugins["toy"]
    assert load_routes(load_config(tmp_path), discover())[0][1] == ToySettings()
    assert load_config(tmp_path).model_copy(update={"plugins": {}}) == NodeConfig()


def test_the_examples_in_a_new_file_are_valid(tmp_path):
    run("init", tmp_path, "--send-to", "https://pacs.example/dicom-web/")
    path = tmp_path / "node.toml"
    path.write_text(re.sub(r"^#   (\[|\w+ = [\[{\"])", r"\1", path.read_text(), flags=re.MULTILINE))
    config = load_config(tmp_path)
    assert (config.routes[0].called, config.qa["PLUGIN"]["METRIC"].fail_above) == ("LOWDOSE", 5)
    assert list(config.logins) == [str(config.send_to[0])]
    assert list(map(str, config.destinations)) == ["https://pacs.example/dicom-web", "RESEARCH@192.0.2.8:104"]


def test_init_says_how_to_accept_a_model_and_how_long_studies_are_kept(tmp_path):
    said = run("init", tmp_path).stdout
    assert f"sparsepet-clinical accept {tmp_path} toy" in said
    assert "30 days" in said


def test_a_pacs_to_fetch_from_may_send():
    config = NodeConfig(allow=["A@h"], fetch_from=["tls://PACS@p:104"])
    assert config.senders == [Sender("A", "h"), Sender("PACS", "p")]
    assert NodeConfig(fetch_from=["PACS@localhost:104"]).senders == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "prot is not a setting"),
        ("port = 70000", "port = 70000"),
        ("format_version = 2", "format_version = 2"),
        ('send_to = ["PACS@host"]', "send_to.0 = 'PACS@host': not AE@HOST:PORT"),
        ('allow = "A@h"', "allow = 'A@h': Input should be a list"),
        ("port = ", "line 1"),
        ("port = 1\nae_title =\u00a0'A'", "(at line 2, column 11). It has a no-break space there"),
        ("ae_title = \u201cA\u201d", "It has a left double quotation mark there"),
        ("[plugins.tyo]", "plugins.tyo is not an installed plugin"),
        ("[plugins.toy]\ngain = 'much'", "plugins.toy: gain = 'much'"),
        ("[plugins.toy]\ntable = 'absent'", "toy needs absent"),
        ("[retention]\ndays = 0", "retention.days = 0: give a number of days above 0"),
        ("[retention]\ndays = true", "retention.days = True"),
        ("[retention]\nquiet_s = 1", "retention.quiet_s is not a setting"),
        ("[[routes]]\nplugin = 'tyo'", "routes.0.plugin = 'tyo' is not an installed plugin"),
        ("[[routes]]\nplugin = 'toy'\ncaled = 'A'", "routes.0.caled is not a setting"),
        ("[[routes]]\ncalled = 'A'", "routes.0.plugin"),
        ("[[routes]]\nplugin = 'toy'\nsettings.gian = 2", "routes.0.settings: gian is not a setting"),
        ("[[routes]]\nplugin = 'toy'\nheaders.Station = 'A'", "routes.0.headers.Station"),
        ("[[routes]]\nplugin = 'toy'\nsend_to = ['A']", "routes.0.send_to.0 = 'A'"),
        ("allow = ['A@h']\n[[routes]]\nplugin = 'toy'\nsender = 'B'", "routes.0.sender = 'B' is not in allow"),
        ("fetch_from = ['PACS@192.0.2.9:104']", "fetch_from names another machine"),
        ("[logins.'https://a.example']\ntoken_file = 't'", "logins.https://a.example is in no send_to"),
        ("send_to = ['https://me:secret@a.example']", "send_to.0 = 'https://***@a.example'"),
        ("[qa.tyo]", "qa.tyo is not an installed plugin"),
        ("[qa.toy]\ngain = { warn_above = 3, fail_above = 2 }", "qa.toy.gain"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text + "\n", encoding="utf-8")
    with pytest.raises(InputError, match=re.escape(cause)):
        load_routes(load_config(tmp_path), discover())
