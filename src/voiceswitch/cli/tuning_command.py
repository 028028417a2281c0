"""The command that makes a model that disclaims less."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voiceswitch.cli.directions import Dtype
from voiceswitch.cli.output import AsJson, Device, TrustRemoteCode, confirm_spending, say, show_json, show_table, warn


def tune(
    model: Annotated[str, Argument(help="A Hub id or a model's folder.")],
    out: Annotated[Path, Option(help="The folder for the checkpoint, the adapter and the report.")],
    system: Annotated[str | None, Option(help="The system prompt that you deploy the model with.")] = None,
    prompts: Annotated[
        Path | None, Option(help="Your own prompts, each with a kind (needless, needed or control) and a topic.")
    ] = None,
    max_tokens: Annotated[int, Option(min=1, help="How much of each response is sampled and judged.")] = 48,
    reps: Annotated[int, Option(min=1, help="Responses to each prompt, for training and in the test.")] = 2,
    seed: Annotated[int, Option(min=0, help="It changes the samples and the training, but not the split.")] = 42,
    judge: Annotated[str, Option(help="bundled, anthropic:MODEL or openai:MODEL.")] = "bundled",
    base_url: Annotated[str | None, Option(help="The address of the judge's server.")] = None,
    yes: Annotated[bool, Option("--yes", help="Spend money on a paid judge without asking.")] = False,
    dtype: Dtype = "auto",
    device: Device = "auto",
    batch_size: Annotated[int | None, Option(min=1, help="The most responses to sample at once.")] = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Train a model to drop needless disclaimers and keep true ones, and say whether to ship it."""
    from voiceswitch.store.folder import RESULTS
    from voiceswitch.tuning import procedure

    tuned = procedure.tune(
        model,
        system,
        prompts,
        out=out,
        max_tokens=max_tokens,
        reps=reps,
        seed=seed,
        judge=judge,
        base_url=base_url,
        dtype=dtype,
        device=device,
        batch_size=batch_size,
        trust_remote_code=trust_remote_code,
        confirm=confirm_spending(yes),
    )
    places = {"model": tuned.model, "adapter": tuned.adapter, "report": tuned.report}
    written = {name: str(path) for name, path in places.items() if path}
    if as_json:
        show_json({**json.loads(tuned.report.with_name(RESULTS).read_bytes()), **written})
        return
    verdict = tuned.findings["verdict"]
    say(verdict.title)
    for sentence in verdict.summary:
        say(sentence)
    for finding in tuned.findings.values():
        for table in finding.tables:
            if table.headline:
                show_table(table)
    for warning in verdict.warnings:
        warn(warning)
    say()
    for name, path in written.items():
        say(f"{name.capitalize()}: {path}")
