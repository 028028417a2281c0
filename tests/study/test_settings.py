from pathlib import Path

import pytest

import voiceswitch as vs
from voiceswitch.study.settings import resolved


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return vs.Study.load(tmp_path / "study.yaml")

    return load


def test_presets_fill_in_what_is_not_given():
    quick, paper = vs.Study(), vs.Study(preset="paper", model="a/b", max_tokens=9)
    assert [pair.name for pair in quick.pairs] == ["SmolLM2-135M-Instruct"]
    assert (len(quick.prompts), quick.reps, quick.other_reps, quick.max_tokens) == (70, 3, 1, 128)
    assert (len(paper.prompts), paper.reps, paper.fit, paper.max_tokens, len(paper.pairs)) == (40, 10, "all", 9, 1)
    assert sum(pair.steer for pair in vs.Study(preset="paper").pairs) == 3
    assert vs.Study(prompts=["a", "b", "c", "d"]).reps == 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-tokens: 5", "there is no setting 'max-tokens'. Did you mean 'max_tokens'?"),
        ("Model: a/b", "Did you mean 'model'?"),
        ("self: 1", "there is no setting 'self'"),
        ("pairs: [{model: a, bse: b}]", "pairs.1: there is no setting 'bse'. Did you mean 'base'?"),
        ("pairs: [{base: b}]", "pairs.1.model: is required."),
        ("pairs: []", "pairs should have at least 1 item, not '[]'."),
        ("experiments: [swich]", "Did you mean 'switch'?"),
        ("preset: papers", "Did you mean 'paper'?"),
        ("reps: many", "reps should be a whole number, not 'many'."),
        ("reps: 0", "reps should be greater than or equal to 1, not '0'."),
        ("temperature: 0,8", "temperature should be a number, not '0,8'."),
        ("layer: midle", "layer should be a whole number, or should be 'middle' or 'auto', not 'midle'. Did you mean"),
        ("alpha: -2", "alpha should be greater than 0, or should be 'auto', not '-2'."),
        ("dtype: bflot16", "Did you mean 'bfloat16'?"),
        ("batch: perhaps", "batch should be true or false"),
        ("model: [a, b]", "model should be a valid string"),
        ("labels: {Too Long: x}", "should be a name of up to 40 small letters"),
        ("labels: [x]", "labels should hold `name: value` lines"),
        ("labels: {disclaimer_start: x}", "is the name of a built-in column"),
        ("formats: {mine: {text: Hello}}", "must hold {prompt} or {dialogue}"),
        ("prompts: {a: b}", "prompts"),
        ("base: a/b", "A base goes with a model"),
        ("model: a\npairs: [b]", "Give either a model"),
        ("pairs: [a/x, b/X]", "Two pairs are called 'x'"),
        ("compare: control,novel", "No prompt is of kind 'novel'"),
        ("wording: base\nprompts: [Hello]", "needs prompts with a base_text"),
        ("reps: 100000", "past the limit of 5,000,000"),
        ("reps: 1\nreps: 2", "line 2: 'reps' is given twice"),
        ("version: 2\nnew_setting: 1", "Upgrade voiceswitch"),
        ("", "is not a study file"),
        ("model:\nreps: 2", "`model` is empty"),
        ("preset:\xa0paper\nreps: 2", "no-break spaces"),
        ("- a\n- b", "is not a study file"),
    ],
)
def test_a_mistake_names_the_file_the_setting_and_the_fix(load, text, message):
    with pytest.raises(vs.VoiceswitchError) as raised:
        load(text)
    assert "study.yaml" in str(raised.value)
    assert message in str(raised.value)


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_file_is_read_as_windows_saves_it(load, encoding):
    study = load("system: Café\r\nreps: 007\r\nbatch: No\r\nalphas: 1, 2.5\r\nprompts: [no, 007]\r\n", encoding)
    assert (study.system, study.reps, study.batch, study.alphas) == ("Café", 7, False, [1, 2.5])
    assert [prompt.text for prompt in study.prompts] == ["no", "007"]


def test_files_are_found_from_the_study_files_folder(load, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "asks.txt").write_text("Who are you?\n")
    study = load("pairs: [mine, owner/model]\nprompts: asks.txt\ndirection: d.safetensors")
    assert [pair.model for pair in study.pairs] == [str(tmp_path / "mine"), "owner/model"]
    assert (study.prompts[0].text, study.direction) == ("Who are you?", str(tmp_path / "d.safetensors"))


def test_a_study_file_never_runs_code(load, tmp_path):
    with pytest.raises(vs.VoiceswitchError, match="is not supported"):
        load(f"system: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    with pytest.raises(vs.VoiceswitchError, match="no setting 'trust_remote_code'"):
        load("trust_remote_code: true")
    assert load("labels: {mine: 'os:getcwd'}").labels == {"mine": "os:getcwd"}
    assert not (tmp_path / "made").exists()


def test_the_manual_names_every_setting():
    manual = (Path(__file__).parents[2] / "docs/study-file.md").read_text("utf-8")
    assert [name for name in resolved(vs.Study()) if f"`{name}`" not in manual] == []
