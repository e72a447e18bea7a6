import logging
import re

import pytest

from recaffe.cli.flags import Flag, parse_flags
from recaffe.errors import ConfigError
from recaffe.tools.glog import glog

FLAGS = {"gray": Flag(False, "grey"), "check_size": Flag(True, "check"), "width": Flag(0, "width")}


@pytest.mark.parametrize(
    "line",
    [
        "--gray --nocheck_size --width=-3 a b",
        "a -gray=true b -check_size=0 -width -3 --logtostderr=1",
        "--gray=Y --check-size=no --width 5 --width=-3 -- a b",
    ],
)
def test_every_gflags_spelling_means_the_same(line):
    flags, positional = parse_flags(line.split(), "", FLAGS)
    assert (flags.gray, flags.check_size, flags.width, positional) == (True, False, -3, ["a", "b"])


def test_a_flag_file_gives_flags(tmp_path):
    (tmp_path / "flags").write_bytes(b"# sizes\r\n--width=4\r\n\r\n-gray\r\n")
    flags, _ = parse_flags([f"--flagfile={tmp_path}/flags"], "", FLAGS)
    assert (flags.width, flags.gray) == (4, True)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--grey", '"gray"'),
        ("--width", "needs a value"),
        ("--width=1.5", "whole number"),
        ("--gray=2", "true or false"),
    ],
)
def test_a_bad_flag_is_refused(argument, message):
    with pytest.raises(ConfigError, match=message):
        parse_flags([argument], "", FLAGS)


def test_log_lines_have_the_form_of_glog_and_obey_its_level(capsys):
    with glog(parse_flags(["--minloglevel=1"], "", FLAGS)[0].minloglevel):
        logging.getLogger("recaffe.part").info("hidden")
        logging.getLogger("recaffe.part").warning("shown")
    assert re.fullmatch(r"W\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ test_flags\.py:\d+\] shown\n", capsys.readouterr().err)
