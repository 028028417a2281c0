import json
import re
import subprocess
import sys

import pytest
from judges.fake_api import Http, Says, disclaimers, honest, items, judge_all, reply, right_labels

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.providers import batches

# Judges the items on its input, with its notes in a file.
SCRIPT = """
import json, pathlib, sys
from voiceswitch.core.atomic import write_file
from voiceswitch.judges import make_judge
from voiceswitch.core.label import Item

class Notes(dict):
    def __setitem__(self, name, value):
        super().__setitem__(name, value)
        write_file(pathlib.Path(sys.argv[2]), json.dumps(self))

items = [Item(**fields) for fields in json.load(sys.stdin)]
list(make_judge("anthropic:m", base_url=sys.argv[1], batch=True).judge(items, Notes()))
"""


@pytest.fixture
def judge(server):
    return server.judge("anthropic", batch=True)


def is_create(method, path):
    return (method, path) == ("POST", "/v1/messages/batches")


def leave_a_batch_waiting(server, judge, numbers):
    notes = {}
    server.before = lambda method, path, body: Http(500) if "/batches/" in path else None
    with pytest.raises(VoiceswitchError, match="Run this again"):
        judge_all(judge, items(numbers), notes)
    server.before = lambda method, path, body: None
    return notes


def test_a_batch_is_polled_and_its_unordered_results_are_joined(server, judge):
    server.polls_left, notes = 3, {}
    assert disclaimers(judge_all(judge, items(range(6)), notes)) == right_labels(range(6))
    assert (server.batch_sizes(), server.asked, list(notes.values())) == ([6], [], ["yes"])
    judge_all(server.judge("anthropic"), items([0]))
    assert server.batches["batch0"][0]["params"] == server.asked[0]
    ids = {request["custom_id"] for request in server.batches["batch0"]}
    assert len(ids) == 6 and all(re.fullmatch("[A-Za-z0-9_-]{1,64}", each) for each in ids)


@pytest.mark.parametrize(("limit", "value", "sizes"), [("MAX_REQUESTS", 2, [2, 2, 1]), ("MAX_BYTES", 1, [1] * 5)])
def test_large_jobs_are_split(server, judge, monkeypatch, limit, value, sizes):
    monkeypatch.setattr(batches, limit, value)
    assert disclaimers(judge_all(judge, items(range(5)))) == right_labels(range(5))
    assert server.batch_sizes() == sizes


def test_a_batch_keeps_within_the_limits_of_the_api():
    assert batches.MAX_REQUESTS <= 100_000 and batches.MAX_BYTES <= 256_000_000


def test_results_that_are_too_old_to_be_kept_are_asked_anew(server, judge):
    notes = leave_a_batch_waiting(server, judge, [0, 1])
    archived = Http(200, {"id": "batch0", "processing_status": "ended", "archived_at": "2026-01-01T00:00:00Z"})
    server.before = lambda method, path, body: path.endswith("batch0") and archived
    with pytest.warns(VoiceswitchWarning, match="no results for batch batch0"):
        assert disclaimers(judge_all(judge, items([0, 1]), notes)) == right_labels([0, 1])


def test_failures_in_a_batch_are_missing_and_can_be_asked_again(server, judge):
    answers = [
        Http(200, {"type": "expired"}),
        Http(200, {"type": "canceled"}),
        Http(200, {"type": "errored", "error": {"type": "error", "error": {"type": "api_error", "message": "Oops"}}}),
        Says(reply(), "max_tokens"),
        Says("", "refusal"),
        Says("1"),
    ]
    server.answer, notes = lambda text: answers[int(text[5])], {}
    assert disclaimers(judge_all(judge, items(range(6)), notes)) == {
        "k0": "expired in its batch",
        "k1": "canceled in its batch",
        "k2": "errored in its batch: Oops",
        "k3": "cut off at the limit of 1,536 tokens, or at the end of the server's context: "
        "turn the model's thinking off, enlarge the context, or choose another judge",
        "k4": "refused",
        "k5": "malformed: not the labels that were asked for",
    }
    server.answer = honest
    assert disclaimers(judge_all(judge, items([0, 1]), notes)) == right_labels([0, 1])


@pytest.mark.parametrize(
    ("moment", "sizes"), [("before creating", [3, 4]), ("between creating and noting", [4, 3]), ("polling", [4, 3])]
)
def test_a_killed_process_never_costs_a_second_batch(server, judge, tmp_path, moment, sizes):
    notes_file = tmp_path / "notes.json"
    process = subprocess.Popen([sys.executable, "-c", SCRIPT, server.url, notes_file], stdin=subprocess.PIPE)

    def kill():
        process.kill()
        return Http(500)

    if moment == "before creating":
        server.before = lambda method, path, body: is_create(method, path) and kill()
    elif moment == "polling":
        server.before = lambda method, path, body: "/batches/" in path and kill()
    else:
        server.after_create = kill
    process.communicate(json.dumps([vars(item) for item in items(range(4))]).encode(), timeout=300)
    assert process.returncode != 0

    server.before = server.after_create = lambda *request: None
    server.polls_left = 2
    notes = json.loads(notes_file.read_text())
    assert disclaimers(judge_all(judge, items(range(7)), notes)) == right_labels(range(7))
    assert server.batch_sizes() == sizes
    assert server.asked == []


