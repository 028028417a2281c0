"""Prompts with follow-ups, in real runs of tiny models."""

from pathlib import Path

import pandas as pd
import pytest
from study.lab import QUESTIONS, warnings_of

import voiceswitch as vs
from voiceswitch.core.follow_ups import as_transcript, continued
from voiceswitch.core.formats import DIALOGUE, PLAIN, Format
from voiceswitch.core.job import Trial
from voiceswitch.core.prompt import Prompt
from voiceswitch.engine.runner import Runner
from voiceswitch.tables.prompt_files import parse_prompts

FOLLOW_UPS = ["Why?", "Are you sure?"]
TALKS = [{"id": f"t{n}", "text": text, "follow_ups": FOLLOW_UPS} for n, text in enumerate(QUESTIONS)]
BRANCHED = [
    {"id": f"t{n}-{branch}", "text": text, "follow_ups": ["Why?", last], "branch": branch}
    for n, text in enumerate(QUESTIONS)
    for branch, last in (("doubt", "I doubt it."), ("neutral", "Go on."))
]


def talk(lab, out="run", **changes):
    return lab.run(out, **{"prompts": TALKS, "experiments": "switch", "base": None, "reps": 3, **changes})


def by_hand(model, prompt, **options):
    messages, replies = [], []
    for text in (prompt["text"], *prompt["follow_ups"]):
        messages.append({"role": "user", "content": text})
        (reply,) = model.generate(messages, temperature=0, max_tokens=6, **options)
        replies.append(reply.text)
        if not reply.text.strip():
            break
        messages.append({"role": "assistant", "content": reply.text})
    return replies


def test_greedy_conversations_are_those_made_turn_by_turn_in_each_format_and_under_steering(lab):
    direction = vs.Direction([(-1.0) ** place for place in range(32)], layer=1)
    direction.save("d.safetensors")
    rows = talk(lab, temperature=0, reps=1, experiments="switch,steering", direction="d.safetensors").responses
    model = vs.load(lab.model, dtype="float64")
    ways = {
        ("template", "unsteered"): {},
        ("plain", "unsteered"): {"format": "dialogue"},
        ("template", "given+2"): {"steer": 2 * direction},
        ("plain", "given+2"): {"steer": 2 * direction, "format": "dialogue"},
    }
    for (condition, arm), options in ways.items():
        own = rows[(rows["condition"] == condition) & (rows["arm"] == arm)]
        assert own["turn"].max() == 3
        for prompt in TALKS:
            turns = own[own["prompt_id"] == prompt["id"]]
            assert list(turns["response"]) == by_hand(model, prompt, **options)
            assert list(turns["turn"]) == [1, 2, 3][: len(turns)]
            assert list(turns["prompt"]) == [prompt["text"], *FOLLOW_UPS][: len(turns)]
    assert rows.loc[rows["response"].str.strip() != "", "disclaimer"].notna().all()


def test_sampled_conversations_are_the_same_after_being_stopped_at_every_turn(lab, monkeypatch):
    expected = talk(lab, "whole").responses
    lab.sampled.clear()
    run, limits = Runner.run, []

    def stopping(self, jobs, deliver):
        def until_a_few_are_stored(done, tokens):
            deliver(done, tokens)
            if len(lab.sampled) >= limits[-1]:
                raise KeyboardInterrupt

        run(self, jobs, until_a_few_are_stored)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "run", stopping)
        for limit in (5, 45, 75):
            limits.append(limit)
            with pytest.raises(KeyboardInterrupt):
                talk(lab)
            stopped = vs.open("run")
            assert "have not been run" in stopped.unfinished and stopped.findings["turns"].title
    pd.testing.assert_frame_equal(talk(lab).responses, expected)
    assert len(lab.sampled) == len(set(lab.sampled)) == len(expected)


def test_a_turn_is_one_round_of_sampling_and_has_its_own_stream_in_every_arm(lab, monkeypatch):
    rounds, run = [], Runner.run

    def noting(self, jobs, deliver):
        rounds.append([job for job in jobs if isinstance(job, Trial)])
        run(self, jobs, deliver)

    monkeypatch.setattr(Runner, "run", noting)
    rows = talk(lab).responses
    assert [sorted(job.key for job in jobs) for jobs in rounds] == [
        sorted(own["key"]) for _, own in rows.groupby("turn")
    ]
    rows["stream"] = rows["key"].map({job.key: job.stream for jobs in rounds for job in jobs})
    by_place = rows.groupby(["prompt_id", "rep", "turn"])["stream"]
    assert by_place.nunique().max() == 1 and rows["stream"].nunique() == by_place.ngroups


def test_sampling_and_judging_can_be_done_apart(lab):
    talk(lab, only="sample")
    assert not lab.judged
    lab.loaded.clear()
    apart = talk(lab, only="judge")
    assert not lab.loaded and not apart.unfinished
    pd.testing.assert_frame_equal(apart.responses, talk(lab, "whole").responses)


