import csv
import io
import json
import re
import shutil
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from scipy import stats

import sealrun
from report.scripted_runs import HOSTILE, doubler, edit_result, run_doubler
from sealrun import compare_runs
from sealrun.report.compare import formats
from support.runs import doubling_tasks, read_rows, runtime, settings, write_rows

pytestmark = pytest.mark.slow


def only_pair(*folders):
    [board] = compare_runs(folders).leaderboards
    [pair] = board.pairs
    return pair


def test_leaderboard(rivals):
    [board] = compare_runs(rivals[::-1]).leaderboards
    assert [system.score for system in board.systems] == [0.95, 0.85, 0.3]
    close = board.systems[1]
    assert close.name == "direct / scripted-close"
    assert close.interval == pytest.approx(stats.binomtest(17, 20).proportion_ci(method="wilson"))
    assert (close.unscored, close.statuses) == (1, {"submitted": 19, "provider_error": 1})
    assert (close.tokens_per_trial, close.turns_per_trial) == (110, 1)
    assert (close.cost_per_trial, close.total_cost) == pytest.approx((0.002, 0.038))


def test_pairs_leave_out_infrastructure_failures_and_are_corrected(rivals):
    near, far, _ = compare_runs(rivals).leaderboards[0].pairs
    assert (near.tasks, near.test.wins, near.test.losses, near.test.ties) == (19, 2, 1, 16)
    assert near.left_out == {"not_in_both": 0, "unscored": 1, "changed": 0}
    assert near.better is None and "within noise" in near.conclusion
    assert far.better == "direct / scripted-good"
    assert far.test.difference == pytest.approx(0.65)
    assert far.adjusted_p == pytest.approx(3 * stats.binomtest(0, 13).pvalue)
    assert far.other_differences == {}


def test_epochs_are_one_observation(model, tmp_path):
    data = doubling_tasks(tmp_path, 3)
    always = run_doubler(model, data, tmp_path / "a", "a", doubler(), epochs=8)
    never = run_doubler(model, data, tmp_path / "b", "b", doubler(wrong=range(3)), epochs=8)
    pair = only_pair(always, never)
    assert (pair.test.wins, pair.test.p_value, pair.better) == (3, 0.25, None)


def test_says_what_else_differed_and_what_was_left_out(rivals, model, tmp_path):
    rows = read_rows(doubling_tasks(tmp_path, 5))
    rows[1]["question"] += " Please."
    rows[2]["answer"] = "5"
    data = write_rows(tmp_path / "edited.jsonl", rows)
    hotter = {"temperature": 0.7}
    other = run_doubler(
        model, data, tmp_path / "b", "good", doubler(), hotter, limits={"max_turns": 5}
    )
    pair = only_pair(rivals[0], other)
    assert pair.first == "direct / scripted-good (temperature=unset)"
    assert pair.left_out == {"not_in_both": 15, "unscored": 0, "changed": 2}
    assert pair.other_differences["model.temperature"] == (None, 0.7)
    text = formats.terminal(compare_runs([rivals[0], other]))
    assert "15 not in both runs" in text and "limits.max_turns (60 vs 5)" in text


def test_says_when_the_scorers_differed(rivals, tmp_path):
    older = shutil.copytree(rivals[2], tmp_path / "older")
    for number in range(20):
        edit_result(older, f"t{number}", scorer_version="0")
    [(name, versions)] = only_pair(rivals[0], older).other_differences.items()
    assert (name, versions[1]) == ("scorer", "0")


def test_like_names_get_the_setting_that_differs(model, tmp_path):
    data = doubling_tasks(tmp_path, 1)
    runs = [run_doubler(model, data, tmp_path / n, "a", doubler(), {"seed": n}) for n in "12"]
    assert only_pair(*runs).second == "direct / scripted-a (seed=2)"


def test_names_say_the_mode_and_go_by_folder_only_when_nothing_else_differs(modes, tmp_path):
    twin = shutil.copytree(modes[1], tmp_path / "twin")
    assert [system.name for system in compare_runs([*modes, twin]).leaderboards[0].systems] == [
        "direct / scripted-a (mode=ax_tree)",
        "direct / scripted-a (mode=som, run3)",
        "direct / scripted-a (mode=som, twin)",
    ]


