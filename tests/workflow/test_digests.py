import os
import shutil

import pytest

from recaffe.errors import FormatError
from recaffe.workflow import digests
from recaffe.workflow.digests import file_digests, folder_digest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 0)
    (tmp_path / "data" / "café").mkdir(parents=True)
    (tmp_path / "data" / "a.png").write_text("one")
    (tmp_path / "data" / "café" / "b.png").write_text("two")
    return tmp_path / "data"


def digest(folder):
    return folder_digest(folder, folder.parent / "cache")


def test_a_copy_elsewhere_has_the_same_digest(folder):
    assert digest(shutil.copytree(folder, folder.with_name("moved"))) == digest(folder)


def test_an_edit_counts_even_if_size_and_modification_time_are_kept(folder, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 10**8)
    before, status = digest(folder), (folder / "a.png").stat()
    (folder / "a.png").write_text("eno")
    os.utime(folder / "a.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest(folder) != before


def test_a_new_name_counts(folder):
    before = digest(folder)
    (folder / "a.png").rename(folder / "c.png")
    assert digest(folder) != before


def test_caffes_lock_file_does_not_count(folder):
    before = digest(folder)
    (folder / "lock.mdb").touch()
    assert digest(folder) == before


def test_unchanged_files_are_read_once(folder, monkeypatch):
    before = digest(folder)
    monkeypatch.delattr(digests, "content_digest")
    assert digest(folder) == before


def test_a_damaged_cache_is_passed_over(folder):
    before = digest(folder)
    for notes in (folder.parent / "cache").iterdir():
        notes.write_text('{"format": 1, "fil')
    assert digest(folder) == before


def test_a_missing_file_is_named(folder):
    with pytest.raises(FormatError, match=r"gone\.caffemodel: No such file"):
        file_digests({"weights": folder / "gone.caffemodel"}, folder)
