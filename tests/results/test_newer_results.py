"""Results that a later release wrote."""

import json

import pytest

from envdoctor.results.document import DamagedResultsError, NewerFormatError, decode, encode
from tests.analysis.grids import line


def stored(**fields):
    return json.loads(encode(line("1:pass"))) | fields


def test_an_unknown_subject_is_not_damage():
    document = stored(axis_info={"v": {"values": {"1": {"subject": {"kind": "npm", "name": "left-pad"}}}}})
    with pytest.raises(NewerFormatError, match=r"written by a newer envdoctor.*npm"):
        decode(json.dumps(document).encode(), "r.json")


def test_a_newer_format_may_have_any_shape():
    with pytest.raises(NewerFormatError, match="has format 2"):
        decode(b'{"format": 2, "cells": {}}', "r.json")
    with pytest.raises(DamagedResultsError):
        decode(b'{"format": 1, "cells": {}}', "r.json")


def test_unknown_recipe_keys_are_remembered():
    document = stored()
    document["cells"][0]["recipe"] = {"run": "x", "gpu": 1, "env": {"A": "1"}, "environment": {"npm": [], "apt": []}}
    results = decode(json.dumps(document).encode(), "r.json")
    assert results.cells[0].unknown_keys == ["gpu", "environment.npm"]
    assert decode(encode(results), "r.json") == results
