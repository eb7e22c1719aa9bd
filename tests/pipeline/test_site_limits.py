from dataclasses import replace

import pytest

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.site_limits import load_limits
from sparsepet_clinical.plugin.discovery import Installed
from tests.support.cli import run
from tests.support.jobs import read_table
from tests.support.toy_plugins import TOY
from tests.support.toy_site import save_pet


def test_a_limits_file_changes_the_verdict_and_the_key(tmp_path, toy_site):
    save_pet(tmp_path / "in")
    (tmp_path / "limits.toml").write_text("\ufeff[qa.toy]\r\ngain = {fail_above = 1.1}\r\n", encoding="utf-8")
    command = ("process", tmp_path / "in", "--out", tmp_path / "out", "--set", "gain=1.2")
    assert run(*command).exit_code == 0
    assert run(*command, "--limits", tmp_path / "limits.toml").exit_code == 3
    assert read_table(tmp_path / "out")[0]["reasons"] == "gain is 1.2, above the fail limit of 1.1."
    limits = {"toy": {"gain": {"fail_above": 1.1}}}
    assert api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 1.2}, limits=limits)[0].skipped


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[qa.toy]\ngian = {fail_above = 1}", "gian is not a metric. Is gain meant?"),
        ("[qa.tyo]\ngain = {fail_above = 1}", "No plugin is called tyo"),
        ("[qa.toy]\ngain = {fail_over = 1}", "qa.toy.gain.fail_over is not a setting"),
        ("[qa.toy]\ngain = {warn_above = 3, fail_above = 2}", r"warn_above \(3\) must not exceed fail_above \(2\)"),
        ("[qa.toy]\ngain = {fail_below = 3, fail_above = 2}", "must not exceed"),
        ("[qa.toy]\ngain = {fail_above = nan}", "finite number"),
        ("[qa.toy]\ngain = {fail_above = true}", "finite number"),
        ("[qa.toy]\ngain = {}", "at least one"),
        ("[qa.toy]\ngain = 3", "qa.toy.gain = 3"),
        ("[qa.toy]\ngain = {fail_above = 1,5}", "not TOML"),
        ("[toy]\ngain = {fail_above = 1}", "has toy. Limits go under"),
        ("", "sets no limit"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "limits.toml").write_text(text)
    with pytest.raises(api.InputError, match=cause):
        load_limits(tmp_path / "limits.toml", Installed({"toy": replace(TOY, metric_names=("gain",))}, {}))
