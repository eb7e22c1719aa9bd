import re

import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import Destination, Sender
from sparsepet_clinical.node.config import NodeConfig, load_config, plugin_settings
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


def test_the_commented_plugin_settings_are_the_defaults_when_uncommented_in_notepad(tmp_path):
    run("init", tmp_path)
    path = tmp_path / "node.toml"
    text = re.sub(r"^# (\[plugins|\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "gain" in load_config(tmp_path).plugins["toy"]
    assert plugin_settings(load_config(tmp_path), discover())["toy"] == ToySettings()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "prot is not a setting"),
        ("port = 70000", "port = 70000"),
        ("format_version = 2", "format_version = 2"),
        ('send_to = ["PACS@host"]', "send_to.0 = 'PACS@host': not AE@HOST:PORT"),
        ('allow = "A@h"', "allow = 'A@h': Input should be a list"),
        ("port = ", "line 1"),
        ("[plugins.tyo]", "plugins.tyo is not an installed plugin"),
        ("[plugins.toy]\ngain = 'much'", "plugins.toy: gain = 'much'"),
        ("[plugins.toy]\ntable = 'absent'", "toy needs absent"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=re.escape(cause)):
        plugin_settings(load_config(tmp_path), discover())
