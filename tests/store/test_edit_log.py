"""`corrections.json` grows in place, and survives an interruption at any byte."""

import json
import shutil
from pathlib import Path

import pytest

from orveil.core.errors import InputError
from orveil.store import appendable, edit_log

STORED = Path(__file__).parents[1] / "stored"


def add(work, summary, by="Ann"):
    return edit_log.add(work, [], summary, [], by=by)


def summaries(work):
    return [edit.summary for edit in edit_log.read(work).active]


def test_append_changes_no_earlier_byte_and_parses_only_what_is_new(tmp_path):
    add(tmp_path, "first \u2028\n]}\n")
    path, first = tmp_path / edit_log.EDITS_FILE, edit_log.read(tmp_path).edits[0]
    before, inode = appendable.body(path.read_bytes()), path.stat().st_ino
    add(tmp_path, "second")
    assert (path.read_bytes().startswith(before), path.stat().st_ino) == (True, inode)
    assert edit_log.read(tmp_path).edits[0] is first
    assert len(json.loads(path.read_bytes())["edits"]) == 2


@pytest.mark.parametrize("written", [0, 1, 3, 40, -2])
def test_append_that_was_cut_short_loses_nothing_earlier(tmp_path, monkeypatch, written):
    def die(path, offset, ending):
        with path.open("rb+") as file:
            file.seek(offset)
            file.write(ending[:written])
        raise KeyboardInterrupt

    add(tmp_path, "first")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(appendable, "_write_ending", die)
        add(tmp_path, "second")
    assert summaries(tmp_path)[0] == "first"
    add(tmp_path, "third")
    assert summaries(tmp_path) == ["first", "second", "third"]


def test_file_that_is_cut_off_is_damaged_and_never_taken_for_a_shorter_one(tmp_path):
    add(tmp_path, "first")
    add(tmp_path, "second")
    path = tmp_path / edit_log.EDITS_FILE
    path.write_bytes(b"\n".join(path.read_bytes().split(b"\n")[:2]))
    with pytest.raises(InputError, match="damaged"):
        edit_log.read(tmp_path)


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_file_that_a_tool_has_reformatted_takes_more_edits(tmp_path, indent, newline):
    add(tmp_path, "first")
    path = tmp_path / edit_log.EDITS_FILE
    content = json.dumps(json.loads(path.read_text()), indent=indent, sort_keys=True)
    path.write_text(content + "\n", newline=newline)
    add(tmp_path, "second")
    assert summaries(tmp_path) == ["first", "second"]


@pytest.mark.parametrize("version", ["version-2", "version-3"])
def test_older_file_keeps_its_seed_and_every_edit(tmp_path, version):
    shutil.copy(STORED / version / "work" / edit_log.EDITS_FILE, tmp_path)
    before = edit_log.read(tmp_path)
    add(tmp_path, "new")
    after = edit_log.read(tmp_path)
    assert (after.seed, after.edits[:-1]) == (before.seed, before.edits)
    assert json.loads((tmp_path / edit_log.EDITS_FILE).read_text())["version"] == 4


def test_undo_takes_only_ones_own_last_edit_and_frees_no_id(tmp_path):
    first, second = add(tmp_path, "first"), add(tmp_path, "second")
    add(tmp_path, "Bob's", by="Bob")
    with pytest.raises(InputError, match="not your last edit"):
        edit_log.undo(tmp_path, "Ann", first.id)
    assert edit_log.undo(tmp_path, "Ann", second.id) == second
    with pytest.raises(InputError, match="not your last edit"):
        edit_log.undo(tmp_path, "Ann", second.id)
    assert edit_log.undo(tmp_path, "Ann") == first
    with pytest.raises(InputError, match="nothing to undo"):
        edit_log.undo(tmp_path, "Ann")
    assert (summaries(tmp_path)[0], add(tmp_path, "last").id) == ("Bob's", 6)
