import shlex
import time

import pytest

from azsup.runs.secrets import command_text, mask_text, mask_values, secrets_in

HF = "hf_" + "aB3d" * 8
HIDDEN = [
    ("train --hf-token S3CRET --lr 3", "train --hf-token *** --lr 3"),
    ("train --wandb_api_key=S3CRET", "train --wandb_api_key=***"),
    ("train --password 'S3CRET and more'", "train --password ***"),
    ("train --password 1234", "train --password ***"),
    ("train --apiKey S3CRET", "train --apiKey ***"),
    ("train +logger.comet.api_key=S3CRET", "train +logger.comet.api_key=***"),
    ("train --key 0a1b2c3dS3CRET4e5f6a7b", "train --key ***"),
    ("env AWS_SECRET_ACCESS_KEY=S3CRET/x+y train", "env AWS_SECRET_ACCESS_KEY=*** train"),
    ("env PGPASSWORD=S3CRET train", "env PGPASSWORD=*** train"),
    (f"train {HF}", "train ***"),
    ("train --db postgres://me:S3CRET@db:5432/x", "train --db postgres://me:***@db:5432/x"),
    ("train --db=redis://:S3@CR/ET@db", "train --db=redis://:***@db"),
    ("train https://S3CRET@example.org/r.git", "train https://***@example.org/r.git"),
    ("train https://example.org/t/S3CRET/channel", "train https://example.org/t/***/channel"),
    ("train 'https://e.org/d?a=1&token=S3CRET&b=2'", "train 'https://e.org/d?a=1&token=***&b=2'"),
    (
        "train 'https://e.org/d?X-Amz-Signature=S3CRET'",
        "train 'https://e.org/d?X-Amz-Signature=***'",
    ),
    ("sh -c 'HF_TOKEN=S3CRET train --token S3CRET'", "sh -c 'HF_TOKEN=*** train --token ***'"),
    ("""train '{"api_key": "S3CRET", "lr": 1}'""", """train '{"api_key": "***", "lr": 1}'"""),
    ("curl -H 'Authorization: Bearer S3CRET'", "curl -H 'Authorization: *** ***'"),
    ("curl -u me:S3CRET", "curl -u me:***"),
]
SHOWN = [
    "train --max_tokens 4096 --tokenizer gpt2 --max-token 512 --pad_token '<pad>' --eos-token EOS",
    "train --use_auth_token --lr 3 --hub_token None --num_pass 3 --sort-key length --author me",
    "train --token-file /run/token --key image --data s3://bucket/key --seed 1234567",
    "train --repo ssh://git@example.org/x --url http://box:8080/a@b --commit " + "0a" * 20,
    "python -u train.py --model hf_bert_base --task task-sk-learn --token '$TOKEN'",
    "env PATH=/opt/secret:/usr/bin PWD=/home/me train",
]


@pytest.mark.parametrize(("command", "shown"), HIDDEN)
def test_a_secret_in_a_command_is_masked(command, shown):
    assert command_text(shlex.split(command)) == shown


@pytest.mark.parametrize("command", SHOWN)
def test_ordinary_arguments_are_left_alone(command):
    assert command_text(shlex.split(command)) == command == mask_text(command)


@pytest.mark.parametrize(
    "line",
    [
        "Command '['python', 'fit.py', '--hf_token', 'S3CRET']' returned non-zero exit status 1.",
        "Namespace(lr=0.1, api_key='S3CRET')",
        '+os.environ["WANDB_API_KEY"] = "S3CRET"',
        "+  password: S3CRET",
        "https://hooks.slack.com/services/T0/B0/S3CRET",
        "-----BEGIN RSA PRIVATE KEY-----\nS3CRET\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_in_text_is_masked(line):
    assert "S3CRET" not in mask_text(line) and mask_text(mask_text(line)) == mask_text(line)


def test_values_are_masked_by_name_at_any_depth():
    values = {"lr": 0.1, "hub": {"token": "x1"}, "argv": ["--secret", "x"], "use_auth_token": True}
    masked = {"hub": {"token": "***"}, "argv": ["--secret", "***"]}
    assert mask_values(values) == values | masked


def test_a_secret_is_masked_where_a_program_echoes_it():
    known = secrets_in(["train", "--token", "abcdefgh"], {"MY_API_KEY": "12345678", "A": "refused"})
    assert mask_text("abcdefgh or 12345678 refused", known) == "*** or *** refused"


@pytest.mark.parametrize(
    "piece", ["://", "a:", "a=", "--a ", "sk-", "eyJ", "'", "a", "://a:b", " "]
)
def test_masking_takes_time_in_proportion_to_the_text(piece):
    before = time.process_time()
    mask_text(piece * 20_000)
    assert time.process_time() - before < 5


def test_no_secret_is_shown_or_exported_and_a_resume_still_has_them(azsup):
    script = azsup.script("""
        import os, sys
        open("seen", "a").write(f"{sys.argv[1:]} {os.environ['CONDA_CHANNELS']}\\n")
        raise ValueError(f"the server refused {sys.argv[2]} and {os.environ['MY_API_KEY']}")
    """)
    command = [*script, "--hf-token", "S3CRET-1", "--db", "mysql://me:S3CRET-2@db/x"]
    env = {"CONDA_CHANNELS": "https://example.org/c?token=S3CRET-3", "MY_API_KEY": "S3CRET-4"}
    azsup("run", "--name", "r", "--", *command, env=env, expect=1)
    for words in (
        ["run", "--dry-run", "--", *command],
        ["report", "r", "--out", "-"],
        ["status", "r"],
        ["status", "r", "--json"],
    ):
        shown = azsup(*words).stdout
        assert "S3CRET" not in shown and "***" in shown
    assert "S3CRET-3" not in azsup.folder().spec_file.read_text()
    azsup("resume", "r", env=env)
    azsup("wait", "r", expect=1)
    first, second = (azsup.cwd / "seen").read_text().splitlines()
    assert first == second and first.count("S3CRET") == 3
