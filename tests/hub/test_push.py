import json
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from safetensors.torch import load, load_file
from torch.testing import assert_close

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.hub import publisher
from modeling_rscap.loading import load_model
from tests.hub.stand_in import READ_TOKEN, Repo

NAME = "you/captioner"
PUSH = ("--push_to_hub", "--hub_model_id", NAME)


@pytest.fixture
def train(rscap, scenes, tmp_path):
    def train(*flags, method="pmm", steps=20, folder="run"):
        pace = ["--recipe", "demo", "--max_steps", steps, "--batch_size", 16, "--validation_steps", 10]
        return rscap("train", method, "--dataset", scenes, "--output_dir", tmp_path / folder, *pace, *flags)

    return train


def test_a_run_pushes_each_new_best_and_the_repository_loads_without_our_package(hub, train, unseen, tmp_path):
    assert train(*PUSH, "--validation_steps", 20, "--self_ensemble", steps=60) == 0
    repo, run = hub.repos[NAME], tmp_path / "run"
    history = json.loads((run / "history.json").read_bytes())["cross_entropy"]
    scores = [(row["step"], row["eval_cider_d"]) for row in history if "eval_cider_d" in row]
    bests = [(step, score) for n, (step, score) in enumerate(scores) if all(score > s for _, s in scores[:n])]
    assert len(bests) >= 2 and repo.private
    assert [message for message, _ in repo.commits] == [
        *(f"cross_entropy, step {step}: validation CIDEr-D {score:.3f}" for step, score in bests),
        "The final model",
    ]
    weights = [files["model.safetensors"] for _, files in repo.commits]
    assert len(set(weights)) == len(bests)
    assert_close(load(weights[-2]), load_file(run / "model.safetensors"), rtol=0, atol=0)

    paths = list(unseen)[:8]
    command = [sys.executable, "-P", Path(__file__).with_name("load_by_name.py"), NAME, *paths]
    result = subprocess.run(command, env=hub.environment(tmp_path / "home"), cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    expected = [caption.text for caption in Captioner.load(run).caption([Image.open(path) for path in paths])]
    assert len(set(expected)) > 1
    assert json.loads(result.stdout) == [[[{"generated_text": text}] for text in expected]] * 3


def test_failed_uploads_change_nothing_in_the_run_and_the_same_command_pushes_later(hub, train, tmp_path, capsys):
    assert train(method="sfrc", folder="alone") == 0
    hub.faults["commit"] = [401, 500, "drop"]
    assert train(*PUSH, method="sfrc") == 0
    notes = capsys.readouterr().err
    assert notes.count("not pushed") == 3 - len(hub.faults.pop("commit")) >= 2
    assert f"rscap push --model {tmp_path / 'run'} --repo {NAME}" in notes
    assert hub.repos[NAME].commits == []
    assert (tmp_path / "run/model.safetensors").read_bytes() == (tmp_path / "alone/model.safetensors").read_bytes()
    assert len(list(tmp_path.glob("run/cross_entropy/checkpoint-*/seal.json"))) == 2

    assert train(*PUSH, method="sfrc", folder="alone") == 0
    assert "already holds this run" in capsys.readouterr().err
    assert len(hub.repos[NAME].commits) == 1


@pytest.mark.parametrize(
    ("flags", "token", "message"),
    [
        (PUSH, "hf_unknown", "refused this token"),
        (PUSH, READ_TOKEN, "HTTP 403"),
        ((*PUSH[:2], "others/captioner"), None, "HTTP 403"),
        ((*PUSH[:2], "a/b/c"), None, "not a repository's name"),
        (PUSH[:1], None, "give both"),
        (PUSH[1:], None, "give both"),
        (("--public",), None, "give both"),
        ((*PUSH, "--pretrain", "--no-cross_entropy"), None, "only pre-trains"),
    ],
)
def test_a_bad_token_or_name_fails_before_training(hub, train, flags, token, message, tmp_path, monkeypatch, capsys):
    hub.repos[NAME] = Repo(private=True)
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    assert train(*flags) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_no_token_is_refused(hub, rscap, trained_pmm, monkeypatch, capsys):
    monkeypatch.setattr("modeling_rscap.hub.push.get_token", lambda: None)
    assert rscap("push", "--model", trained_pmm, "--repo", NAME) == 1
    assert "hf auth login" in capsys.readouterr().err


def test_a_push_sends_exactly_what_export_writes(hub, rscap, trained_pmm, evaluation, unseen, tmp_path, capsys):
    flags = ["--model", trained_pmm, "--evaluation", evaluation, "--widget", *list(unseen)[:2]]
    assert rscap("push", "--repo", "captioner", "--public", *flags) == 0
    assert capsys.readouterr().out == f"{hub.url}/{NAME}\n"
    assert rscap("export", "--repo", NAME, "--output_dir", tmp_path, *flags) == 0
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert hub.repos[NAME].files == {str(path.relative_to(tmp_path)): path.read_bytes() for path in files}
    assert not hub.repos[NAME].private


def test_a_second_push_keeps_visibility_and_other_files(hub, rscap, trained_pmm, capsys):
    hub.repos[NAME] = repo = Repo(private=True, files={"LICENSE": b"mine", "widget/1.png": b"old"})
    assert rscap("push", "--model", trained_pmm, "--repo", NAME, "--public") == 0
    assert repo.private and "stays private" in capsys.readouterr().err
    assert repo.files["LICENSE"] == b"mine" and "widget/1.png" not in repo.files


@pytest.mark.parametrize("route", ["create", "commit"])
@pytest.mark.parametrize("fault", [401, 500, "drop"])
def test_a_failed_push_is_one_message(hub, rscap, trained_pmm, route, fault, capsys):
    hub.faults[route] = [fault]
    assert rscap("push", "--model", trained_pmm, "--repo", NAME) == 1
    output = capsys.readouterr()
    assert NAME in output.err.splitlines()[-1] and output.out == ""


def test_a_slow_upload_never_holds_up_training_or_piles_up_copies(trained_pmm, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    started, released, sent = threading.Event(), threading.Event(), []

    def upload(folder, message):
        started.set()
        released.wait(60)
        sent.append(message)

    push, loaded = publisher.Publisher(SimpleNamespace(name=NAME, upload=upload)), load_model(trained_pmm)
    for message in "abcde":
        push(*loaded, message)
        started.wait(60)
    assert len(list(tmp_path.glob("rscap-push-*"))) == 3
    released.set()
    assert push.close() and sent == ["a", "d", "e"]
    assert not list(tmp_path.glob("rscap-push-*"))


def test_no_room_for_the_copy_does_not_reach_the_trainer(trained_pmm, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    push = publisher.Publisher(SimpleNamespace(name=NAME))
    push(*load_model(trained_pmm), "best")
    assert not push.close()
