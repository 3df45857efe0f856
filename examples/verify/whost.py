# WEBHOOK_SECRET=... python3 whost.py
import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = os.environ["WEBHOOK_SECRET"]


def is_authentic(body: bytes, timestamp: str, signature: str, secret: str) -> bool:
    mac = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256")
    expected = f"sha256={mac.hexdigest()}"
    return (
        hmac.compare_digest(expected.encode(), signature.encode())
        and abs(time.time() - int(timestamp)) <= 300
    )


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        timestamp = self.headers.get("X-WHost-Webhook-Timestamp", "")
        signature = self.headers.get("X-WHost-Webhook-Signature", "")
        if not is_authentic(body, timestamp, signature, SECRET):
            self.send_error(401)
            return
        event = json.loads(body)
        print("verified", event["event"], event["id"], file=sys.stderr)
        self.send_response(204)
        self.end_headers()


port = int(os.environ.get("PORT", "9000"))
ThreadingHTTPServer(("127.0.0.1", port), Receiver).serve_forever()
