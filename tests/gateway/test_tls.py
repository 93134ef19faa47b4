"""boto3 sends a Bedrock API key only over TLS, so the server speaks it."""

import ipaddress
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from askonce import ConfigError
from askonce.config.load import load_settings
from askonce.proxy import server
from tests.gateway.support import QUESTION, user


def write_certificate(path):
    """With its key in the same file."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256()).public_bytes(pem)
    path.write_bytes(
        certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(path)


@contextmanager
def serving(store, provider, *flags):
    """It must stop in good order, and without the half minute that a TLS session may wait for its client."""
    command = [sys.executable, "-m", "askonce", "serve", "--port", "0", "--store", store]
    command += ["--upstream", f"bedrock=anthropic:{provider.url}", *flags]
    env = os.environ | {"ASKONCE_EMBEDDER": "off"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"https?://\S+", process.stdout.readline())[0]
            process.terminate()
            assert process.wait(25) == 0
        finally:
            process.kill()


def test_boto3_is_cached_with_a_bedrock_api_key(provider, store, tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "tls.pem")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ABSK-test")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):  # so that boto3 looks for no others; the API key wins
        monkeypatch.setenv(name, "unused")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving(store, provider, "--tls-cert", certificate) as url:
        client = boto3.Session().client(
            "bedrock-runtime", "us-east-1", verify=certificate, endpoint_url=f"{url}/u/bedrock"
        )
        asked = {
            "modelId": "anthropic.stand-in",
            "body": json.dumps({"max_tokens": 99, "messages": [user(QUESTION)]}),
        }
        assert b"answer 1" in client.invoke_model(**asked)["body"].read()
        events = client.invoke_model_with_response_stream(**asked)["body"]
        assert any(b"answer 1" in event["chunk"]["bytes"] for event in events)
    client.close()  # so its connection was open, and idle, as the server stopped
    assert [request.headers["authorization"] for request in provider.requests] == ["Bearer ABSK-test"]


@pytest.mark.parametrize("tls", [False, True])
def test_the_images_health_check_passes_while_the_server_is_ready(provider, store, tmp_path, tls):
    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    _, *words = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", dockerfile)[1])

    def check(url):
        env = os.environ | {"ASKONCE_PORT": url.rpartition(":")[2]}
        return subprocess.run([sys.executable, *words], env=env, capture_output=True, timeout=60).returncode

    with serving(store, provider, *["--tls-cert", write_certificate(tmp_path / "tls.pem")] * tls) as url:
        assert any(check(url) == 0 for _ in range(20))
    provider.script(503)  # as a server answers while its models load
    assert check(provider.url) == 1


def test_a_config_file_names_the_certificate_from_its_own_folder(tmp_path):
    (file := tmp_path / "tls.toml").write_text('tls_cert = "cert.pem"\ntls_key = "key.pem"\n')
    settings = load_settings({"config": file})
    assert (settings.tls_cert, settings.tls_key) == (str(tmp_path / "cert.pem"), str(tmp_path / "key.pem"))


@pytest.mark.parametrize("setting", ["tls_cert", "tls_key"])
def test_files_that_are_no_certificate_are_refused(setting, provider, monkeypatch):
    monkeypatch.setattr("askonce.proxy.logs.configure", lambda level: None)  # it would replace pytest's handlers
    with pytest.raises(ConfigError, match="must name a certificate"):
        server.serve({setting: __file__, "port": 0, "openai_upstream": provider.url}, print)
