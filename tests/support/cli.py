"""The command line, run in this process."""

from typer.testing import CliRunner

from sparsepet_clinical.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def error_of(*arguments):
    """The one line of a command that must fail. Lines that name a stage are not part of it."""
    result = run(*arguments)
    [line] = [line for line in result.stderr.splitlines() if not line.endswith(" ...")]
    assert result.exit_code == 1
    assert line.startswith("Error: ")
    return line
