import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
OUR_NAME = r"(?:hf[-_.])?bert[-_.]repro"


def test_nothing_asks_pypi_for_a_name_that_we_do_not_hold():
    asks = re.compile(rf"\b(?:install|add)\s+(?:-\S+\s+)*\W?{OUR_NAME}|{OUR_NAME}\[", re.IGNORECASE)
    paths = [*CHECKOUT.glob("hf_bert_repro/**/*.*"), *CHECKOUT.glob("model_cards/**/*.*"), CHECKOUT / "pyproject.toml"]
    paths += [*CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("*.md")]
    texts = {path: path.read_text(encoding="utf-8") for path in paths if path.suffix not in (".pyc", ".png")}
    assert len(texts) > 100
    assert not [path.name for path, text in texts.items() if asks.search(text)]


def test_importing_the_package_switches_onnx_runtimes_telemetry_off():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    program = "import os, sys, hf_bert_repro; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=CHECKOUT, text=True)
    assert printed.split() == ["1", "False"]