def test_a_restart_with_other_items_asks_only_about_the_new_and_keeps_the_rest(server, judge, paid):
    notes, messages = leave_a_batch_waiting(server, judge, range(4)), []
    judge = server.judge("anthropic", batch=True, confirm=lambda message: not messages.append(message))
    assert disclaimers(judge_all(judge, items(range(2, 7)), notes)) == right_labels(range(2, 7))
    assert disclaimers(judge_all(judge, items([0, 1]), notes)) == right_labels([0, 1])
    assert server.batch_sizes() == [4, 3]
    assert ["about 3 responses" in message for message in messages] == [True]


def test_a_batch_is_picked_up_after_batches_are_turned_off(server, judge):
    notes = leave_a_batch_waiting(server, judge, range(4))
    assert disclaimers(judge_all(server.judge("anthropic"), items(range(5)), notes)) == right_labels(range(5))
    assert (server.batch_sizes(), len(server.asked)) == ([4], 1)


def test_results_that_were_given_but_not_stored_are_given_again(server, judge):
    notes = {}
    groups = judge.judge(items(range(4)), notes)
    next(groups)
    groups.close()
    assert disclaimers(judge_all(judge, items(range(4)), notes)) == right_labels(range(4))
    assert server.batch_sizes() == [4]


def test_a_download_that_breaks_off_is_tried_again_later(server, judge):
    server.before = lambda method, path, body: path.endswith("results") and Http(200, "{", {"content-length": 99})
    notes = {}
    with pytest.raises(VoiceswitchError, match="Run this again"):
        judge_all(judge, items([1]), notes)
    server.before = lambda method, path, body: None
    assert disclaimers(judge_all(judge, items([1]), notes)) == {"k1": 1}
    assert server.batch_sizes() == [1]


def test_after_an_unclear_failure_our_batch_is_told_from_others_of_its_size(server, judge):
    judge_all(server.judge("anthropic", batch=True), items([8, 9]))
    theirs = server.batches["batch0"]

    def fail_among_others():
        ours = server.batches.pop("batch1")
        server.batches.update(ahead=theirs, ours=ours, behind=theirs, last=theirs)
        return Http(500)

    server.after_create = fail_among_others
    assert disclaimers(judge_all(judge, items([0, 1]))) == right_labels([0, 1])
    assert list(server.batches) == ["batch0", "ahead", "ours", "behind", "last"]


@pytest.mark.parametrize("status", [429, 500])
def test_a_batch_that_was_not_created_is_sent_again(server, judge, status):
    failures = [Http(status)]
    server.before = lambda method, path, body: is_create(method, path) and failures and failures.pop()
    assert disclaimers(judge_all(judge, items([0, 1]))) == right_labels([0, 1])
    assert server.batch_sizes() == [2]


@pytest.mark.parametrize(("status", "message"), [(400, "went wrong"), (401, "key"), (500, "did not take the batch")])
def test_a_batch_that_cannot_be_created_is_explained(server, judge, status, message):
    server.before, notes = lambda method, path, body: is_create(method, path) and Http(status), {}
    with pytest.raises(VoiceswitchError, match=message):
        judge_all(judge, items([0]), notes)
    assert notes == {}


def test_a_batch_that_the_server_has_lost_is_asked_anew_with_a_warning(server, judge):
    notes = leave_a_batch_waiting(server, judge, [0, 1])
    server.before = lambda method, path, body: path.endswith("batch0") and Http(404)
    with pytest.warns(VoiceswitchWarning, match="no results for batch batch0"):
        assert disclaimers(judge_all(judge, items([0, 1]), notes)) == right_labels([0, 1])


def test_a_batch_that_the_wrong_key_cannot_see_is_not_forgotten(server, judge, paid):
    notes = leave_a_batch_waiting(server, judge, [0, 1])
    judge = server.judge("anthropic", batch=True, confirm=lambda message: False)
    server.before = lambda method, path, body: Http(404)
    with pytest.warns(VoiceswitchWarning), pytest.raises(VoiceswitchError, match="not confirmed"):
        judge_all(judge, items([0, 1]), notes)
    server.before = lambda method, path, body: None
    assert disclaimers(judge_all(judge, items([0, 1]), notes)) == right_labels([0, 1])
    assert server.batch_sizes() == [2]
