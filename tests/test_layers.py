"""Imports point down the layers of docs/architecture.md."""

import configparser
import re

import pytest
from support.oracles.loading import ROOT, output_of


def test_imports_point_down_the_layers(monkeypatch):
    pytest.importorskip("importlinter")
    monkeypatch.chdir(ROOT)
    lint = "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"
    assert " 0 broken" in output_of("-c", lint)


def test_the_contract_has_the_documented_layers():
    contract = configparser.ConfigParser()
    contract.read(ROOT / ".importlinter")
    layers = re.findall(r"^_[a-z]\w*", contract["importlinter:contract:layers"]["layers"], re.M)
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert layers == re.findall(r"^\| `torchdali/(_\w+)/`", page, re.M)
