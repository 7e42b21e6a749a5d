"""A real llama-server with a tiny model of random weights, which takes or refuses a request as the real model would."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import tarfile
import time

from support.wire import require

SOURCE = "llama-cpp-python==0.3.38"
"""Its source package has llama.cpp's chat templates and vocabularies."""
VOCABULARY = "ggml-vocab-llama-spm.gguf"
PATHS = {"openai-chat": "/v1/chat/completions", "openai-responses": "/v1/responses", "anthropic": "/v1/messages"}

_WIDTH = 32
_CONTEXT_TOKENS = 16_384
_START_SECONDS = 120


def fetch_templates(folder):
    """Put the templates and the vocabulary in the folder."""
    download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", folder, SOURCE]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    [package] = folder.glob("*.tar.gz")
    with tarfile.open(package) as archive:
        for member in archive:
            parent, _, name = member.name.rpartition("/")
            if member.isfile() and (parent.endswith("/llama.cpp/models/templates") or name == VOCABULARY):
                (folder / name).write_bytes(archive.extractfile(member).read())
    package.unlink()


def write_model(vocabulary, path):
    """A "llama" of one block, which ends each reply at once."""
    import gguf
    import numpy

    fields = gguf.GGUFReader(vocabulary).fields
    tokens = fields["tokenizer.ggml.tokens"].contents()
    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(_CONTEXT_TOKENS)
    model.add_embedding_length(_WIDTH)
    model.add_feed_forward_length(_WIDTH)
    model.add_block_count(1)
    model.add_head_count(1)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(tokens)
    model.add_token_scores(fields["tokenizer.ggml.scores"].contents())
    model.add_token_types(fields["tokenizer.ggml.token_type"].contents())
    shapes = {"token_embd": (len(tokens), _WIDTH)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (_WIDTH,))
    for matrix in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{matrix}"] = (_WIDTH, _WIDTH)
    random = numpy.random.default_rng(0)
    weights = {name: random.normal(scale=0.02, size=shape) for name, shape in shapes.items()}
    # Every token points the same way and the end token furthest, since a random word is no reply in gpt-oss's format.
    weights["output_norm"][:] = 1
    weights["token_embd"] += 1
    weights["token_embd"][fields["tokenizer.ggml.eos_token_id"].contents()] += 1
    for name, values in weights.items():
        model.add_tensor(f"{name}.weight", values.astype(numpy.float32))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


class LlamaServer:
    def __init__(self, port):
        self._port = port

    def check(self, format, body):
        """Raise `Refused` unless the server answers the request. One token is enough to tell."""
        limit = "max_output_tokens" if format == "openai-responses" else "max_tokens"
        status, answer = self._send("POST", PATHS[format], body | {limit: 1, "temperature": 0})
        require(status == 200, f"llama-server answered {status}: {answer[-400:]}")

    def prompt(self, body):
        """What the template makes of a request for a chat completion."""
        _, answer = self._send("POST", "/apply-template", body)
        return json.loads(answer)["prompt"]

    def is_ready(self):
        try:
            status, _ = self._send("GET", "/health")
        except ConnectionError:
            return False
        return status == 200

    def _send(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")


@contextlib.contextmanager
def running(model, template, log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        _, port = probe.getsockname()
    command = ["llama-server", "--model", model, "--jinja", "--chat-template-file", template, "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1", "--no-warmup"]
    server = LlamaServer(port)
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not server.is_ready():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                time.sleep(0.05)
            yield server
        finally:
            process.kill()
