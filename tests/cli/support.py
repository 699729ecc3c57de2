"""Invoke the command line in this process."""

import json

from typer.testing import CliRunner

from catfit.cli.main import app


def invoke_command(*arguments):
    """Return stdout, after asserting success. Exceptions propagate."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoke_command_json(*arguments):
    return json.loads(invoke_command(*arguments, "--json"))
