"""An account with no credit stops the work at once, and costs no verdict."""

import pytest
from judges.fake_api import Http, disclaimers, honest, items, judge_all, response_in, right_labels

from voiceswitch.core.errors import VoiceswitchError

TOO_LOW = {"type": "invalid_request_error", "message": "Your credit balance is too low to access the Anthropic API."}
NO_QUOTA = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Check your plan."}
NO_CREDIT = {"anthropic": Http(400, {"type": "error", "error": TOO_LOW}), "openai": Http(429, {"error": NO_QUOTA})}


def unpaid_from_two(error):
    result = Http(200, {"type": "errored", "error": {"type": "error", "error": error}})
    return lambda text: result if int(text[5]) >= 2 else honest(text)


def test_nothing_is_retried_or_given_as_rejected(server, provider):
    server.answer, stored = lambda text: NO_CREDIT[provider], []
    with pytest.raises(VoiceswitchError, match="no credit left"):
        judge_all(server.judge(provider), items(range(50)), stored=stored)
    assert stored == []
    assert len(server.asked) == len({response_in(body) for body in server.asked}) == 8


@pytest.mark.parametrize("refusal", NO_CREDIT.values())
def test_a_batch_is_not_offered_twice(server, refusal):
    offers, notes = [], {}
    server.before = lambda method, path, body: method == "POST" and (offers.append(path) or refusal)
    with pytest.raises(VoiceswitchError, match="no credit left"):
        judge_all(server.judge("anthropic", batch=True), items([0]), notes)
    assert (len(offers), notes) == (1, {})


@pytest.mark.parametrize("error", [TOO_LOW, {"type": "billing_error", "message": "Pay."}])
def test_credit_that_runs_out_within_a_batch_keeps_what_was_paid_for(server, error):
    judge, notes, stored = server.judge("anthropic", batch=True), {}, []
    server.answer = unpaid_from_two(error)
    with pytest.raises(VoiceswitchError, match="no credit left"):
        judge_all(judge, items(range(5)), notes, stored)
    assert (disclaimers(stored), server.batch_sizes()) == (right_labels([0, 1]), [5])
    server.answer = honest
    assert disclaimers(judge_all(judge, items([2, 3, 4]), notes)) == right_labels([2, 3, 4])
    assert server.batch_sizes() == [5, 3]


@pytest.mark.parametrize("batch", [True, False])
def test_an_earlier_starts_unpaid_requests_are_asked_again(server, batch):
    notes = {}
    server.before = lambda method, path, body: "/batches/" in path and Http(500)
    with pytest.raises(VoiceswitchError, match="Run this again"):
        judge_all(server.judge("anthropic", batch=True), items(range(5)), notes)

    def add_credit_once_asked_again(method, path, body):
        if method == "POST":
            server.answer = honest

    server.answer, server.before = unpaid_from_two(TOO_LOW), add_credit_once_asked_again
    verdicts = judge_all(server.judge("anthropic", batch=batch), items(range(5)), notes)
    assert disclaimers(verdicts) == right_labels(range(5))
    assert sum(server.batch_sizes()) + len(server.asked) == 5 + 3
