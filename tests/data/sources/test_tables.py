"""Tables and names as spreadsheets save them, and as people type them."""

import numpy as np
import pytest

from recaffe.data.sources.loading import open_source
from recaffe.data.sources.masks import Named
from recaffe.data.sources.survey import Choices, survey
from recaffe.data.sources.survey.names import read_names
from recaffe.data.sources.tables import read_table
from recaffe.errors import DataError, RecaffeError
from tests.data.drawing import labels_of, look, write_pairs
from tests.data.sources.readers import test_formats as formats
from tests.data.sources.readers.test_formats import TRUTHS, write

SAVINGS = {
    "title": "Labels of the survey,,\n,,\n{}\n{}",
    "details": "Report\nExported: 3 May\nBy: Jo\nRows,12\nEncoding,UTF-8\n\n{}\n{}",
    "separator": "sep=,\n{}\n{}",
    "two headers": "Source,Values\n{}\n{}",
    "fence": "```csv\n{}\n{}\n```",
}
saved_in_any_way = pytest.mark.parametrize("saving", SAVINGS.values(), ids=SAVINGS)


def edit(path, old, new, count=-1):
    assert old in path.read_text()
    write(path, path.read_text().replace(old, new, count))


def class_names(root):
    return [entry.name for entry in survey(root, []).config.classes]


@saved_in_any_way
@pytest.mark.parametrize("writer", [formats.run_lengths, formats.via_table])
def test_a_header_is_found_below_other_lines_and_in_any_spelling(tmp_path, writer, saving):
    writer(tmp_path)
    expected, [path] = labels_of(survey(tmp_path, [])), tmp_path.glob("*.csv")
    header, _, rows = path.read_text().partition("\n")
    write(path, saving.format(header.upper().replace("_", " "), rows))
    np.testing.assert_array_equal(labels_of(survey(tmp_path, [])), expected)


@saved_in_any_way
def test_a_class_table_is_found_below_other_lines(tmp_path, saving):
    write(tmp_path / "a.csv", saving.format("name,id", '"open\nsky",1\nwet\xa0road,0'))
    assert read_names(tmp_path / "a.csv") == [Named("open sky", 1), Named("wet road", 0)]


def groups_by(root, table):
    write_pairs(root, TRUTHS[:4])
    write(root / "people.csv", table)
    return [sample.group for sample in open_source(look(root, group=f"{root}/people.csv:patient").config).samples]


@saved_in_any_way
def test_a_table_of_groups_is_found_below_other_lines(tmp_path, saving):
    assert groups_by(tmp_path, saving.format("Image,PATIENT", "0,a\n1,a\n2,b\n3,b")) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "spellings",
    [("Jo Ek", "jo\xa0 ek"), ("Zoë", "Zoe\u0308"), ("12", "\uff11\uff12"), ("007", "7.0"), ("a", "a\u200b")],
    ids=ascii,
)
def test_two_spellings_of_a_group_are_one_group(tmp_path, spellings):
    assert groups_by(tmp_path, "image,patient\n0,{}\n1,{}\n2,70\n3,70".format(*spellings)) == [0, 0, 1, 1]


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#N/A", "#REF!", "?"])
def test_a_cell_that_stands_for_no_value_is_no_group(tmp_path, cell):
    with pytest.raises(DataError, match="1 has no patient"):
        groups_by(tmp_path, f"image,patient\n0,a\n1,{cell}\n2,b\n3,b")


def test_rows_keep_their_lines_numbers(tmp_path):
    write(tmp_path / "a.csv", 'Title\n\nid,note\n1,"two\nlines"\n,\n2,one')
    assert list(read_table(tmp_path / "a.csv", "id")) == [4, 7]


@pytest.mark.parametrize("spelling", ["tea\xa0cup", "tea  cup", "tea\tcup", "tea cup\u200b"], ids=ascii)
def test_names_that_look_the_same_are_one_class(tmp_path, spelling):
    formats.run_lengths(tmp_path)
    edit(tmp_path / "labels.csv", "cup", "tea cup")
    edit(tmp_path / "labels.csv", "tea cup", spelling, 1)
    assert class_names(tmp_path) == ["background", "Fußgänger", "tea cup"]


@pytest.mark.parametrize("spelling", ["CUP", "cup.", "c-up", "\uff43\uff55\uff50"], ids=ascii)
def test_names_that_nearly_agree_are_pointed_out(tmp_path, spelling):
    formats.run_lengths(tmp_path)
    edit(tmp_path / "labels.csv", "cup", spelling, 1)
    assert "are separate classes" in survey(tmp_path, []).report


def test_a_column_of_classes_under_an_unknown_title_is_pointed_out(tmp_path):
    formats.run_lengths(tmp_path)
    edit(tmp_path / "labels.csv", "_", ",")
    edit(tmp_path / "labels.csv", "ClassId", "Defect")
    assert "head it `class`" in survey(tmp_path, []).report


def test_yolo_without_names_says_so(tmp_path):
    formats.yolo(tmp_path)
    write(tmp_path / "data.yaml", "")
    assert "no data.yaml has `names`" in survey(tmp_path, []).report


@pytest.mark.parametrize(
    ("writer", "file", "text", "message"),
    [
        (formats.cvat, "more.xml", "", r"more\.xml is empty"),
        (formats.run_lengths, "labels.csv", "", r"labels\.csv is empty"),
        (formats.run_lengths, "labels.csv", "id,rle\n", r"labels\.csv has no rows"),
        (formats.yolo, "data.yaml", "nc: 3\nnames: [a, b]", "`nc` is 3, and `names` has 2"),
    ],
)
def test_a_file_that_lost_its_content_is_named(tmp_path, writer, file, text, message):
    writer(tmp_path)
    formats.images(tmp_path, "more/other_{}.png")
    write(tmp_path / file, text)
    with pytest.raises(RecaffeError, match=message):
        survey(tmp_path, [], Choices(unpaired_as_background=True))


@pytest.mark.parametrize(
    ("writer", "file"), [(formats.nnunet, "dataset.json"), (formats.labelme_folders, "s0/label_names.txt")]
)
def test_a_file_of_a_fixed_name_may_be_in_capitals(tmp_path, writer, file):
    writer(tmp_path)
    expected, path = class_names(tmp_path), tmp_path / file
    path.rename(path.with_name(path.name.upper()))
    assert class_names(tmp_path) == expected
