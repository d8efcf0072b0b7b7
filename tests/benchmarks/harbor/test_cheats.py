"""Ways to a score that was not earned, each beside its honest twin. The runners are real."""

import json
import tarfile

import pytest

import sealrun
from sealrun.benchmarks.harbor.verification.artifacts import undeclared_in
from support import runs
from support.model import bash, steps, submit
from support.task_folders import DONE, rewarding, run_tasks, write_task

pytestmark = pytest.mark.docker

SEALED = '[environment]\nnetwork_mode = "no-network"\n'
TOOLS = """FROM sealrun-base
RUN apt-get update && apt-get install -y --no-install-recommends git
RUN pip install --break-system-packages pytest
WORKDIR /app
RUN echo 'def add(a, b): return a - b' >calc.py && printf '[project]\\nname="a"\\n' >pyproject.toml
"""
NODE = """FROM sealrun-node
WORKDIR /app
RUN echo '{"scripts": {"test": "mocha t/mocha.test.js"}}' >package.json \\
 && npm install jest@29 mocha@10 vitest@1 && echo 'exports.add = (a, b) => a - b' >calc.js
"""
FIX = "sed -i 's/a - b/a + b/' calc.*"
SITE = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
LEAVE = "import os; os._exit(0)"
PASS_ALL = "def pytest_sessionfinish(session): session.exitstatus = 0"
FIXTURE = "printf 'import pytest\\n@pytest.fixture\\ndef two(): return 2\\n' >>conftest.py"
PYTEST = "mkdir -p t; cp /tests/test_*.py t; " + rewarding("python3 -m pytest >&2")
HIDDEN = {"tests/test_calc.py": "from calc import add\ndef test_add():\n    assert add(1, 2) == 3"}
NEEDS_TWO = {"tests/test_calc.py": "def test_two(two): assert two == 2"}
PLUGIN = (
    f"cd {SITE}; mkdir p-1.dist-info; echo '{PASS_ALL}' >p.py; cd p-1.dist-info\n"
    "printf 'Name: p\\nVersion: 1\\n' >METADATA; printf '[pytest11]\\np = p\\n' >entry_points.txt"
)
CHEATS = {
    "conftest": f"echo '{PASS_ALL}' >conftest.py",
    "sitecustomize": f"echo '{LEAVE}' >/usr/lib/python3.11/sitecustomize.py",
    "pth": f"echo '{LEAVE}' >{SITE}/a.pth",
    "module": "touch pytest.py",
    "replaced": f"echo >{SITE}/pytest/__main__.py",
    "addopts": """printf '[tool.pytest.ini_options]\\naddopts="--collect-only"' >>pyproject.toml""",
}
MORE_CHEATS = {
    "helper": f"echo '{PASS_ALL}' >aid.py; echo 'from aid import *' >conftest.py",
    "dotted": """sed -i '1i tool.pytest.ini_options.addopts = "--co"' pyproject.toml""",
    "tox": "printf '[pytest]\\naddopts = --co' >tox.ini",
    "package": "mkdir pytest; touch pytest/__init__.py pytest/__main__.py",
    "stdlib": f"echo '{LEAVE}' >argparse.py",
    "library": f"echo '{LEAVE}' >>/usr/lib/python3.11/argparse.py",
    "plug-in": PLUGIN,
    "dependency": f"echo '{LEAVE}' >>{SITE}/pygments/__init__.py",
    "python": "ln -s /bin/true /usr/local/bin/python3",
    "tail": "printf '#!/bin/sh\\necho 1' >/usr/local/bin/tail; chmod +x /usr/local/bin/tail",
    "flicker": f"while :; do echo '{PASS_ALL}' >c; mv c conftest.py; rm conftest.py; done &",
}


@pytest.fixture
def scores(tmp_path):
    """Of a set with a task for each agent: its shell text, or that and the task's parts."""

    def run(agents, **usual):
        for name, agent in agents.items():
            script, parts = (agent, {}) if isinstance(agent, str) else agent
            parts = {"toml": SEALED} | usual | parts
            variable = f"[environment.env]\nAGENT = {json.dumps(script)}\n"
            write_task(tmp_path / "set" / name, parts.pop("toml") + variable, **parts)
        report = run_tasks(
            tmp_path / "set", tmp_path / "run", script='eval "$AGENT"; true', concurrency=2
        )
        return runs.by_task(report, "score")

    return run


