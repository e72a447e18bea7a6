"""The commands log what real Caffe logs, so its log parsers work."""

import pytest

from recaffe.cli.main import main
from tests.pycaffe.project import parsed_messages, words_and_numbers, write_project
from tests.pycaffe.remake import COMMANDS, EXPECTED, run_command


def assert_same_log(found, name):
    words, numbers = words_and_numbers(found)
    expected_words, expected_numbers = words_and_numbers((EXPECTED / f"{name}.txt").read_text().splitlines())
    assert words == expected_words
    assert numbers == pytest.approx(expected_numbers, rel=1e-4)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_logs_caffes_lines_and_numbers(name, workspace, capsys):
    write_project()
    assert main(COMMANDS[name]) == 0
    assert_same_log(parsed_messages(capsys.readouterr().err), name)


@pytest.mark.parametrize("name", COMMANDS)
def test_expected_log_is_real_caffes(name, real_caffe):
    assert_same_log(run_command(real_caffe, name), name)
