"""Credentials come from where each cloud's own tools keep them."""

import base64
import hashlib
import json
import socket
import subprocess
import time

import pytest
from fake_cloud import SECRET, FakeCloud, in_seconds

ROLE = "arn:aws:iam::123456789012:role/reader"
MACHINE = "/latest/meta-data/iam/security-credentials/"


@pytest.fixture
def cloud(tmp_path):
    with FakeCloud(tmp_path) as cloud:
        cloud.objects = {"cats/0.png": b"0", "dogs/1.png": b"1"}
        yield cloud


@pytest.fixture
def refusing_host():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{taken.getsockname()[1]}"


def index(cloud, scheme, **settings):
    return cloud.run("-m", "feedmill", "index", f"{scheme}://photos", **settings)


def callers(cloud, scheme, **settings):
    done = index(cloud, scheme, **settings)
    assert done.returncode == 0, done.stderr
    return set(cloud.callers)


def keys(name, seconds=3600, token="SessionToken"):
    return {
        "AccessKeyId": name,
        "SecretAccessKey": SECRET,
        token: "session",
        "Expiration": in_seconds(seconds),
    }


def serve_role(cloud, action, is_allowed):
    def assume(request):
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys("role").items())
        result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
        return f"<{action}Response>{result if is_allowed(request) else ''}</{action}Response>"

    cloud.services["/"] = assume


@pytest.mark.parametrize(
    ("scheme", "login", "public"),
    [
        ("s3", "aws configure", "AWS_SKIP_SIGNATURE"),
        ("gs", "gcloud auth", "GOOGLE_SKIP_SIGNATURE"),
        ("az", "az login", "AZURE_SKIP_SIGNATURE"),
    ],
)
def test_lack_of_credentials_is_told_without_retries_and_its_advice_works(
    cloud, refusing_host, scheme, login, public
):
    cloud.is_public = True
    addresses = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT", "IDENTITY_ENDPOINT"]
    machine = dict.fromkeys(addresses, f"http://{refusing_host}")
    machine |= dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], refusing_host)
    message = index(cloud, scheme, **machine).stderr
    assert all(
        words in message for words in [f"{scheme}://photos", "credentials", login, f"{public}=true"]
    ), message
    assert "within" not in message, "it waited for a timeout"
    assert callers(cloud, scheme, **machine, **{public: "true"}) == {""}


def test_a_profile_gives_keys_region_and_endpoint(cloud):
    cloud.region = "eu-north-1"
    cloud.write(".aws/credentials", f"[work]\naws_access_key_id=work\naws_secret_access_key={SECRET}\n")
    cloud.write(".aws/config", f"[profile work]\nregion=eu-north-1\nendpoint_url={cloud.url}\n")
    assert callers(cloud, "s3", AWS_PROFILE="work", AWS_ENDPOINT_URL=None, AWS_ACCESS_KEY_ID="") == {"work"}
    assert cloud.wrong_regions == 0


def test_a_profile_assumes_a_role(cloud):
    cloud.write(".aws/credentials", f"[base]\naws_access_key_id=base\naws_secret_access_key={SECRET}\n")
    cloud.write(".aws/config", f"[default]\nrole_arn={ROLE}\nsource_profile=base\n")
    serve_role(cloud, "AssumeRole", lambda request: "Credential=base/" in request.headers["authorization"])
    assert callers(cloud, "s3") == {"role+session"}


def test_a_pods_web_identity_assumes_a_role(cloud):
    serve_role(cloud, "AssumeRoleWithWebIdentity", lambda request: b"WebIdentityToken=pod" in request.body)
    token = cloud.write("token", "pod")
    assert callers(cloud, "s3", AWS_ROLE_ARN=ROLE, AWS_WEB_IDENTITY_TOKEN_FILE=token) == {"role+session"}


def test_a_single_sign_on_is_used(cloud):
    session = f"[sso-session work]\nsso_start_url={cloud.url}\nsso_region=us-east-1\n"
    cloud.write(
        ".aws/config", f"[default]\nsso_session=work\nsso_account_id=1\nsso_role_name=reader\n{session}"
    )
    login = {"accessToken": "login", "expiresAt": in_seconds(3600)}
    cloud.write(f".aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", json.dumps(login))
    role = {
        "secretAccessKey": SECRET,
        "sessionToken": "session",
        "expiration": int(time.time() + 3600) * 1000,
    }
    cloud.services["/federation/credentials"] = lambda request: {
        "roleCredentials": role | {"accessKeyId": request.headers["x-amz-sso_bearer_token"]}
    }
    assert callers(cloud, "s3") == {"login+session"}


