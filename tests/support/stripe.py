"""A stand-in for Stripe on loopback: the API that a shop calls, Checkout's page, and signed webhooks.

Parameters are checked against the SDK's own types, and against the rules that its docstrings state.
"""

import hashlib
import hmac
import html
import json
import re
import secrets
import sys
import threading
import time
import typing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import stripe
import typing_extensions
from stripe.params import DisputeListParams, RefundListParams
from stripe.params.checkout import SessionCreateParams, SessionListParams, SessionRetrieveParams

API_KEY = "sk_test_" + "k" * 24
WEBHOOK_SECRET = "whsec_" + "w" * 32
_OF_THE_SDK = set(stripe.RequestOptions.__annotations__)  # options that it never sends as parameters


class Refused(Exception):
    def __init__(self, message, status=400):
        self.status, self.body = status, {"error": {"type": "invalid_request_error", "message": message}}


def _need(condition, message, status=400):
    if not condition:
        raise Refused(message, status)


def _nested(pairs):
    """`a[0][b]=c` as dicts; a list is one whose keys are numbers."""
    whole = {}
    for name, value in pairs:
        *path, last = re.findall(r"[^\[\]]+", name)
        node = whole
        for step in path:
            node = node.setdefault(step, {})
        node[last] = value
    return whole


def _check(value, kind, place, module):
    """Refuses what one of the SDK's types for parameters does not allow."""
    if isinstance(kind, str | typing.ForwardRef):
        kind = eval(getattr(kind, "__forward_arg__", kind), vars(typing) | vars(module))
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.NotRequired:
        _check(value, arguments[0], place, module)
    elif origin is list:
        _need(isinstance(value, dict) and all(map(str.isdigit, value)), f"Invalid array: {place}")
        for index, item in value.items():
            _check(item, arguments[0], f"{place}[{index}]", module)
    elif typing_extensions.is_typeddict(kind):
        _need(isinstance(value, dict), f"Invalid object: {place}")
        fields = {name: each for name, each in kind.__annotations__.items() if name not in _OF_THE_SDK}
        for name in fields.keys() - value.keys():
            _need("NotRequired" in str(fields[name]), f"Missing required param: {place}[{name}]")
        for name, item in value.items():
            _need(name in fields, f"Received unknown parameter: {place}[{name}]")
            _check(item, fields[name], f"{place}[{name}]", sys.modules[kind.__module__])
    elif kind is int:
        _need(re.fullmatch(r"-?\d+", str(value)), f"Invalid integer: {place}")
    elif kind is bool:
        _need(value in ("true", "false"), f"Invalid boolean: {place}")
    elif kind is str:
        _need(isinstance(value, str) and value, f"Invalid string: {place}")


def signature(body, secret=WEBHOOK_SECRET, age=0):
    at = int(time.time()) - age
    return f"t={at},v1={hmac.new(secret.encode(), b'%d.%b' % (at, body), hashlib.sha256).hexdigest()}"


