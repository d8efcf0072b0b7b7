"""An error from a build shows the cause, the step as it was written, and the log's full path."""

import io
import re
from pathlib import Path

import pytest

from sealrun.core.errors import UserError
from sealrun.core.settings.schema import ImageSettings
from sealrun.runs.agent.own_image import own_image
from sealrun.sandbox.docker.images.jobs import explained
from sealrun.sandbox.images.build_log import BuildLog
from sealrun.sandbox.images.classic_builder import for_classic_builder
from sealrun.sandbox.payloads import install_payload
from sealrun_agents.registry import find_harness


@pytest.mark.parametrize("heading", ["Step 2/9 : ", "STEP 2/9: ", "[2/2] STEP 2/9: "])
@pytest.mark.parametrize(
    "step",
    [
        *("RUN make", 'RUN ["make"]', "RUN <<EOF\nmake\nEOF", "RUN --mount=target=. make"),
        *("COPY --chmod=700 a b", "COPY <<EOF /a\ntext\nEOF", "ADD http://127.0.0.1:9/a /"),
    ],
)
def test_whichever_of_our_lines_fails_the_authors_is_named(heading, step):
    plain = for_classic_builder(f"FROM a\n{step}", lambda _: {}, {}, "base")
    for line in filter("FROM a".__ne__, plain.text.splitlines()):
        log = BuildLog(text := io.StringIO())
        log.name_steps(plain.origins)
        log.add(f"earlier\n{heading}{line}\n ---> Running in 12ab\nStep 1/2: its own words\n")
        told = str(log.failure("exit code 2"))
        assert told == f"exit code 2, at `{step}`. Its output ends:\n  Step 1/2: its own words"
        assert f"{heading}{step}\n" in text.getvalue()


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("dockerfile parse error line 4: no RNU", "dockerfile parse error: no RNU"),
        ('building at STEP "RUN [\\"a\\"]": while running runtime: exit status 3\n', "exit code 3"),
        ('building at STEP "COPY a /.sealrun-build/": there is no a', "there is no a"),
    ],
)
def test_an_engine_is_not_quoted_on_our_rewriting(said, cause):
    assert explained(OSError(said)) == cause


@pytest.mark.docker
def test_a_package_that_does_not_exist_is_named(backend, tmp_path, monkeypatch):
    wanted = ["--no-index", "absent"]
    (tmp_path / "requirements.txt").write_text("\n".join(wanted))
    options = {"command": "true", "pip": "requirements.txt", "folder": tmp_path}
    payload = find_harness("mine", options).payload
    lists = own_image(ImageSettings(pip=[str(tmp_path / "requirements.txt")]), "base")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for build in (
        lambda: install_payload(backend, "mine", payload),
        lambda: backend.images.build(lists.recipe),
    ):
        with pytest.raises(UserError, match=r"(?s)at `pip: .*No matching .* absent") as caught:
            build()
        log = Path(re.search(r"The log is (/.*)", told := str(caught.value))[1]).read_text()
        assert "No matching" in log and not re.search("pip-install|BASE", told + log)
