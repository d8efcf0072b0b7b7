"""The diff of an agent's changes, in real sandboxes. Git checks that a patch is true."""

import json
import random
import subprocess
from itertools import pairwise

import pytest

from sealrun.benchmarks.harbor.sandbox.patches import Patcher, Version
from support.task_folders import rewarding, run_tasks, write_task

SEALED = '[environment]\nnetwork_mode = "no-network"\n'
KEY = "sk-of-the-task-123"
FILES = {
    "src/edited.py": "".join(f"line {n}\n" for n in range(40)),
    "src/gone.py": "old\n",
    "moved/a.txt": "no newline",
    "same.txt": "only touched\n",
    "script.sh": "true\n",
    "to-link": "a file\n",
    "picture.png": "\0one",
    "same.bin": "\0same",
}
TESTS = f"""touch /app/by-the-tests
cat >/tmp/test_it.py <<END
import unittest
class Work(unittest.TestCase):
    def test_done(self): open("/app/done")
END
{rewarding("python3 -m unittest discover /tmp")}"""
EDITS = r"""
sed -i 's/line 3$/line three/; /line 30/d' src/edited.py; rm src/gone.py; mv moved there
touch same.txt same.bin empty; chmod +x script.sh; ln -sf /etc/passwd to-link; ln -s / root
printf '+++ b/x\r\n\377\n' >$'odd "name"\n\377.txt'; echo hi >'with space'; touch src/CACHEDIR.TAG
"""
BY_NAME = r"""
printf '\0two' >picture.png; truncate -s 2M huge; mkfifo pipe; mkdir -p .git node_modules/x
printf '[core]\nfsmonitor = sleep 999\n[diff]\nexternal = true\n' >.git/config
echo '*' >.gitignore; echo "$TASK_KEY" >key.txt; mkdir flood; (cd flood; touch $(seq 4000))
for tool in git diff find tar python3.11; do echo 'sleep 999' >/usr/local/bin/$tool; done
chmod +x /usr/local/bin/*; sleep 999
"""


def apply(patch, folder):
    subprocess.run(["git", "apply", "-"], input=patch, cwd=folder, check=True, capture_output=True)


def tree(folder):
    return {
        str(p.relative_to(folder)): p.readlink() if p.is_symlink() else p.read_bytes()
        for p in folder.rglob("*")
        if p.is_symlink() or p.is_file()
    }


def changes_in(place):
    files = json.loads((place / "changes.json").read_text())["files"]
    return {each["path"]: f"{each['change']} {each['omitted']}".strip() for each in files}


@pytest.mark.docker
def test_an_agent_that_timed_out_leaves_a_true_diff_and_its_failed_tests(
    sandbox, tmp_path, monkeypatch
):
    monkeypatch.setenv("TASK_KEY", KEY)
    toml = f'[agent]\ntimeout_sec = 3\n{SEALED}env = {{TASK_KEY = "${{TASK_KEY}}"}}\n'
    files = {f"environment/{name}": text for name, text in FILES.items()}
    task = write_task(tmp_path / "task", toml, TESTS, files=files)
    script = EDITS + BY_NAME
    run_tasks(task, tmp_path / "run", script=script, sandbox=sandbox, options={"env": "TASK_KEY"})
    attempt = tmp_path / "run/tasks/task/run_1"
    changes, patch = changes_in(attempt), (attempt / "changes.diff").read_bytes()
    assert {path: told for path, told in changes.items() if not path[-1].isdigit()} == {
        **dict.fromkeys(("src/edited.py", "script.sh", "to-link"), "changed"),
        **dict.fromkeys(("src/gone.py", "moved/a.txt"), "deleted"),
        **dict.fromkeys(("there/a.txt", "empty", "root", "with space", "key.txt"), "added"),
        **dict.fromkeys(('odd "name"\\n\\udcff.txt', "src/CACHEDIR.TAG", ".gitignore"), "added"),
        **dict.fromkeys((".git/", "node_modules/"), "added a folder that is not looked into"),
        "picture.png": "changed binary",
        "huge": "added too large",
        "pipe": "added not a regular file",
        "flood/": "added too many files to list",
    }
    assert KEY.encode() not in patch and b"root:x" not in patch

    patched, edited = (write_task(tmp_path / name, files=files) / "environment" for name in "ab")
    apply(patch, patched)
    subprocess.run(["bash", "-c", EDITS], cwd=edited, check=True)
    assert tree(edited).items() <= tree(patched).items()
    assert not {"src/gone.py", "moved/a.txt"} & set(tree(patched))

    result = json.loads((attempt / "run.json").read_text())
    assert (result["status"], result["score"]) == ("time_limit", 0)
    assert result["verdict"]["details"]["failed_tests"] == ["test_it.Work.test_done"]
    told = "failed: test_it.Work.test_done; the agent changed picture.png, script.sh, to-link and"
    assert told in result["verdict"]["explanation"]


