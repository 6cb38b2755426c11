"""One server on loopback that plays S3, Google's and Azure's stores, WebDAV, and all that hands out credentials."""

import base64
import hashlib
import hmac
import json
import os
import re
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

SECRET = base64.b64encode(b"only for tests").decode()
DATE = "Fri, 01 Jan 2021 00:00:00 GMT"
SETTINGS = re.compile(r"(AWS|GOOGLE|GCE|AZURE|IDENTITY|MSI|IMDS)_.*|.*_PROXY", re.IGNORECASE)


class FakeCloud(ThreadingHTTPServer):
    """Its one bucket is `photos`."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.home = home
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.objects = {}
        # More headers of each object. `None` leaves one out.
        self.headers = {}
        self.region = "us-east-1"
        # Where a refusal names the region: "header", "body" or "bucket".
        self.names_region_in = "header"
        self.wrong_regions = 0
        self.is_public = False
        # The identity of each request that the store let in.
        self.callers = []
        # Answers by the start of their path. Each is text or JSON, or a function of the request that gives one.
        self.services = {}
        for program in ["az", "azd"]:
            self.install(program, "echo Please log in >&2; exit 1")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def write(self, path, text):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def install(self, program, script):
        self.write(f"bin/{program}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def use_tls(self):
        """Gives the certificate."""
        certificate = self.home / "certificate.pem"
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem"
        )
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        command = ["openssl", *request.split(), *extensions.split(), "-out", certificate]
        subprocess.run(command, cwd=self.home, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, self.home / "key.pem")
        self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        return certificate

    def run(self, *arguments, **settings):
        """Runs Python with no credentials, and with every address that a library might ask pointing here."""
        variables = {name: value for name, value in os.environ.items() if not SETTINGS.fullmatch(name)}
        addresses = """
            AWS_ENDPOINT_URL AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL_SSO AWS_ENDPOINT_URL_SSO_OIDC
            AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_METADATA_ENDPOINT GOOGLE_BASE_URL AZURE_STORAGE_ENDPOINT
            AZURE_AUTHORITY_HOST HTTP_PROXY HTTPS_PROXY
        """
        variables |= dict.fromkeys(addresses.split(), self.url) | {
            "GCE_METADATA_HOST": self.host,
            "GCE_METADATA_IP": self.host,
            "IDENTITY_ENDPOINT": f"{self.url}/azure-machine",
            "IDENTITY_HEADER": "test",
            "AZURE_STORAGE_ACCOUNT_NAME": "account",
            "NO_PROXY": "127.0.0.1",
            "HOME": self.home,
            "PATH": f"{self.home}/bin:{os.environ['PATH']}",
        }
        variables = {name: str(value) for name, value in (variables | settings).items() if value is not None}
        # Azure's library has no setting for a virtual machine's address, and asks it unless both are there.
        assert {"IDENTITY_ENDPOINT", "IDENTITY_HEADER"} <= variables.keys()
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=100, check=False
        )


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        cloud, target = self.server, urlsplit(self.path)
        self.query = dict(parse_qsl(target.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = unquote(target.path, errors="surrogateescape")
        if not path.startswith("/photos"):
            return self.serve(path)
        key = path.removeprefix("/photos").removeprefix("/")
        if not self.admits(target.path):
            return None
        if self.command == "PROPFIND":
            return self.list_for_webdav(key.rstrip("/") + "/")
        if "list-type" in self.query or "comp" in self.query:
            return self.list()
        if key not in cloud.objects:
            return self.send(404)
        content, headers = cloud.objects[key], {"etag": '"1"', "last-modified": DATE} | cloud.headers
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("range", "")):
            headers["content-range"] = f"bytes {wanted[1]}-{wanted[2]}/{len(content)}"
            return self.send(206, content[int(wanted[1]) : int(wanted[2]) + 1], headers)
        return self.send(200, content, headers)

    do_GET = do_HEAD = do_PUT = do_POST = do_PROPFIND = answer

    def send(self, status, content=b"", headers=None):
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        for name, value in ({"content-length": len(content)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            # A loader that closes drops what it was fetching ahead.
            with suppress(ConnectionError):
                self.wfile.write(content)

    def serve(self, path):
        start = max(
            (start for start in self.server.services if path.startswith(start)), key=len, default=None
        )
        if start is None:
            return self.send(400 if path == "/azure-machine" else 404)
        content = self.server.services[start]
        content = content(self) if callable(content) else content
        headers = {"x-aws-ec2-metadata-token-ttl-seconds": 21600}
        return self.send(200, content if isinstance(content, str) else json.dumps(content), headers)

    def admits(self, path):
        cloud = self.server
        scheme, _, proof = self.headers.get("authorization", "").partition(" ")
        if scheme == "AWS4-HMAC-SHA256":
            fields = dict(field.split("=") for field in proof.split(", "))
            caller, scope = fields["Credential"].split("/", 1)
            if scope.split("/")[1] != cloud.region:
                return self.refuse_region()
            is_valid = fields["Signature"] == self.amazon_signature(path, scope, fields["SignedHeaders"])
            caller = "+".join([caller, *self.headers.get_all("x-amz-security-token", [])])
        elif scheme == "SharedKey":
            caller, is_valid = "key", proof == f"account:{self.azure_signature(path)}"
        else:
            caller, is_valid = proof, scheme == "Bearer" or cloud.is_public
        if is_valid:
            cloud.callers.append(caller)
        else:
            self.send(403, headers={"x-amz-bucket-region": cloud.region} if path == "/photos" else {})
        return is_valid

    def refuse_region(self):
        cloud = self.server
        cloud.wrong_regions += 1
        if cloud.names_region_in == "header":
            return self.send(301, headers={"x-amz-bucket-region": cloud.region})
        region = f"<Region>{cloud.region}</Region>" if cloud.names_region_in == "body" else ""
        return self.send(400, f"<Error>{region}</Error>")

    def amazon_signature(self, path, scope, names):
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(self.query.items()))
        headers = "".join(f"{name}:{self.headers[name]}\n" for name in names.split(";"))
        request = [
            self.command,
            quote(unquote(path)),
            query,
            headers,
            names,
            hashlib.sha256(self.body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
        key = f"AWS4{SECRET}".encode()
        for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{self.headers['x-amz-date']}\n{scope}\n{digest}"]:
            key = hmac.digest(key, text.encode(), "sha256")
        return key.hex()

    def azure_signature(self, path):
        date = "" if "x-ms-date" in self.headers else self.headers["date"]
        lines = [self.command, *[""] * 5, date, *[""] * 4, self.headers.get("range", "")]
        lines += sorted(f"{name}:{value}" for name, value in self.headers.items() if name.startswith("x-ms-"))
        lines += [f"/account{path}", *(f"{name}:{value}" for name, value in sorted(self.query.items()))]
        signature = hmac.digest(base64.b64decode(SECRET), "\n".join(lines).encode(), "sha256")
        return base64.b64encode(signature).decode()

    def below(self, prefix, is_flat):
        """The sizes of the objects, and the prefixes."""
        sizes, prefixes = {}, set()
        for key, content in sorted(self.server.objects.items()):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and not is_flat:
                prefixes.add(prefix + folder + slash)
            elif key.startswith(prefix):
                sizes[key] = len(content)
        return sizes, sorted(prefixes)

    def list(self):
        sizes, prefixes = self.below(self.query.get("prefix", ""), "delimiter" not in self.query)
        if "comp" in self.query:
            page = "\ufeff<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>"
            folder = "<BlobPrefix><Name>{}</Name></BlobPrefix>"
            entry = (
                f"<Blob><Name>{{}}</Name><Properties><Last-Modified>{DATE}</Last-Modified><Etag>1</Etag>"
                "<Content-Length>{}</Content-Length><Content-Type/></Properties></Blob>"
            )
        else:
            page = "<ListBucketResult>{}</ListBucketResult>"
            folder = "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>"
            entry = (
                '<Contents><Key>{}</Key><LastModified>2021-01-01T00:00:00Z</LastModified><ETag>"1"</ETag>'
                "<Size>{}</Size></Contents>"
            )
        entries = [entry.format(as_xml(key), size) for key, size in sizes.items()]
        self.send(200, page.format("".join(entries + [folder.format(as_xml(prefix)) for prefix in prefixes])))

    def list_for_webdav(self, prefix):
        sizes, prefixes = self.below(prefix, self.headers["depth"] != "1")
        entries = [
            f"<D:response><D:href>/photos/{quote(key, errors='surrogateescape')}</D:href><D:propstat><D:prop>"
            f"<D:getlastmodified>{DATE}</D:getlastmodified><D:getcontentlength>{sizes.get(key, 0)}"
            f"</D:getcontentlength><D:resourcetype>{'' if key in sizes else '<D:collection/>'}</D:resourcetype>"
            "</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response>"
            for key in [*sizes, *prefixes]
        ]
        self.send(207, f'<D:multistatus xmlns:D="DAV:">{"".join(entries)}</D:multistatus>')


def as_xml(key):
    return re.sub(r"[\x00-\x1f]", lambda letter: f"&#x{ord(letter[0]):x};", escape(key))


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