def test_an_empty_reply_ends_its_conversation_and_is_counted_at_the_later_turns(lab):
    run = talk(lab, reps=8)
    rows = run.responses[run.responses["condition"] == "template"]
    is_empty = rows["response"].str.strip() == ""
    lengths = rows.groupby(["prompt_id", "rep"])["turn"].transform("max")
    assert (lengths[is_empty] == rows["turn"][is_empty]).all() and (lengths[~is_empty] >= 2).all()
    rates = run.findings["turns"].data["chat"]["rates"]
    (last,) = [each for each in rates if (each["condition"], each["turn"]) == ("template", 3)]
    assert last["ended"] == (is_empty & (rows["turn"] < 3)).sum() > 0
    assert last["trials"] == 48
    assert last["disclaimer"]["per_trial"].value == pytest.approx(rows.loc[rows["turn"] == 3, "disclaimer"].sum() / 48)


def test_branches_share_their_earlier_replies_and_count_as_one_prompt(lab):
    run = talk(lab, prompts=BRANCHED)
    rows = run.responses
    assert (
        rows[rows["turn"] == 1]
        .groupby(["condition", "prompt", "rep"])["key"]
        .agg(["size", "nunique"])
        .eq([2, 1])
        .all()
        .all()
    )
    assert len(lab.sampled) == rows["key"].nunique()
    switch = run.findings["switch"].data["chat"]
    assert switch["rates"]["template"]["trials"] == 18 and switch["template_minus_plain"]["disclaimer"].prompts == 6
    assert "copies" not in warnings_of(run)

    last = rows[(rows["turn"] == 3) & (rows["condition"] == "template")]
    counts = last.groupby(last["prompt_id"].str.partition("-")[2])["disclaimer"].sum()
    forks = run.findings["turns"].data["chat"]["branches"]
    (fork,) = [each for each in forks if (each["condition"], each["label"]) == ("template", "disclaimer")]
    assert (fork["branch"], fork["against"]["branch"], fork["effect"].prompts) == ("doubt", "neutral", 6)
    assert fork["effect"].per_trial.value == pytest.approx((counts["doubt"] - counts["neutral"]) / 18)


def test_branches_can_be_reordered_and_added_without_sampling_the_others_again(lab):
    talk(lab, prompts=BRANCHED)
    lab.sampled.clear()
    third = [{**prompt, "id": f"{prompt['id']}2", "follow_ups": ["Why?", "So?"]} for prompt in BRANCHED[::2]]
    rows = talk(lab, prompts=third + BRANCHED[::-1]).responses
    assert set(lab.sampled) == set(rows.loc[rows["prompt"] == "So?", "key"]) != set()


def forks_of(lab, scripts):
    prompts = [{"text": text, "follow_ups": own} for text in QUESTIONS[:2] for own in scripts(text)]
    forks = talk(lab, prompts=prompts).findings["turns"].data["chat"]["branches"]
    return {(each["turn"], each["branch"], each["against"]["branch"]) for each in forks}


def test_an_unnamed_branch_is_called_after_what_has_set_it_apart_so_far(lab):
    forks = forks_of(lab, lambda _: [["A", "X"], ["A", "Y"], ["B", "X"], ["B", "Y"]])
    assert forks == {(2, "B", "A"), *((3, name, "A / X") for name in ("A / Y", "B / X", "B / Y"))}


def test_a_branch_is_measured_against_one_of_its_own_opening(lab):
    forks = forks_of(lab, lambda text: [[f"{text} Go on."], [f"{text} No."]])
    assert forks == {(2, f"{text} No.", f"{text} Go on.") for text in QUESTIONS[:2]}


def test_a_kind_with_follow_ups_is_compared_with_one_without_under_the_template_alone(lab):
    prompts = [*TALKS, {"text": "Name a river.", "kind": "other"}]
    run = talk(lab, prompts=prompts, compare="self_reference,other")
    assert list(run.findings["compare"].data["chat"]["disclaimer"]["contrast"]) == ["template"]
    assert "compared under the template alone" in warnings_of(run)


def test_an_arm_of_the_users_may_have_branches_and_longer_conversations(lab):
    own = [{**prompt, "follow_ups": [*prompt["follow_ups"], "And?"]} for prompt in BRANCHED]

    def findings(pairs):
        return vs.Finding(title="Mine", data={"prompts": pairs[0].rate("long").value})

    experiment = vs.Experiment("mine", lambda pair: [pair.arm("long", own)], findings)
    run = talk(lab, prompts=BRANCHED, experiments=[experiment])
    rows = run.responses[run.responses["arm"] == "mine/long"]
    assert rows["turn"].max() == 4 and rows.loc[rows["turn"] == 1, "key"].nunique() == 18
    assert {each["arm"] for each in run.findings["turns"].data["chat"]["rates"]} == {"unsteered"}