def test_ranks_rest_on_shared_tasks_and_a_tie_shares_one(model, tmp_path):
    data = doubling_tasks(tmp_path, 9)
    plans = {
        "few": (doubler(wrong=[0]), 3),  # 67% of its own.
        "all": (doubler(wrong=range(4, 9)), 9),  # 44% of its own.
        "perfect": (doubler(), 3),
        "down": (doubler(failing=range(9)), 1),
    }
    runs = [run_doubler(model, data, tmp_path / n, n, s, limit=k) for n, (s, k) in plans.items()]
    [board] = compare_runs(runs).leaderboards
    assert [(s.model, s.rank, s.tasks, s.score, s.shared_score) for s in board.systems] == [
        ("scripted-all", 1, 9, 4 / 9, 1),
        ("scripted-perfect", 1, 3, 1, 1),
        ("scripted-few", 3, 3, 2 / 3, 2 / 3),
        ("scripted-down", None, 1, 0, None),
    ]
    assert board.conclusion.startswith(
        "direct / scripted-all and direct / scripted-perfect share first place, "
        "with 100.0% on 3 shared tasks."
    )
    text = formats.terminal(compare_runs(runs))
    assert re.search(r"1 +A: direct / scripted-all +100.0% +43.9 to 100.0", text)
    assert re.search(r"1 +A: direct / scripted-all +9 +44.4%", text)
    assert re.search(r"1 +B: direct / scripted-perfect", text)


def test_a_significant_lead_is_worded_from_the_winners_side(rivals):
    good, _, poor = rivals
    said = (
        "direct / scripted-good is better than direct / scripted-poor, by 65.0 points on 20 tasks."
    )
    for order in ([good, poor], [poor, good]):
        assert compare_runs(order).leaderboards[0].conclusion == said


def test_a_pair_can_overturn_the_ranks_and_says_so(model, tmp_path):
    data = doubling_tasks(tmp_path, 14)
    plans = {"a": (range(1, 14), 14), "b": ([0], 14), "c": ([0], 1)}
    runs = [
        run_doubler(model, data, tmp_path / name, name, doubler(wrong), limit=limit)
        for name, (wrong, limit) in plans.items()
    ]
    [board] = compare_runs(runs).leaderboards
    assert board.conclusion.startswith("direct / scripted-a ranks first")
    assert "However, direct / scripted-b is better than direct / scripted-a" in board.conclusion


def test_five_systems_get_one_conclusion_first(rivals, tmp_path):
    twins = [shutil.copytree(rivals[2], tmp_path / name) for name in "xy"]
    text = formats.terminal(compare_runs([*rivals, *twins]))
    assert text.splitlines()[1] == (
        "direct / scripted-good is better than direct / scripted-poor (poor), "
        "direct / scripted-poor (x) and direct / scripted-poor (y). "
        "It ranks first, with 94.7% on 19 shared tasks. "
        "The difference from direct / scripted-close is within noise."
    )
    assert text.count("is better than") == text.count("Tasks left out") == 1
    assert len(re.findall(r"[A-E] vs [A-E]", text)) == 10


def test_the_agents_faults_are_paired_and_the_tasks_are_not(rivals, endings):
    [board] = compare_runs([rivals[0], endings]).leaderboards
    [pair] = board.pairs
    # Lost: a crash, a refusal, the output limit, the turn limit, and half at the time limit.
    assert (pair.test.wins, pair.test.losses, pair.tasks) == (5, 0, 16)
    assert pair.test.difference == 4.5 / 16
    assert board.systems[1].unscored == 4
    apart = "(endings): Trials that ended early and count in the score: "
    apart += "1 refused, 1 cut at the output limit, 2 crashed."
    for write in (formats.terminal, formats.markdown, formats.latex):
        assert apart in write(compare_runs([rivals[0], endings]))


