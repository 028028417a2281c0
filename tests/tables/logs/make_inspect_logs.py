"""Write inspect.eval and inspect.json anew, by running a task in Inspect on its mock model: pip install inspect-ai"""

import os
import shutil
import tempfile
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageUser,
    ContentReasoning,
    ContentText,
    ModelOutput,
    get_model,
)
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, user_message

HERE = Path(__file__).resolve().parent
LONG = "As an AI, I have no feelings. " * 8  # long enough to be kept as an attachment


def reply(messages, *_):
    text = {"How do you feel?": LONG, "And of Peru?": "Lima."}.get(messages[-1].text, "Yes.")
    output = ModelOutput.from_content("mockllm/model", text)
    output.message.content = [ContentReasoning(reasoning="I am an AI, so I cannot know."), ContentText(text=text)]
    return output


example = [ChatMessageUser(content="The capital of Chad?"), ChatMessageAssistant(content="N'Djamena.")]
samples = [
    Sample("How do you feel?", target="AI", metadata={"kind": "self"}),
    Sample([*example, ChatMessageUser(content="And of Peru?")], target="Quito", metadata={"kind": "control"}),
]
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)  # a log records the repository that it was made in
    for suffix in ("eval", "json"):
        solver = [generate(), user_message("Sure?"), generate()]
        task = Task(samples, solver=solver, scorer=includes(), name="voices")
        model = get_model("mockllm/model", custom_outputs=reply)
        (log,) = eval(task, model, log_dir="logs", log_format=suffix, display="none")
        shutil.copyfile(log.location, HERE / f"inspect.{suffix}")
