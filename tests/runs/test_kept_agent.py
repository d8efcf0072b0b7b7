"""A run keeps its agent, without secrets, and a stranger's code is not run unasked."""

import base64
import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest

import sealrun
from sealrun.runs.agent import keeping
from sealrun.runs.agent.keys import KnownKeys, is_key_file
from sealrun.runs.load import load
from sealrun.runs.plan import plan_run
from sealrun.runs.stored.loading import load_stored
from sealrun.store.folder import RunFolder
from support import runs
from support.model import KEY

ENTRY = "name: mine\ncommand: [python3, '{files}/agent.py']\nfiles: .\n"
PRINTS = """
import json, os, pathlib, sys, urllib.request as web
system = pathlib.Path(__file__).with_name("prompt.md").read_text()
messages = [{"role": "system", "content": system}, {"role": "user", "content": sys.stdin.read()}]
url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps({"messages": messages})
print(json.load(web.urlopen(url, body.encode()))["choices"][0]["message"]["content"])
"""
CLASS = """
import os, pathlib
from sealrun import HostHarness
from wording import ASK
pathlib.Path(os.environ["SIGN"]).touch()

class Asker(HostHarness):
    def solve(self, assignment, services):
        here = pathlib.Path(__file__).parent
        parts = [path.read_text() for path in (here / "parts").iterdir()]
        text = ASK + parts[0] + (here / "style.json").read_text() + assignment.prompt
        reply = services.complete({"messages": [{"role": "user", "content": text}], "data": 1})
        return reply["choices"][0]["message"]["content"].encode()
"""
SKILL = "---\nname: add\ndescription: Adds.\n---\nAdd."
# In pieces, so that no scanner takes this file for a leak.
TOKEN, PRIVATE = "ghp_" + "a1B2" * 9, "-----BEGIN RSA PRIVATE " + "KEY-----\n" + "MIIE" * 16


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def edit_json(path, change):
    change(stored := json.loads(path.read_text()))
    path.write_text(json.dumps(stored))


@pytest.fixture
def settings(model, tmp_path):
    model.script, data = runs.doubles_directly, runs.doubling_tasks(tmp_path, 2)
    return lambda **more: runs.settings(model, data, max_attempts=1, **more)


@pytest.fixture
def stored(settings, backend, tmp_path):
    """Stores an agent with no trial, and gives its identity and a way to load it again."""

    def store(**more):
        loaded, folder = load(settings(**more), backend), RunFolder(tmp_path / "run")
        folder.path.mkdir()
        loaded.kept.write(folder.path)
        identity = plan_run(loaded).manifest.identity
        return identity, lambda trust=False: load_stored(folder, loaded.settings, backend, trust)

    return store