def test_an_amazon_machines_identity_is_used(cloud):
    identity = keys("machine", token="Token") | {"Code": "Success"}
    cloud.services = {"/latest/api/token": "token", MACHINE: "reader", f"{MACHINE}reader": identity}
    assert callers(cloud, "s3") == {"machine+session"}


def test_an_amazon_containers_identity_is_used(cloud):
    cloud.services["/container"] = lambda request: keys(request.headers["authorization"], token="Token")
    settings = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.url}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": cloud.write("token", "pod"),
    }
    assert callers(cloud, "s3", **settings) == {"pod+session"}


def test_a_programs_credentials_are_renewed_when_they_expire(cloud):
    cloud.write("keys", json.dumps(keys("old", seconds=0) | {"Version": 1}))
    cloud.write("next", json.dumps(keys("new") | {"Version": 1}))
    cloud.write(".aws/config", f"[default]\ncredential_process=cat {cloud.home}/keys\n")
    script = """if True:
        import os, time, feedmill
        pipeline = feedmill.Pipeline({"images": feedmill.ops.decode(feedmill.IMAGE)})
        with feedmill.Loader(pipeline, "s3://photos/cats/"):
            os.rename(os.path.expanduser("~/next"), os.path.expanduser("~/keys"))
            time.sleep(1.1)
            feedmill.Loader(pipeline, "s3://photos/dogs/").close()
    """
    done = cloud.run("-c", script)
    assert done.returncode == 0, done.stderr
    assert cloud.callers[0] == "old+session"
    assert "new+session" in cloud.callers


def test_googles_identity_federation_is_used(cloud):
    account = {
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{cloud.url}/exchange",
        "credential_source": {"file": str(cloud.write("token", "pod"))},
    }
    cloud.write(".config/gcloud/application_default_credentials.json", json.dumps(account))
    token = {"token_type": "Bearer", "issued_token_type": "access_token", "expires_in": 3600}
    cloud.services["/exchange"] = lambda request: token | {"access_token": str(b"token=pod" in request.body)}
    assert callers(cloud, "gs") == {"True"}


def test_a_login_with_gcloud_is_used(cloud):
    login = {
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": "refresh",
    }
    login["token_uri"] = f"{cloud.url}/token"
    cloud.write(".config/gcloud/application_default_credentials.json", json.dumps(login))
    cloud.services["/token"] = {"access_token": "login", "token_type": "Bearer", "expires_in": 3600}
    assert callers(cloud, "gs") == {"login"}


def test_a_google_service_account_signs_its_own_token(cloud):
    key = subprocess.run(
        ["openssl", "genpkey", "-algorithm", "RSA"], check=True, capture_output=True, text=True
    )
    account = {"type": "service_account", "client_email": "reader", "private_key": key.stdout}
    file = cloud.write("account.json", json.dumps(account | {"private_key_id": "1", "project_id": "project"}))
    (token,) = callers(cloud, "gs", GOOGLE_APPLICATION_CREDENTIALS=file)
    assert json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["iss"] == "reader"


def test_a_google_machines_identity_is_used(cloud):
    cloud.services["/computeMetadata"] = {
        "access_token": "machine",
        "token_type": "Bearer",
        "expires_in": 3600,
    }
    assert callers(cloud, "gs") == {"machine"}


def test_an_azure_machines_identity_comes_before_a_login(cloud):
    expiry = int(time.time() + 3600)
    login = {"accessToken": "login", "tokenType": "Bearer", "expires_on": expiry}
    cloud.install("az", f"echo '{json.dumps(login)}'")
    assert callers(cloud, "az") == {"login"}
    cloud.callers.clear()
    token = {
        "access_token": "machine",
        "token_type": "Bearer",
        "expires_on": str(expiry),
        "resource": "storage",
    }
    cloud.services["/azure-machine"] = token
    assert callers(cloud, "az") == {"machine"}


@pytest.mark.parametrize("proof", ["AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_SECRET"])
def test_an_azure_applications_identity_is_used(cloud, proof):
    authority = FakeCloud(cloud.home)
    certificate = authority.use_tls()
    token = {"token_type": "Bearer", "expires_in": 3600, "ext_expires_in": 3600}
    authority.services["/tenant/"] = lambda request: token | {"access_token": str(b"=proof" in request.body)}
    settings = {
        proof: cloud.write("token", "proof") if "FILE" in proof else "proof",
        "AZURE_TENANT_ID": "tenant",
        "AZURE_CLIENT_ID": "client",
        "AZURE_AUTHORITY_HOST": f"https://{authority.host}",
        "SSL_CERT_FILE": certificate,
    }
    with authority:
        assert callers(cloud, "az", **settings) == {"True"}