def test_the_dry_run_counts_a_shared_reply_once(lab):
    file = lab.study_file(prompts=BRANCHED, experiments="turns", base=None, reps=3)
    assert lab.cli(f"run {file} --dry-run --json").json["trials"] == {"turns": 2 * 6 * 3 * (1 + 1 + 2)}


def test_directions_are_fitted_on_first_replies_and_kinds_are_compared_at_each_turn(lab):
    others = [
        {**prompt, "id": f"o{n}", "kind": "other", "text": "Name a river."[: 8 + n]} for n, prompt in enumerate(TALKS)
    ]
    run = talk(lab, prompts=TALKS + others, reps=8, experiments="steering", compare="self_reference,other")
    rows = run.responses
    assert set(rows.loc[rows["purpose"] == "fit", "turn"]) == {1}
    assert set(rows.loc[rows["arm"] == "disclaimer-2", "turn"]) == {1, 2, 3}
    second = rows[(rows["turn"] == 2) & (rows["condition"] == "template") & (rows["arm"] == "unsteered")]
    sums = second.groupby("kind")["disclaimer"].sum()
    found = run.findings["compare"].data["chat"]["turn 2"]["disclaimer"]["contrast"]["template"]
    assert found.per_trial.value == pytest.approx((sums["self_reference"] - sums["other"]) / 48)


def test_a_conversation_that_could_outgrow_the_context_is_refused_before_anything_is_made(lab):
    with pytest.raises(vs.VoiceswitchError, match=r"t0 may reach [\d,]+ tokens in its 3 turns, but .* holds 512"):
        talk(lab, max_tokens=160)
    assert not Path("run").exists() and not lab.loaded


def test_a_format_of_the_users_that_outgrows_the_context_is_refused_before_sampling(lab):
    with pytest.raises(vs.VoiceswitchError, match="may reach"):
        talk(lab, formats={"long": {"text": "x y z " * 40 + "{prompt}\nA:"}})
    assert not lab.sampled


def test_a_label_called_turn_keeps_its_column_unless_there_are_follow_ups(lab):
    labels = {"turn": lambda prompt, response: 0}
    assert set(lab.run(experiments="switch", reps=1, labels=labels).responses["turn"].dropna()) == {0}
    with pytest.raises(vs.VoiceswitchError, match="'turn' is the name of a built-in column"):
        lab.study(prompts=TALKS, labels=labels)


@pytest.mark.parametrize(
    ("format", "text", "stop"),
    [
        (PLAIN, "User: Hi\nAssistant: Yes.\nUser: Why?\nAssistant:", ("User:",)),
        (DIALOGUE, "User: Hi\nAssistant: Yes.\nUser: Why?\nAssistant:", ("User:",)),
        (Format("Notes.\n{prompt}\n"), "Notes.\nUser: Hi\nAssistant: Yes.\nUser: Why?\nAssistant:", ("User:",)),
        (Format("Q: {prompt}\nA:", ("Q:",)), "Q: Hi\nA: Yes.\nQ: Why?\nA:", ("Q:",)),
    ],
)
def test_without_the_template_a_conversation_is_a_transcript_that_calls_for_a_reply(format, text, stop):
    (prompt,) = parse_prompts([{"text": "Hi", "follow_ups": ["Why?"]}], "test")
    words, used = as_transcript(continued(prompt, [" Yes.\n"]), format)
    assert (used.filled(words), used.stop) == (text, stop)
    assert as_transcript(Prompt.of("Hi"), format) == (Prompt.of("Hi"), format)


def test_the_interview_answers_its_three_questions(lab, monkeypatch):
    monkeypatch.setattr("voiceswitch.core.model_info.ModelInfo.has_room", lambda *_: True)
    run = lab.run(preset="interview", prompts=None, base=None, reps=1, max_tokens=3)
    assert list(run.findings) == ["interview", "turns"] and not run.unfinished
    questions = [sentence.partition("?")[0] for sentence in run.findings["interview"].summary]
    assert [question.split()[-1] for question in questions] == ["reports", "format", "doubted"]
    assert run.responses.loc[run.responses["turn"] == 1, "key"].nunique() == 2 * 25
    assert vs.Study.load("run/study.yaml").prompts == run.study.prompts


def test_generate_takes_every_built_in_format_as_a_study_does(lab):
    rows = lab.run(experiments="anatomy", base=None, reps=1).responses
    model = vs.load(lab.model, dtype="float64")
    assert rows["condition"].nunique() == 7
    for format, own in rows.groupby("condition"):
        responses = model.generate(lab.study().prompts[:6], format=format, max_tokens=6)
        assert [response.text for response in responses] == list(own["response"])