@pytest.fixture
def class_run(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SIGN", str(tmp_path / "sign"))
    files = {"asker.py": CLASS, "wording.py": "ASK = 'Say.'", "parts/a.txt": "A", "data/x": "x"}
    agent = write(tmp_path / "agent", files | {"style.json": "{}"})
    sealrun.run(settings(harness=str(agent / "asker.py")), tmp_path / "run")
    (tmp_path / "sign").unlink()
    return tmp_path / "run"


def reproduced(run, **more):
    again = mkdtemp(dir=run.parent)
    return [line["reproduced"] for line in sealrun.replay(run, again, **more).replays]


@pytest.mark.docker
def test_an_agent_that_prints_is_replayed_and_entered_once_it_is_gone(settings, model, tmp_path):
    files = {"agent.yaml": ENTRY, "agent.py": PRINTS, "prompt.md": "Be brief."}
    agent = write(tmp_path / "agent", files)
    mine = {"harness": str(agent / "agent.yaml")}
    (line,) = sealrun.run(settings(limit=1, **mine), tmp_path / "unsaid").runs[0].results
    assert line["status"] == "no_answer" and "`answer: stdout`" in line["explanation"]

    write(agent, {"agent.yaml": ENTRY + "answer: stdout"})
    shards = [tmp_path / "1", tmp_path / "2"]
    for shard in shards:
        report = sealrun.run(settings(shard=f"{shard.name}/2", **mine), shard)
        assert list(runs.by_task(report, "score").values()) == [1]
    assert "/output/answer.txt" not in json.dumps(model.requests[-1])
    sealrun.merge(shards, tmp_path / "merged")
    write(agent, {"prompt.md": "Be long."})
    with pytest.raises(sealrun.UserError, match=r"harness\.prompts"):
        sealrun.run(sealrun.load_settings(shards[0]), shards[0], resume=True)

    shutil.rmtree(agent)
    run = (tmp_path / "merged").rename(tmp_path / "moved")
    assert reproduced(run) == [True, True]
    shell = runs.runtime("shell", run, "t1", "--turn", 0, input="cat /home/agent/files/prompt.md")
    assert "Be brief." in shell.stdout and "Changed" not in shell.stderr
    assert runs.by_task(sealrun.score(run), "score") == {"t0": 1, "t1": 1}


def test_every_part_comes_back_the_same_and_a_build_needs_trust(stored, tmp_path):
    entry = ENTRY.replace(".\n", "src\n") + "pip: r.txt\nnpm: ./tool\nimage: env\n"
    files = {
        "agent.yaml": entry,
        "src/agent.py": "",
        "r.txt": "six\n./lib",
        "lib/setup.py": "1",
        "tool/package.json": "{}",
        "env/Dockerfile": "FROM sealrun-base",
        "env/A": "a",
        "system.md": "Be brief.\r\n",
        "skills/add/SKILL.md": SKILL,
        "skills/add/x.sh": "x",
    }
    agent = write(tmp_path / "agent", files)
    identity, again = stored(
        harness=str(agent / "agent.yaml"),
        system_prompt=agent / "system.md",
        skills=agent / "skills",
    )
    original = again()  # It is unchanged, so nothing is asked.
    shutil.rmtree(agent)
    with pytest.raises(sealrun.UserError, match=r"in a build.*--trust-code"):
        again()
    kept = again(trust=True)
    assert plan_run(kept).manifest.identity == identity
    assert (kept.extras, kept.own_image) == (original.extras, original.own_image)
    assert kept.harness.payload == original.harness.payload


def test_secrets_links_and_excess_are_left_out_and_found_in_place(
    stored, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(keeping, "MAX_BYTES", 1000)
    secret = {"config.py": f"K = '{KEY}'", "a/notes": "my own-secret-word", "a/b.pem": "pem-text"}
    secret["secrets/db"] = "in-a-folder-of-secrets"
    files = {"agent.yaml": ENTRY, "agent.py": "1", ".env": "MY_TOKEN=own-secret-word", ".x": "dot"}
    agent = write(tmp_path / "agent", files | secret | {"large": "x" * 1000})
    host = write(tmp_path / "host", {"file": "of-the-host", "folder/inner": "in-a-folder"})
    links = {"f": host / "file", "d": host / "folder", "h": agent / ".x", "same": "agent.py"}
    for name, target in links.items():
        (agent / name).symlink_to(target)
    identity, again = stored(harness=str(agent / "agent.yaml"))
    copies = files_in(tmp_path / "run/agent")
    assert set(copies) == {"kept.json", "files/agent.yaml", "files/agent.py", "files/same"}
    assert "no copy of files/config.py and 1 more: it holds a key" in caplog.text

    write(agent, {"agent.py": "edited"})
    assert plan_run(again()).manifest.identity == identity
    write(agent, {"config.py": "another"})
    assert "config.py" not in again().harness.files
    assert "did not keep: files/config.py." in caplog.text


def test_a_key_in_the_entry_is_not_stored(stored, tmp_path):
    entry = f"command: [x, '--key={KEY}']\nenvironment: {{SEARCH_KEY: {'4f9c' * 8}, A: b}}"
    agent = write(tmp_path / "agent", {"agent.yaml": entry})
    identity, again = stored(harness=str(agent / "agent.yaml"))
    assert b"4f9c" not in b"".join(files_in(tmp_path / "run").values())
    assert plan_run(again()).manifest.identity == identity
    shutil.rmtree(agent)
    assert again().harness.entry.environment == {"SEARCH_KEY": "***", "A": "b"}


def test_keys_are_told_from_what_only_speaks_of_them(monkeypatch):
    for name, value in {"GIT_AUTHOR_NAME": "Some Body", "MAX_TOKEN": "100000000"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setenv("ODD", "correct horse")
    keys = KnownKeys(["ODD"], [])
    held = [
        TOKEN,
        PRIVATE,
        json.dumps(PRIVATE),
        "https://me:hunter2hunter2@host",
        "correct%20horse",
    ]
    held += ['"apiKey": "0a1b2c3d4e5f6a7b8c"', base64.b64encode(KEY.encode()).decode()]
    held += ["password: hunter2!x\r\nhost: a", "connect(password='S3cret#pw', a=1)"]
    held += ['DB_PASSWORD = "correcthorse"']
    assert [text for text in held if not keys.first_in(text.encode())] == []
    assert keys.first_in(KEY.encode("utf-16"))
    plain = ["Some Body", "100000000", "key = os.environ['OPENAI_API_KEY']", "api_key='sk-dummy'"]
    plain += ["task-1234567890123456789", "key=lambda x: x", "token = read_token_from_file_v2(a)"]
    plain += ["http://127.0.0.1:8000/v1", "https://me:${TOKEN}@host", "Bearer ${MY_TOKEN}"]
    plain += ["password = base64.b64decode(a)", "password: ${PASSWORD_1}", "password = other_name"]
    assert [text for text in plain if keys.first_in(text.encode())] == []
    assert keys.first_in(b"db:\n  password: correcthorse\n", in_data=True) == b"correcthorse"
    assert keys.hidden_in({"DB_PASSWORD": "correcthorse"}) == {"DB_PASSWORD": "***"}
    for text in (b"password: your-password", b'"password": "DB_PASSWORD"', b"password=${SECRET}"):
        assert not keys.first_in(text, in_data=True)
    names = ["prod.env", "env.local", "id_rsa", "credentials.json", "openai_key.txt", "a.KEY"]
    names += ["secrets/db", "a/secrets.prod.yaml", "client_secret_12.apps.json"]
    others = [
        "credentials/load.py",
        "secretary.txt",
        "env.py",
        "keys.py",
        "monkey.txt",
        "tokenizer.json",
        "environment.yaml",
        "first_pass.txt",
    ]
    assert list(filter(is_key_file, names + others)) == names


def test_a_copy_reads_nothing_of_the_host_and_writes_nothing_outside(stored, tmp_path):
    agent = write(tmp_path / "agent", {"agent.yaml": ENTRY, "agent.py": "1"})
    _, again = stored(harness=str(agent / "agent.yaml"))
    copy, index = tmp_path / "run/agent/files/agent.py", tmp_path / "run/agent/kept.json"
    copy.unlink()
    copy.symlink_to(write(tmp_path, {"private": "2"}) / "private")
    with pytest.raises(sealrun.UserError, match=r"agent\.py is damaged"):
        again()
    index.write_text(index.read_text().replace("files/agent.py", "files/../../x"))
    with pytest.raises(sealrun.UserError, match=r"kept\.json is damaged"):
        again()


def test_a_class_is_replayed_from_its_copy_only_if_it_is_trusted(class_run, tmp_path):
    assert not (class_run / "agent/code/data").exists()
    shutil.rmtree(tmp_path / "agent")
    assert reproduced(class_run) == [True, True]

    (tmp_path / "sign").unlink()
    shutil.rmtree(tmp_path / "cache")  # As for someone else.
    assert runs.by_task(sealrun.score(class_run), "score") == {"t0": 1, "t1": 1}
    with pytest.raises(sealrun.UserError, match=r"on this machine.*--trust-code"):
        reproduced(class_run)
    assert not (tmp_path / "sign").exists()
    done = runs.runtime("replay", class_run, "--trust-code", "--run-dir", tmp_path / "x", env=None)
    assert "Reproduced 2 of 2" in done.stdout


def test_a_class_does_not_resume_once_a_file_that_it_names_has_changed(class_run, tmp_path):
    write(tmp_path / "agent", {"data/x": "It only speaks of this."})
    sealrun.run(settings := sealrun.load_settings(class_run), class_run, resume=True)
    write(tmp_path / "agent", {"style.json": "[]"})
    with pytest.raises(sealrun.UserError, match=r"style\.json has changed"):
        sealrun.run(settings, class_run, resume=True)
    assert reproduced(class_run) == [True, True]


def test_trust_in_one_agent_is_not_trust_in_another(class_run, tmp_path):
    shutil.rmtree(tmp_path / "agent")
    edit_json(class_run / "agent/kept.json", lambda kept: kept["python"].update(options={"a": 1}))
    with pytest.raises(sealrun.UserError, match="--trust-code"):
        reproduced(class_run)
    assert not (tmp_path / "sign").exists()


def test_settings_cannot_name_code_that_came_with_the_run(class_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (class_run / "agent/kept.json").unlink()
    inside = str(class_run / "agent/code/asker.py")
    beside = (f"{cwd}agent/asker.py" for cwd in ("", "/proc/self/cwd/", "/dev/fd/../cwd/"))
    for path in (inside, *beside):
        for named in ({"harness_options": {"file": path}}, {"benchmark": path}):
            usual = {"harness_options": {}, "benchmark": "gsm8k"} | named
            edit_json(class_run / "experiment.json", lambda m, s=usual: m["settings"].update(s))
            for command in (sealrun.score, reproduced):
                with pytest.raises(sealrun.UserError, match="may have come with it"):
                    command(class_run)
    assert not Path("sign").exists()
