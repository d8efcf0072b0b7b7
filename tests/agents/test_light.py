"""The sandbox's quick JSON gives what the standard library's does."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_agents.light import dumps, loads
from sealrun_agents.react import HOME, _guest_files

texts = st.text(st.characters(exclude_categories=()))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@given(values, st.sampled_from(["", " ", "\n"]), st.booleans())
def test_any_value_is_written_and_read_alike(value, space, in_ascii):
    assert dumps(value) == json.dumps(value).encode()
    text = space + json.dumps(value, ensure_ascii=in_ascii) + space
    for form in (text, text.encode(errors="surrogatepass")):
        assert repr(loads(form)) == repr(json.loads(form))


@pytest.mark.parametrize("text", ["", '{"a": 1', '{"a": "\n"}', "{} {}", "\ufeff{}"])
def test_an_error_has_the_usual_words_though_json_was_not_imported(text, tmp_path):
    for path, content in _guest_files().items():
        (file := tmp_path / path.removeprefix(f"{HOME}/")).parent.mkdir(exist_ok=True)
        file.write_bytes(content)
    code = (
        "import sys; sys.path.insert(0, sys.argv[2]); import sealrun_agents.react.loop as m\n"
        "assert not {'json', 're', 'enum', 'collections'} & set(sys.modules)\n"
        "m.loads(sys.argv[1])"
    )
    command = [sys.executable, "-I", "-S", "-c", code, text, tmp_path]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    with pytest.raises(json.JSONDecodeError) as usual:
        json.loads(text)
    assert said.splitlines()[-1].endswith(f"JSONDecodeError: {usual.value}")
