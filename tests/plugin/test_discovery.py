import pytest

from sparsepet_clinical import api
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.discovery import discover, find_plugin
from tests.support.cli import run
from tests.support.toy_site import install_variants, save_pet, write_distribution


def test_broken_plugins_are_reported_and_hide_no_other(toy_site):
    (toy_site / "from_the_future.py").write_text(
        "import dataclasses\nfrom tests.support.toy_plugins import TOY\n"
        "PLUGIN = dataclasses.replace(TOY, name='future', contract_version=99)"
    )
    points = {
        "absent": "no_such_module:PLUGIN",
        "future": "from_the_future:PLUGIN",
        "misnamed": "tests.support.toy_plugins:TOY",
        "number": "math:pi",
        "toy-raw": "math:e",
    }
    write_distribution(toy_site, "others", points)
    installed = discover()
    assert list(installed.plugins) == ["toy"]
    causes = ["no_such_module", "contract 99", "its name must equal", "not a Plugin", "two packages"]
    assert all(cause in installed.broken[name] for name, cause in zip(points, causes, strict=True))
    assert "absent cannot be loaded: ModuleNotFoundError" in run("plugins").stdout
    with pytest.raises(InputError, match="cannot be loaded"):
        find_plugin("absent")
    with pytest.raises(InputError, match="Installed: toy"):
        find_plugin("tyo")


def test_no_declaration_or_hook_takes_the_commands_down(toy_site, tmp_path):
    (toy_site / "quitter.py").write_text("raise SystemExit('no licence')")
    install_variants(
        toy_site,
        exits="import quitter\n",
        base="raise GeneratorExit('odd')\n",
        syntax="def\n",
        role="roles=TOY.roles[0]",
        number="version=1",
        function="run=run_images",
        schema="class S(Settings):\n    kind: type = int\nPLUGIN = replace(TOY, name='schema', run=Hook('a:b', S))",
        late="train=Hook('quitter:train')",
    )
    causes = {
        "exits": "SystemExit: no licence",
        "base": "GeneratorExit: odd",
        "syntax": "SyntaxError",
        "role": "its roles must be a tuple of Role",
        "number": "its version must be text",
        "function": "its run must be a Hook",
        "schema": "Pydantic",
    }
    listing, findings = run("plugins").stdout, " ".join(run("doctor").stdout.split())
    for name, cause in causes.items():
        assert f"{name} cannot be loaded: {cause}" in listing
        assert f"FAIL plugin {name} It cannot be loaded: {cause}" in findings
    assert "The hook train of late is broken: quitter:train cannot be imported: SystemExit" in listing
    assert "FAIL plugin late quitter:train cannot be imported" in findings
    assert run("init", tmp_path / "node").exit_code == 0


def test_a_plugin_that_exits_or_cannot_match_does_not_stop_a_batch(toy_site, tmp_path):
    install_variants(
        toy_site,
        quits="run=Hook('tests.support.faulty_plugins:exits', ToySettings)",
        picky="roles=(Role('pet', lambda header: 1 / 0),)",
    )
    save_pet(tmp_path / "in")
    picky, quits, toy = api.process(tmp_path / "in", tmp_path / "out")
    assert "picky could not judge the series: Unexpected ZeroDivisionError" in picky.error
    assert "tried to end the program" in quits.error
    assert toy.record.verdict == "pass"
    listing = run("inspect", tmp_path / "in").stdout
    assert "toy: yes, as pet" in listing
    assert "Plugin picky did not load: a role raised ZeroDivisionError" in listing