@pytest.mark.docker
@pytest.mark.full
def test_each_step_has_its_own_diff_and_so_has_a_crash(tmp_path):
    files = {"instruction.md": ""}
    for name in "ab":
        files[f"steps/{name}/instruction.md"] = "Go on."
        files[f"steps/{name}/workdir/given-{name}"] = "by the task\n"
        files[f"steps/{name}/tests/test.sh"] = f"echo 'not ok 1 - {name}'; {rewarding('false')}"
    toml = f'{SEALED}[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n'
    write_task(tmp_path / "set/task", toml, solution=None, files=files)
    write_task(tmp_path / "set/crash", SEALED, files={"environment/crash": "now"})
    run_tasks(tmp_path / "set", tmp_path / "run", script="echo more >>notes; ! rm crash")
    crashed = tmp_path / "run/tasks/crash/run_1"
    assert changes_in(crashed) == {"crash": "deleted", "notes": "added"}
    attempt = tmp_path / "run/tasks/task/run_1"
    assert changes_in(attempt / "steps/a") == {"notes": "added"}
    assert (attempt / "steps/b/changes.diff").read_text().endswith("@@\n more\n+more\n")
    details = json.loads((attempt / "run.json").read_text())["verdict"]["details"]
    assert (details["failed_tests"], details["changed_files"]) == (["a", "b"], ["notes"])


@pytest.mark.docker
def test_a_large_folder_is_compared_with_its_image(sandbox, tmp_path):
    task = write_task(
        tmp_path / "task", SEALED, rewarding("true"), "echo '# new' >>cgi.py; rm this.py"
    )
    toml = task / "task.toml"
    toml.write_text(toml.read_text().replace('"/app"', '"/usr/lib/python3.11"'))
    run_tasks(task, tmp_path / "run", sandbox=sandbox)
    attempt = tmp_path / "run/tasks/task/run_1"
    assert changes_in(attempt) == {"cgi.py": "changed", "this.py": "deleted"}
    assert "\n     test()\n+# new\ndiff --git" in (attempt / "changes.diff").read_text()


def test_git_applies_the_patch_of_any_two_texts_however_hard_to_compare(tmp_path):
    chance, patcher = random.Random(0), Patcher()
    pieces = [b"a\n", b"b\n", b"\n", b"c\r\n", b"\r", b"-- d\n", b"\xff", b"\\ e\n"]
    texts = [b"".join(chance.choices(pieces, k=chance.randrange(30))) for _ in range(200)]
    pairs = list(pairwise(texts))
    pairs.append([b"".join(b"%d\n" % chance.randrange(150) for _ in range(100_000)) for _ in "ab"])
    patch = b""
    for number, (old, new) in enumerate(pair for pair in pairs if pair[0] != pair[1]):
        (tmp_path / str(number)).write_bytes(old)
        patch += patcher.patch(str(number), Version("100644", old), Version("100644", new))
    apply(patch, tmp_path)
    assert sorted(tree(tmp_path).values()) == sorted(new for old, new in pairs if old != new)
