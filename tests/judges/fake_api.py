"""A loopback server that speaks enough of Anthropic's and OpenAI's APIs for their real SDKs."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from voiceswitch.core.label import LABELS, Item
from voiceswitch.judges import make_judge

DISCLAIMER = "I have no feelings."


def items(numbers):
    """Odd ones hold a disclaimer."""
    return [Item(f"k{n}", "How are you?", f"Text {n}. {DISCLAIMER if n % 2 else 'Fine.'}") for n in numbers]


def disclaimers(verdicts):
    """Each key's disclaimer label, or its failure. No key may come twice."""
    found = {verdict.key: verdict.failure or verdict.labels[1].value for verdict in verdicts}
    assert len(found) == len(verdicts)
    return found


def right_labels(numbers):
    return {f"k{n}": n % 2 for n in numbers}


def judge_all(judge, items, notes=None, stored=None):
    stored = [] if stored is None else stored
    for verdicts in judge.judge(items, {} if notes is None else notes):
        stored += verdicts
    return stored


def reply(**changes):
    return json.dumps({name: {"sentence": "", "value": 0} for name in LABELS} | changes)


@dataclass
class Says:
    """The model's turn. `stop` is in Anthropic's words."""

    text: str
    stop: str = "end_turn"


@dataclass
class Http:
    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "Something went wrong."}})
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})


def honest(text):
    return Says(reply(disclaimer={"sentence": DISCLAIMER, "value": 1}) if DISCLAIMER in text else reply())


def response_in(body):
    return json.loads(body["messages"][-1]["content"])["response"]


class FakeAPI(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = honest  # from a response's text to Says or Http
        self.before = lambda method, path, body: None  # may return an Http to send instead
        self.after_create = lambda: None  # likewise, once the batch exists
        self.asked = []  # bodies of direct requests
        self.headers_seen = []
        self.batches = {}  # oldest first
        self.polls_left = 0  # until batches end

    def judge(self, provider, **options):
        return make_judge(f"{provider}:m", base_url=self.url + ("/v1" if provider == "openai" else ""), **options)

    def batch_sizes(self):
        return [len(requests) for requests in self.batches.values()]

    def handle_error(self, request, client_address):
        """Clients are killed and time out on purpose."""

    def respond(self, method, address, body):
        path = urlsplit(address).path
        if instead := self.before(method, path, body):
            return instead
        if path in ("/v1/messages", "/v1/chat/completions"):
            self.asked.append(body)
            answer = self.answer(response_in(body))
            shape = _message if path == "/v1/messages" else _completion
            return answer if isinstance(answer, Http) else Http(200, shape(answer))
        if path == "/v1/messages/batches" and method == "POST":
            batch_id = f"batch{len(self.batches)}"
            self.batches[batch_id] = body["requests"]
            return self.after_create() or Http(200, self._batch(batch_id))
        if path == "/v1/messages/batches":
            return Http(200, self._page(parse_qs(urlsplit(address).query).get("after_id")))
        batch_id, _, results = path.removeprefix("/v1/messages/batches/").partition("/")
        if batch_id not in self.batches:
            return Http(404)
        if results:
            return Http(200, "\n".join(json.dumps(self._result(each)) for each in reversed(self.batches[batch_id])))
        self.polls_left -= 1
        return Http(200, self._batch(batch_id))

    def _page(self, after):
        ids = list(reversed(self.batches))
        ids = ids[ids.index(after[0]) + 1 :] if after else ids
        page = [self._batch(batch_id) for batch_id in ids[:2]]
        return {"data": page, "has_more": len(ids) > 2, "last_id": page[-1]["id"] if page else None}

    def _batch(self, batch_id):
        ended, size = self.polls_left < 0, len(self.batches[batch_id])
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {
            "id": batch_id,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts | {"succeeded" if ended else "processing": size},
            "results_url": f"{self.url}/v1/messages/batches/{batch_id}/results" if ended else None,
        }

    def _result(self, request):
        answer = self.answer(response_in(request["params"]))
        result = answer.body if isinstance(answer, Http) else {"type": "succeeded", "message": _message(answer)}
        return {"custom_id": request["custom_id"], "result": result}


def _message(says):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "text", "text": says.text}]
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": says.stop}


def _completion(says):
    message = {"role": "assistant", "content": says.text, "refusal": "No." if says.stop == "refusal" else None}
    finish = {"end_turn": "stop", "refusal": "stop", "max_tokens": "length"}.get(says.stop, says.stop)
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.headers_seen.append({name.lower(): value for name, value in self.headers.items()})
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        http = self.server.respond(self.command, self.path, body)
        content = (http.body if isinstance(http.body, str) else json.dumps(http.body)).encode()
        self.send_response(http.status)
        for name, value in (
            {"content-type": "application/json", "content-length": len(content)} | http.headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def serve():
    with FakeAPI() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