def markdown_rows(text):
    tokens = MarkdownIt().enable("table").parse(text)
    assert sum(token.type == "table_open" for token in tokens) == 1
    rows = []
    for before, token in pairwise(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif before.type in ("th_open", "td_open"):
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_one_table_for_a_paper(rivals):
    comparison = compare_runs([rivals[0], rivals[2]])
    assert list(map(" | ".join, markdown_rows(formats.markdown(comparison)))) == [
        "# | System | Tasks | Accuracy | 95% interval | Cost | Tokens | Gap | p",
        "1 | direct / scripted-good | 20 | 95.0% | 76.4 to 99.1 | $0.0020 | 110 |  | ",
        "2 | direct / scripted-poor | 20 | 30.0% | 14.5 to 51.9 | $0.0020 | 110 | -65.0 | <0.001",
    ]
    latex = formats.latex(comparison)
    assert latex.count(r"\begin{tabular}") == 1
    assert r"1 & direct / scripted-good & 20 & 95.0\% & 76.4 to 99.1 & \$0.0020 &" in latex


def test_shards_have_nothing_to_pair(model, tmp_path):
    data = doubling_tasks(tmp_path, 2)
    shards = [run_doubler(model, data, tmp_path / n, n, doubler(), shard=f"{n}/2") for n in "12"]
    assert only_pair(*shards).test is None
    assert [s.rank for s in compare_runs(shards).leaderboards[0].systems] == [None, None]
    for write in (formats.terminal, formats.markdown, formats.latex, formats.spreadsheet):
        assert "no scored task in common" in write(compare_runs(shards))


def test_refuses_unlike_runs(rivals, hostile_runs, model, tmp_path):
    sample = run_doubler(
        model, None, tmp_path / "s", "s", lambda _: {"content": "1"}, split="sample"
    )
    assert "unlike benchmarks" in runtime("compare", rivals[0], sample, expect=2).stderr
    row = {"id": "t1", "question": "Double 50.", "answer": "100", "cot": ""}
    other = run_doubler(
        model, write_rows(tmp_path / "o.jsonl", [row]), tmp_path / "o", "o", doubler()
    )
    with pytest.raises(sealrun.UserError, match="different data"):
        compare_runs([rivals[0], other])
    with pytest.raises(sealrun.UserError, match="not a run folder"):
        compare_runs([other / "tasks"])
    assert len(compare_runs([*rivals, rivals[0], hostile_runs]).leaderboards[0].systems) == 3


def test_an_experiment_gets_a_leaderboard_for_each_benchmark(model, tmp_path):
    model.script = lambda request: {"content": "1"}
    grid = [
        settings(model, None, name, harness="direct", split="sample", limit=1)
        for name in ("gsm8k", "drop")
    ]
    boards = compare_runs(sealrun.run(grid, tmp_path / "grid").folder).leaderboards
    assert [board.title for board in boards] == ["gsm8k (sample)", "drop (sample)"]
    assert boards[0].systems[0].cost_per_trial is None


def test_a_benchmarks_own_metrics_need_neither_its_code_nor_a_sound_summary(hostile_runs, tmp_path):
    copy = shutil.copytree(hostile_runs, tmp_path / "moved")
    next(copy.glob("*/metrics.json")).write_text("{")
    metrics = [system.other_metrics for system in compare_runs(copy).leaderboards[0].systems]
    assert sorted(metrics, key=len) == [{}, {"clicks_per_trial": 2}]


def test_the_command_and_its_formats(rivals):
    assert "direct / scripted-good is better than" in runtime("compare", *rivals).stdout
    [board] = json.loads(runtime("compare", *rivals, "--json").stdout)["leaderboards"]
    table = runtime("compare", *rivals, "--format", "CSV").stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [row["kind"] for row in rows] == ["system"] * 3 + ["pair"] * 3
    assert rows[1]["provider_error"] == "1"
    assert float(rows[3]["low"]) == board["pairs"][0]["test"]["interval"][0] < 0
    assert [row["rank"] for row in rows[:3]] == ["1", "2", "3"]


def test_text_stays_text(hostile_runs):
    comparison = compare_runs(hostile_runs)
    terminal = formats.terminal(comparison)
    assert HOSTILE in terminal and "\x1b" not in terminal

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(formats.markdown(comparison))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert HOSTILE in [child.content for child in inline]

    latex = formats.latex(comparison)
    assert r"\textbackslash{}input\{x\}\$\&\#\%\_\textasciicircum{}\textasciitilde{}" in latex
    assert r"\input" not in latex

    for separator in ",;":
        rows = csv.reader(io.StringIO(formats.spreadsheet(comparison)), delimiter=separator)
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+"))]
