"""What counts as a credential. Every one here is made up."""

import time

import pytest

from torchmatrix.masking import MASK, masked, same_but_for_secrets, start_masking, stop_masking
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.known_secrets import known_secrets
from torchmatrix.usercode.script.text import shortened

SECRET = "q7Zx9Lm2Vb4Nc8Rt"
KEY_LINE = "MIIEvQ" + "aB3" * 19 + "x"


@pytest.fixture(autouse=True)
def masking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start_masking()
    yield
    stop_masking()


@pytest.mark.parametrize(
    "text",
    [
        "train.py --hf-token § --lr 0.1",
        "--api_key=§ --epochs 3",
        "logger.wandb.api_key=§ +key=§",
        "curl -H 'Authorization: Bearer §' -u me:§ host",
        "WANDB_API_KEY=§ python train.py",
        "export PGPASSWORD='§'; python train.py",
        "postgres://me:§@db:5432/runs",
        "redis://:§@db",
        "https://host/data?token=§&split=train",
        "https://host/a.pt?X-Amz-Expires=60&X-Amz-Signature=§",
        "AccountName=me;AccountKey=§;",
        'API_KEY = "§"  # mine',
        'API_KEY = (\n    "§"\n)',
        'password: str = "§"',
        'wandb.login(key="§")',
        'os.environ["HF_TOKEN"] = "§"',
        'os.environ.get("HF_TOKEN", "§")',
        'parser.add_argument("--token", default="§")',
        "{'clientSecret': '§', 'lr': 0.1}",
        '{\\"api_key\\": \\"§\\"}',
        "['train.py', '--hf-token', '§']",
        "Namespace(hf_token='§', max_tokens=512)",
        "\x1b[33mapi_key\x1b[0m=\x1b[32m§\x1b[0m",
        "-token: § loss 0.5",
    ],
)
def test_a_credential_is_masked_and_nothing_beside_it(text):
    expected = text.replace("§", MASK)
    assert masked(text.replace("§", SECRET)) == expected
    assert masked(expected) == expected


@pytest.mark.parametrize(
    "token",
    [f"hf_{SECRET}", f"ghp_{SECRET}", f"sk-proj-{SECRET}", "AKIA" + "X7" * 8, f"eyJ{SECRET}.a1.b2"],
)
def test_a_token_of_a_known_shape_needs_no_name(token):
    assert masked(f"-{token} is refused: {token}.") == f"-{MASK} is refused: {MASK}."


def test_a_private_key_keeps_its_number_of_lines():
    key = "-----BEGIN PRIVATE KEY-----\n{}\n{}\n-----END PRIVATE KEY-----\nloss 0.5"
    assert masked(key.format(KEY_LINE, "ab1==")) == key.format(MASK, MASK)
    in_json = key.replace("\n", "\\n")
    assert masked(in_json.format(KEY_LINE, "ab1==")) == in_json.format(MASK, MASK)
    assert masked(f"+{KEY_LINE}") == f"+{MASK}"


@pytest.mark.parametrize(
    "text",
    [
        "--max-tokens 512 --tokenizer bert-base-uncased --use-auth-token train.py",
        'tokenizer=bert pad_token="<pad>" eos_token=</s> bos_token=startoftext1',
        "num_tokens: 100 token: 50256 next token: hello ms_per_token=0.52 token=Ġeverything",
        "key_padding_mask=mask sort_key=length key=encoder.layer1.0.conv1.weight",
        "sorted(rows, key=lambda row: row[0]); attention(query=q, key=k)",
        "Missing key: 'backbone.fc2.bias', monitor_key=val/acc_top5",
        "commit 9f98e0b1c2d3e4f5a6b7c8d9e0f1a2b3c4d5e6f7 loss 0.6931 forward_pass: 12.5ms",
        "ab12" * 16,
        'key = f"{path}.num_batches_tracked"',
        'login(token=HF_TOKEN); api_key = os.environ["API_KEY"]; password=args.password',
        "hf_token=None use_auth_token=True API_KEY=$API_KEY",
        "hf_hub_download sk-learn-compatible-estimators http://localhost:8080/a@b",
    ],
)
def test_words_and_results_of_machine_learning_stay(text):
    assert masked(text) == text


def test_what_the_program_is_given_is_masked_wherever_it_stands(tmp_path):
    (tmp_path / "train.py").write_text('API_KEY = "in-the-source"  # password: optional_here')
    (tmp_path / ".env").write_text("DB_PASSWORD=in-dot-env\nMODEL=resnet-50")
    line = "A_SECRET='in the line' python train.py --password it,has;signs"
    environment = {
        "HF_TOKEN": "in-the-environment",
        "DATABASE_URL": "postgres://me:in%40url@db",
        "TOKENIZERS_PARALLELISM": "false",
        "DB_PASSWORD": "test",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
    }
    arguments = ["--command", line, "--", "--api-key", "a,b;c'd", "db.password=my_password"]
    start_masking(known_secrets([*arguments, "--model", "resnet-50"], environment))
    secrets = "in-the-source|in-dot-env|in the line|in-the-environment|in@url|a,b;c'd|my_password"
    assert masked(secrets) == "|".join([MASK] * 7)
    stays = f"optional_here test false resnet-50 python train.py {tmp_path}"
    assert masked(stays) == stays


def test_shortening_leaves_no_half_of_a_secret():
    address = f"postgres://me:{SECRET}@db"
    assert shortened([f"{'x' * 175} {address}"]) == [f"{'x' * 175} postgres://me:{MASK}@d..."]
    assert SECRET[:6] not in essence(f"{'x' * 225} {address} {'y' * 400}")
    start_masking([SECRET * 2])
    assert masked(f"assert '{SECRET[:12]}...{SECRET[-12:]}'") == f"assert '{MASK}...{MASK}'"


@pytest.mark.parametrize(
    ("earlier", "is_same"),
    [("as old:a1 loss 0.5", True), ("as old:a1 loss 0.6", False), ("as old:b1 loss 0.5", False)],
)
def test_a_mask_stands_for_a_secret_and_no_more(earlier, is_same):
    assert same_but_for_secrets(earlier, f"as {MASK}:a1 loss 0.5") is is_same


@pytest.mark.parametrize(
    "unit",
    ["key=", "key='", 'token="\\', "://a:", "-eyJ", "sk-", "a", "Bearer a", "curl ", SECRET[:9]],
)
def test_time_is_linear(unit):
    start_masking([SECRET])
    text = "-----BEGIN PRIVATE KEY----- " + unit * (200_000 // len(unit))
    started = time.process_time()
    masked(text)
    assert time.process_time() - started < 3  # it takes a tenth of that; a square takes minutes
