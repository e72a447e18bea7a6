import re
from pathlib import Path

import pytest

import recaffe
from recaffe.errors import NetError
from recaffe.layers.layer import Pointwise
from recaffe.layers.registry import LAYER_TYPES, register


def test_a_name_that_is_taken_is_refused():
    before = LAYER_TYPES["ReLU"]
    with pytest.raises(NetError, match=r'"ReLU" is taken, by recaffe\.layers\.activations'):
        register("ReLU", bottoms=1, tops=1)(type("Mine", (Pointwise,), {}))
    assert LAYER_TYPES["ReLU"] is before


def test_code_above_the_layers_asks_for_traits_and_not_for_names():
    package = Path(recaffe.__file__).parent
    test_of_a_name = re.compile(rf"type(_name)? (==|!=|in|not in) \(?\"({'|'.join(LAYER_TYPES)})\"")
    above = [
        path for path in package.glob("*/**/*.py") if path.relative_to(package).parts[0] not in ("formats", "layers")
    ]
    assert [path.name for path in above if test_of_a_name.search(path.read_text())] == []
