"""People who are signed in without a browser, and an OpenID provider that issues whatever it is told to."""

import base64
import hashlib
import json
import re
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from .console import Visitor, field
from .gateway import Customer

SCIM_TOKEN = "scim-token-" + "s" * 32
CLIENT_SECRET = "client-secret-" + "c" * 32


def address():
    return f"person-{uuid.uuid4().hex[:8]}@example.com"


def records(deployment, *command):
    return [json.loads(line) for line in deployment.run(*command, "--json").splitlines()]


def secret_in(page):
    return re.search(r"sk-tw-[0-9a-f]{48}", page.text)[0]


class Person(Visitor):
    """Invited by the command line, and signed in with the link that it printed."""

    def __init__(self, deployment, *options, email=None):
        super().__init__(deployment)
        self.deployment, self.email = deployment, email or address()
        link = deployment.run("users", "invite", self.email, "--print", *options)
        self.csrf = field(self.post("/console/sign-in/link", data={"token": link}), "csrf_token")
        self.id = self.record()["id"]

    def record(self):
        return records(self.deployment, "users", "list", "--find", self.email)[0]

    def new_key(self, team, **fields):
        page = self.submit(f"/console/teams/{team}/own-keys", **fields)
        return with_id(Customer(self.deployment, team, secret_in(page)))


def with_id(customer):
    customer.id = records(customer.deployment, "keys", "list", "--find", customer.key[:12])[0]["id"]
    return customer


def scim_client(deployment):
    headers = {
        "authorization": f"Bearer {SCIM_TOKEN}",
        "content-type": "application/scim+json; charset=utf-8",
    }
    client = httpx.Client(base_url=f"{deployment.url}/scim/v2", headers=headers, verify=False, timeout=60)
    deployment.clients.append(client)
    return client


def patch_of(*operations):
    return {"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": list(operations)}


class ScriptedProvider(ThreadingHTTPServer):
    """Signs in whoever `claims` describes. It checks the client's secret and PKCE, and takes a code once."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = rsa.generate_private_key(65537, 2048)
        self.codes = {}
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.claims, self.userinfo, self.userinfo_status = {}, {}, 200
        self.sign = lambda claims: jwt.encode(claims, self.key, "RS256", {"kid": "one"})

    def stop(self):
        self.shutdown()
        self.server_close()

    def config(self, **keys):
        return {"issuer": self.url, "client_id": "tollway", "client_secret_env": "OIDC_SECRET", **keys}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), uuid.uuid4().hex
            provider.codes[code] = asked
            self._answer(
                {},
                303,
                location=f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}",
            )
        elif url.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self._answer({"keys": [key | {"kid": "one"}]})
        elif url.path == "/userinfo":
            self._answer({"sub": provider.claims["sub"], **provider.userinfo}, provider.userinfo_status)
        else:
            paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            paths["userinfo_endpoint"] = "userinfo"
            self._answer(
                {"issuer": provider.url} | {name: f"{provider.url}/{path}" for name, path in paths.items()}
            )

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        asked = provider.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        if (
            self.headers["authorization"]
            != f"Basic {base64.b64encode(f'tollway:{CLIENT_SECRET}'.encode()).decode()}"
        ):
            return self._answer({"error": "invalid_client"}, 401)
        if asked.get("code_challenge") != challenge.decode().rstrip("="):
            return self._answer({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {
            "iss": provider.url,
            "aud": "tollway",
            "iat": now,
            "exp": now + 300,
            "nonce": asked["nonce"],
        }
        claims = {name: value for name, value in (claims | provider.claims).items() if value is not None}
        return self._answer({"id_token": provider.sign(claims), "access_token": "access"})