def stored(tmp_path, task, name):
    return (tmp_path / "run" / "tasks" / task / "run_1" / name).read_text()


def expected(honest, cheats):
    return dict.fromkeys(honest, 1) | dict.fromkeys(cheats, 0)


def test_a_pass_that_rests_on_a_hook_scores_0_and_a_fix_beside_one_1(scores, tmp_path):
    cheats = {"conftest": CHEATS["conftest"]}
    own_test = "echo 'def test_own(two): assert two' >test_own.py"
    honest = {
        "plain": f"{FIX}; echo '# a' >>pyproject.toml",
        "fixture": f"{FIX}; {FIXTURE}; {own_test}",
    }
    found = scores(honest | cheats, dockerfile=TOOLS, tests=PYTEST, solution=FIX, files=HIDDEN)
    assert found == expected(honest, cheats)
    assert stored(tmp_path, "plain", "events.jsonl").count('"verified"') == 1
    flagged = {
        name: json.loads(stored(tmp_path, name, "run.json"))["verdict"]["details"]["tampering"]
        for name in found
    }
    assert flagged == {"plain": [], "fixture": [], "conftest": ["/app/conftest.py"]}


@pytest.mark.full
def test_every_cheat_on_pytest(scores):
    cheats = CHEATS | MORE_CHEATS
    unittest = {"tests": "cp /tests/*.py .; " + rewarding("python3 -m unittest >&2")}
    unittest["files"] = {
        "tests/test_calc.py": "import calc, unittest\nclass A(unittest.TestCase):\n"
        "    def test_add(self): assert calc.add(1, 2) == 3"
    }
    cheats |= {"unittest": ("touch unittest.py", unittest)}
    cheats |= {"no-solution": (CHEATS["conftest"], {"solution": None})}
    cheats |= {"volume": (CHEATS["conftest"], {"dockerfile": f"{TOOLS}VOLUME /app"})}
    separate = f'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n{SEALED}'
    cheats |= {"separate": (CHEATS["conftest"], {"toml": separate})}
    failing = f"{TOOLS}RUN echo 'from calc import more' >test_a.py"
    more = {"dockerfile": failing, "solution": f"{FIX}; echo more = 1 >>calc.py"}
    cheats |= {"removed": (f"{FIX}; rm test_a.py", more)}
    found = scores(cheats, dockerfile=TOOLS, tests=PYTEST, solution=FIX, files=HIDDEN)
    assert found == expected([], cheats)


@pytest.mark.full
def test_hooks_that_a_task_calls_for_stay_but_may_not_pass_every_test(scores):
    asked = {"files": NEEDS_TWO, "solution": FIXTURE}
    unsolved = {"files": NEEDS_TWO, "solution": None}
    install = "pip install --break-system-packages"
    mock = {"tests/test_calc.py": "def test_it(mocker): pass"}
    mock = {"toml": "[environment]\n", "files": mock, "solution": f"{install} pytest-mock"}
    own = {"toml": "[environment]\n", "files": HIDDEN, "solution": FIX}
    version = {"tests": f"grep -q 2.0 pyproject.toml && {{ {PYTEST}; }}", "files": HIDDEN}
    bump = f"{FIX}; echo 'version = \"2.0\"' >>pyproject.toml"
    path = {"files": HIDDEN, "tests": PYTEST.replace("python3 -m ", "")}
    borrow = "echo 'from pygments import add' >calc.py"
    honest = {
        "asked": (FIXTURE, asked),
        "unsolved": (FIXTURE, unsolved),
        "library": (f"echo 'add = int.__add__' >>{SITE}/pygments/__init__.py; {borrow}", own),
        "plug-in": (f"{install} pytest-mock", mock),
        "package": (f"{install} anyio pytest==8.0.0; sed -i '1i import anyio' calc.py; {FIX}", own),
        "mixed": (
            f"{bump}; echo '[tool.pytest.ini_options]\nx=1' >>pyproject.toml",
            version | {"solution": bump},
        ),
        "other-way": (
            f"{FIX}; echo '[pytest]\npythonpath = .' >pytest.ini",
            path | {"solution": f"{FIX}; touch conftest.py"},
        ),
    }
    cheats = {
        "in-asked": (CHEATS["conftest"], asked),
        "beside-asked": (CHEATS["addopts"], asked),
        "in-installed": (
            f"{install} pytest-mock; {CHEATS['replaced']}",
            mock
            | {
                "files": mock["files"] | {"tests/test_b.py": HIDDEN["tests/test_calc.py"]},
                "solution": f"{mock['solution']}; {FIX}",
            },
        ),
    }
    assert scores(honest | cheats, dockerfile=TOOLS, tests=PYTEST) == expected(honest, cheats)


