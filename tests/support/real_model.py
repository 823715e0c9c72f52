"""llama.cpp's server with a small open model: good for testing the protocol, not for verdicts.

with real_model() as url:
    ...  # call url with the model MODEL

Needs the local extra, and `llama-server` or `micromamba` on the PATH. What it installs goes in the user's cache.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest
from platformdirs import user_cache_path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = user_cache_path("proctor-tests")


@contextmanager
def real_model(*options):
    """Yields the base URL. `options` go to llama-server."""
    CACHE.mkdir(parents=True, exist_ok=True)
    command = [_server(), "--model", _weights(), "--alias", MODEL, "--offline", "--jinja", "--ctx-size", "8192"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--n-predict", "400", *options]
    log = CACHE / "llama-server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=2):
        return True
    return False


def _server():
    prefix = CACHE / "llama.cpp"
    if found := shutil.which("llama-server") or shutil.which("llama-server", path=prefix / "bin"):
        return found
    if not shutil.which("micromamba"):
        pytest.skip("needs llama-server, or micromamba to install it")
    subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*"], check=True)
    return prefix / "bin" / "llama-server"


def _weights():
    weights, tools = CACHE / "smollm2-135m.gguf", CACHE / "gguf"
    if not weights.exists():
        if not tools.exists():
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", tools, "gguf"], check=True)
        partial = weights.with_suffix(f".{os.getpid()}")
        converter = Path(__file__).with_name("gguf_converter.py")
        subprocess.run([sys.executable, converter, MODEL, partial], check=True, env={**os.environ, "PYTHONPATH": tools})
        partial.rename(weights)
    return weights