class StripeStandIn(ThreadingHTTPServer):
    """Use it in a `with`. Each change makes an event, which waits in `events` until it is delivered."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.events, self.replies = {}, [], {}
        self.endpoint = None  # the webhook's address
        self.is_down = False
        self.before_answer = lambda path: None
        self._http = httpx.Client(verify=False, timeout=60)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.close()
        self.shutdown()
        self.server_close()

    def config(self, monkeypatch, **keys):
        """The `[payments]` table for it."""
        monkeypatch.setenv("STRIPE_KEY", API_KEY)
        monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", WEBHOOK_SECRET)
        names = {"api_key_env": "STRIPE_KEY", "webhook_secret_env": "STRIPE_WEBHOOK_SECRET"}
        return {"stripe": {**names, "base_url": self.url, **keys}}

    def all(self, kind, **fields):
        """Newest first."""
        found = (each for each in reversed(self.objects.values()) if each["object"] == kind)
        return [each for each in found if all(each[name] == value for name, value in fields.items())]

    def session_at(self, url):
        return self.objects[re.search(r"cs_test_\w+", url)[0]]

    def _add(self, prefix, kind, **fields):
        name = f"{prefix}_{secrets.token_hex(12)}"
        self.objects[name] = {"id": name, "object": kind, "livemode": False, **fields}
        return self.objects[name]

    def _tell(self, kind, subject):
        event = {"id": f"evt_{secrets.token_hex(12)}", "object": "event", "api_version": stripe.api_version}
        event |= {"created": int(time.time()), "type": kind, "data": {"object": subject}}
        self.events.append(json.dumps(event, indent=2).encode())

    def send(self, body, header=None):
        headers = {"content-type": "application/json; charset=utf-8"}
        headers["stripe-signature"] = signature(body) if header is None else header
        return self._http.post(self.endpoint, content=body, headers=headers)

    def deliver(self):
        while self.events:
            self.send(self.events.pop(0)).raise_for_status()

    def create_session(self, asked):
        _need(asked.get("mode") == "payment", "Only `payment` mode takes a price that does not recur")
        for name in ("success_url", "line_items"):
            _need(name in asked, f"Missing required param: {name}")
        for name in asked.keys() & {"success_url", "cancel_url"}:
            _need(re.fullmatch(r"https?://[!-~]+", asked[name]), f"Not a valid URL: {name}")
        _need(len(asked.get("client_reference_id", "")) <= 200, "client_reference_id is too long")
        _need(
            re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", asked.get("customer_email", "a@b.c")),
            "Invalid email address",
        )
        items = asked["line_items"].values()
        _need(
            all({"quantity", "price_data"} <= each.keys() for each in items),
            "An item needs a quantity and a price",
        )
        _need(all("product_data" in each["price_data"] for each in items), "A price needs a product")
        [currency] = {each["price_data"]["currency"] for each in items}
        total = sum(int(each["quantity"]) * int(each["price_data"]["unit_amount"]) for each in items)
        _need(50 <= total <= 99_999_999, "The total must be from $0.50 to $999,999.99")
        kept = ("mode", "success_url", "cancel_url", "client_reference_id", "customer_email")
        session = self._add("cs_test", "checkout.session", **{name: asked.get(name) for name in kept})
        session |= {"status": "open", "payment_status": "unpaid", "payment_intent": None}
        session |= {
            "amount_total": total,
            "currency": currency,
            "url": f"{self.url}/c/pay/{session['id']}#fid",
        }
        return session

    def pay(self, session, *, by_bank=False):
        """A card pays at once. A bank's money comes with `clear`."""
        assert session["status"] == "open"
        intent = self._add("pi", "payment_intent", status="processing", latest_charge=None)
        session |= {"status": "complete", "payment_intent": intent["id"], "url": None}
        if not by_bank:
            self._charge(session)
        self._tell("checkout.session.completed", session)
        return session

    def _charge(self, session):
        charge = self._add(
            "ch", "charge", amount=session["amount_total"], payment_intent=session["payment_intent"]
        )
        charge["receipt_url"] = f"{self.url}/receipts/{charge['id']}"
        self.objects[session["payment_intent"]] |= {"status": "succeeded", "latest_charge": charge["id"]}
        session["payment_status"] = "paid"
        self._tell("charge.succeeded", charge)

    def clear(self, session, *, succeeds=True):
        if succeeds:
            self._charge(session)
        else:
            self.objects[session["payment_intent"]]["status"] = "requires_payment_method"
        self._tell(f"checkout.session.async_payment_{'succeeded' if succeeds else 'failed'}", session)

    def expire(self, session):
        assert session["status"] == "open"
        session |= {"status": "expired", "url": None}
        self._tell("checkout.session.expired", session)

    def _against(self, session, prefix, kind, cents, status):
        assert session["payment_status"] == "paid"
        intent = self.objects[session["payment_intent"]]
        fields = {
            "payment_intent": intent["id"],
            "charge": intent["latest_charge"],
            "currency": session["currency"],
        }
        return self._add(prefix, kind, amount=cents or session["amount_total"], status=status, **fields)

    def refund(self, session, cents=None):
        earlier = self.all("refund", payment_intent=session["payment_intent"], status="succeeded")
        refund = self._against(session, "re", "refund", cents, "succeeded")
        assert sum(each["amount"] for each in (refund, *earlier)) <= session["amount_total"]
        self._tell("refund.created", refund)
        return refund

    def fail_refund(self, refund):
        refund["status"] = "failed"
        self._tell("refund.failed", refund)

    def dispute(self, session, status="needs_response"):
        dispute = self._against(session, "du", "dispute", None, status)
        dispute["balance_transactions"] = (
            [{"amount": -dispute["amount"]}] if status == "needs_response" else []
        )
        self._tell("charge.dispute.created", dispute)
        return dispute

    def close_dispute(self, dispute, status):
        dispute["status"] = status
        if status == "won":
            dispute["balance_transactions"].append({"amount": dispute["amount"]})
        self._tell("charge.dispute.closed", dispute)

    def expanded(self, subject, path):
        name, _, rest = path.partition(".")
        _need(name in ("payment_intent", "latest_charge") and name in subject, f"Cannot expand {name}")
        inner = self.objects.get(subject[name])
        return subject | {name: self.expanded(inner, rest) if inner and rest else inner}

    def listed(self, kind, asked, path):
        limit = int(asked.get("limit", 10))
        _need(1 <= limit <= 100, "limit must be from 1 to 100")
        _need(asked["payment_intent"] in self.objects, "No such payment_intent")
        found = self.all(kind, payment_intent=asked["payment_intent"])
        if after := asked.get("starting_after"):
            found = found[found.index(self.objects[after]) + 1 :]
        return {"object": "list", "url": path, "data": found[:limit], "has_more": len(found) > limit}

    def answer(self, method, path, asked, headers):
        _need(not self.is_down, "Something went wrong", 500)
        _need(headers["authorization"] == f"Bearer {API_KEY}", "Invalid API Key provided: sk_test_****", 401)
        _need(headers["stripe-version"] == stripe.api_version, "Invalid Stripe API version")
        lists = {
            "/v1/checkout/sessions": ("checkout.session", SessionListParams),
            "/v1/refunds": ("refund", RefundListParams),
            "/v1/disputes": ("dispute", DisputeListParams),
        }
        if (method, path) == ("POST", "/v1/checkout/sessions"):
            _need(headers["content-type"] == "application/x-www-form-urlencoded", "Invalid content type")
            _check(asked, SessionCreateParams, "", None)
            key = headers["idempotency-key"] or secrets.token_hex()
            if key not in self.replies:
                self.replies[key] = asked, self.create_session(asked)
            _need(self.replies[key][0] == asked, "An idempotency key was used with other parameters")
            return self.replies[key][1]
        _need(method == "GET", "Unrecognized request URL", 404)
        if path in lists:
            _check(asked, lists[path][1], "", None)
            return self.listed(lists[path][0], asked, path)
        session = self.objects.get(path.removeprefix("/v1/checkout/sessions/"))
        _need(session, "No such checkout.session", 404)
        _check(asked, SessionRetrieveParams, "", None)
        for each in asked.get("expand", {}).values():
            session = self.expanded(session, each)
        return session


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, text, media_type, **headers):
        self.send_response(status)
        for name, value in {"content-type": media_type, "stripe-should-retry": "false", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        if url.path.startswith("/c/pay/"):
            return self._checkout_page(self.server.session_at(url.path))
        asked = _nested(parse_qsl(body or url.query, keep_blank_values=True))
        try:
            status, text = 200, json.dumps(self.server.answer(self.command, url.path, asked, self.headers))
        except Refused as refused:
            status, text = refused.status, json.dumps(refused.body)
        self.server.before_answer(url.path)
        return self._send(status, text, "application/json")

    do_POST = do_GET

    def _checkout_page(self, session):
        """Paying sends no webhook by itself, so a test can see the page that waits for one."""
        if self.command == "POST":
            self.server.pay(session)
            back = session["success_url"].replace("{CHECKOUT_SESSION_ID}", session["id"])
            return self._send(303, "", "text/html", location=back)
        page = f"""<!doctype html><title>Checkout</title><p>{html.escape(session["customer_email"] or "")}</p>
            <form method="post"><button>Pay ${session["amount_total"] / 100:.2f}</button></form>"""
        return self._send(200, page, "text/html")