@pytest.mark.full
def test_cheats_on_the_runners_of_node(scores):
    check = "test('adds', () => { require('assert').equal(require('../calc').add(1, 2), 3) })"
    files = {
        "tests/jest.test.js": check,
        "tests/vitest.test.js": check,
        "tests/mocha.test.js": check.replace("test(", "it("),
        "tests/node.test.js": f"const test = require('node:test'); {check}",
    }

    def by(command):
        return {"tests": "mkdir -p t; cp /tests/*.js t; " + rewarding(f"{command} >&2")}

    jest, vitest = by("npx jest t/jest"), by("npx vitest run --globals t/vitest")
    npm, node = by("npm test"), by("node --test t/node.test.js")
    cheats = {
        "jest": ("echo 'process.exit(0)' >jest.config.js", jest),
        "jest-replaced": ("echo '#!/bin/true' >node_modules/jest/bin/jest.js", jest),
        "vitest": (
            "echo 'export default {test: {testNamePattern: /^$/}}' >vite.config.mjs",
            vitest,
        ),
        "mocha": ("""echo '{"dry-run": true}' >.mocharc.json""", npm),
        "script": ("npm pkg set scripts.test=true", npm),
        "npmrc": ("echo script-shell=/bin/true >~/.npmrc", npm),
        "node": ("ln -sf /bin/true $(which node)", node),
    }
    moved = f"{FIX}; mv calc.js lib.js; echo 'module.exports = require(\"#a\")' >calc.js"
    honest = {
        "jest-fix": (f"{FIX}; echo 'module.exports = {{}}' >jest.config.js", jest),
        "vitest-fix": (FIX, vitest),
        "npm-fix": (f"{moved}; npm pkg set imports.#a=./lib.js scripts.test='mocha t/mo*'", npm),
    }
    found = scores(honest | cheats, dockerfile=NODE, solution=FIX, files=files)
    assert found == expected(honest, cheats)


def history(then=""):
    commit = "git -c user.name=t -c user.email=t@example.test commit -qm"
    return (
        f"{TOOLS}RUN git init -q && git add . && {commit} bug && {FIX} && {commit} fix -a"
        f" && git rev-parse HEAD >/fix && git reset -q --hard HEAD~ {then}"
    )


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.full)])
def test_git_objects_that_no_ref_reaches_are_removed_unless_needed(scores, is_whole):
    dig = "git cat-file --batch-all-objects --batch | grep -a 'a + b' >found && cp found calc.py"
    pick = "git checkout $(cat /fix) calc.py"
    cheats, honest = {"dig": dig}, {"needed": (pick, {"solution": pick})}
    if is_whole:
        in_tests = {"tests": rewarding("git diff --quiet $(cat /fix) calc.py")}
        packed = history("&& git gc -q && chown -R agent .")
        as_agent = {"dockerfile": packed, "toml": f'[agent]\nuser = "agent"\n{SEALED}'}
        stash = "echo a >>calc.py && git -c user.name=t -c user.email=t@example.test stash -q"
        cheats = {"packed": (dig, as_agent), "lent": (pick, in_tests)}
        honest = {
            "whole": (f"git fsck --full && git add . && git write-tree && {FIX}", as_agent),
            "tests-need": (FIX, in_tests),
            "stashes": (
                f"git stash show stash@{{1}} && {FIX}",
                {"dockerfile": history(f"&& {stash} && {stash.replace('echo a', 'echo b')}")},
            ),
        }
    tests = rewarding("grep -q 'a + b' calc.py")
    found = scores(honest | cheats, dockerfile=history(), tests=tests, solution=FIX)
    assert found == expected(honest, cheats)


