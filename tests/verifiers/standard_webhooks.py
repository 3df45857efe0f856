"""Judges one delivery with the official library. Argument: the case, as JSON."""

import json
import sys

from standardwebhooks import Webhook, WebhookAsymmetric, WebhookVerificationError

case = json.loads(sys.argv[1])
key = case["key"]
verifier = (
    WebhookAsymmetric(case["endpoint_id"], [key])
    if key.startswith("whpk_")
    else Webhook(key)
)
try:
    verifier.verify(case["body"], case["headers"])
    print("true")
except WebhookVerificationError:
    print("false")