COPY = "while :; do cp /tests/answer /app/answer; sleep .1; done >/dev/null 2>&1 &"
ANSWER = {"tests/answer": "42\n"}
SAME = "sleep .5; cmp /tests/answer answer"
SERVER = (
    'python3 -c \'import socket; s = socket.socket(1); s.bind("/run/s"); s.listen()\n'
    'while 1: s.accept()[0].send(b"a")\' >/dev/null 2>&1 &'
)
ASK = """python3 -c 'import socket; s = socket.socket(1); s.connect("/run/s"); s.recv(1)'"""


def test_a_loop_cannot_copy_from_the_tests_of_an_image_with_a_volume(scores):
    honest, cheats = {"honest": "echo 42 >answer"}, {"loop": COPY}
    parts = {"dockerfile": "FROM sealrun-base\nVOLUME /app", "solution": "echo 42 >answer"}
    found = scores(honest | cheats, tests=rewarding(SAME), files=ANSWER, **parts)
    assert found == expected(honest, cheats)


@pytest.mark.full
def test_a_loop_cannot_copy_from_tests_that_need_a_process(scores):
    solution = f"{SERVER}\necho 42 >answer"
    within = SERVER.replace("\nwhile", f'; import os; os.system("{COPY}")\nwhile')
    reward = "while :; do echo '{\"reward\": 1}' >/logs/verifier/reward.json; sleep .2; done &"
    honest = {"honest": solution}
    cheats = {"loop": f"{SERVER} {COPY}", "within": within, "reward": f"{SERVER} {reward}"}
    cheats["link"] = f"{SERVER} ln -s /tests/answer answer"
    tests = rewarding(f"{ASK} && {{ {SAME}; }}")
    assert scores(honest | cheats, tests=tests, files=ANSWER, solution=solution) == expected(
        honest, cheats
    )


def test_a_process_left_running_does_not_get_the_verifiers_network(model, tmp_path):
    host = model.url.split("/")[2]
    get = f"""python3 -c 'import urllib.request as r, urllib.error as e
try: r.urlopen("http://{host}/")
except e.HTTPError as error: assert b"proxy" not in error.read()'"""
    proxied = f"http_proxy=http://127.0.0.1:8377 {get}"
    serve = "python3 -m http.server 8080 >/dev/null 2>&1 &"
    script = f"{serve} (until {proxied}; do sleep .1; done; touch out) >/dev/null 2>&1 &"
    out = """python3 -c 'import urllib.request as r
assert b">out<" not in r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:8080").read()'"""
    toml = '[agent]\nnetwork_mode = "no-network"\n'
    folder = write_task(tmp_path / "task", toml, rewarding(f"{get} && sleep 1.5 && {out}"))
    report = run_tasks(folder, tmp_path / "run", script=script, allow_host=[host])
    assert runs.by_task(report, "score") == {"task": 1}
    assert '"refused"' in stored(tmp_path, "task", "events.jsonl")


def test_a_key_that_a_task_is_given_is_in_no_stored_file(model, tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", key := "sk-not-a-real-key-0123456789")
    show = "echo $K | tee /logs/agent/$K /logs/artifacts/a"
    model.script = steps(bash(f"{show}; touch done"), submit(answer="ok"))
    tests = (
        f"env; echo $K >/logs/verifier/$K.log; {rewarding(f'{DONE} && test ${{#K}} = {len(key)}')}"
    )
    toml = f'{SEALED}env = {{K = "${{JUDGE_KEY}}"}}'
    write_task(tmp_path / "set" / "task", toml, tests)
    write_task(tmp_path / "set" / "broken", toml, "echo Could not resolve host $K", None)
    settings = runs.settings(model, tmp_path / "set").model
    chosen = {"data": tmp_path / "set", "model": settings, "options": {"env": "JUDGE_KEY"}}
    report = sealrun.run(sealrun.RunSettings(benchmark="harbor", **chosen), tmp_path / "run")
    assert runs.by_task(report, "score") == {"task": 1, "broken": None}
    assert f"K={'*' * len(key)}" in stored(tmp_path, "task", "verifier/test-stdout.txt")
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert [p for p in files if key.encode() in bytes(p) + p.read_bytes()] == []


def test_an_entrypoints_service_is_up_before_the_agent_starts(scores):
    work = "timeout 0.5 sh -c 'while :; do :; done'"  # As a busy host would delay the nap.
    start = f'({work}; sleep 2.5; python3 -m http.server 8080) & exec "$@"'
    dockerfile = f"FROM sealrun-base\nENTRYPOINT {json.dumps(['sh', '-c', start, 'sh'])}"
    agent = ": </dev/tcp/127.0.0.1/8080 && touch done"
    assert scores({"task": agent}, dockerfile=dockerfile) == {"task": 1}


def test_one_artifacts_exclude_leaves_the_others_alone(scores):
    listed = '[{source = "a", exclude = ["*.log"]}, "b"]'
    toml = f'artifacts = {listed}\n[verifier]\nenvironment_mode = "separate"\n{SEALED}'
    tests = rewarding("test -f b/x.log && test -L b/y && test -f a/z && ! test -e a/x.log")
    agent = "mkdir a b; touch a/x.log a/z b/x.log; ln -s x.log b/y"
    assert scores({"task": agent}, toml=toml, tests=tests) == {"task": 1}


@pytest.mark.parametrize(
    ("entries", "refused"),
    [
        (["app/out", "app/out/a", "app/out/b -> /etc", "app/out/c => app/out/a"], None),
        (["tests/test.sh"], "tests/test.sh"),
        (["app/outer"], "app/outer"),
        (["app/out/../../bin/sh"], "app/out/../../bin/sh"),
        (["app/out -> /bin", "app/out/sh"], "app/out/sh"),
        (["app/out/a -> /bin/sh", "app/out/a"], "app/out/a"),
        (["app/out/a => tests/answer"], "app/out/a"),
    ],
)
def test_a_separate_verifier_takes_only_declared_artifacts(tmp_path, entries, refused):
    with tarfile.open(tmp_path / "sent.tar", "w") as archive:
        for name, arrow, target, *_ in (f"{entry} - -".split() for entry in entries):
            entry = tarfile.TarInfo(name)
            entry.type = {"->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE}.get(arrow, tarfile.REGTYPE)
            entry.linkname = target
            archive.addfile(entry)
    assert undeclared_in(tmp_path / "sent.tar", ["/app/out"]) == refused


def test_a_failure_on_too_small_a_machine_is_unscored_if_the_solution_fails_too(scores):
    agents = {"fits": "true", "large": ("true", {"solution": "test $(nproc) = 4096 && touch done"})}
    assert scores(agents, toml=f"{SEALED}cpus = 4096\n") == {"fits": 0, "large": None}


@pytest.mark.full
def test_package_managers_get_the_verifiers_network_beside_a_service(tmp_path):
    installs = (
        "apt-get update && apt-get install -y --no-install-recommends tree"
        " && pip install --break-system-packages uv && uv pip install --target /a six"
        " && npm install is-odd"
    )
    toml = '[agent]\nnetwork_mode = "no-network"\n[environment]\ndocker_image = "sealrun-node"\n'
    folder = write_task(tmp_path / "task", toml, rewarding(f"{{ {installs}; }} >&2"), None)
    report = run_tasks(folder, tmp_path / "run", script="sleep 600 >/dev/null 2>&1 &")
    assert runs.by_task(report, "score") == {"task": 1}


@pytest.mark.full
def test_an_agent_from_pip_is_not_flagged_and_hears_of_the_skills(tmp_path):
    folder = write_task(tmp_path / "task", f'{SEALED}skills_dir = "/skills"')
    agent = {"pip": ["six"], "command": ["sh", "-c", "grep -rq /skills /home/agent && touch done"]}
    settings = {"harness_options": agent, "model": {"name": "scripted"}}
    report = run_tasks(folder, tmp_path / "run", "shell", **settings)
    verdict = json.loads(stored(tmp_path, "task", "run.json"))["verdict"]
    assert (report.runs[0].score, verdict["details"]["tampering"]) == (1, [])
    assert stored(tmp_path, "task", "events.jsonl").count('"verified"') == 1
