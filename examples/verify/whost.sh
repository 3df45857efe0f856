#!/bin/sh
# WEBHOOK_SECRET=... sh whost.sh TIMESTAMP SIGNATURE < body
set -eu
timestamp=$1 signature=$2

digest=$({ printf '%s.' "$timestamp"; cat; } | openssl dgst -sha256 -hmac "$WEBHOOK_SECRET" -r)
[ "sha256=${digest%% *}" = "$signature" ] || { echo "wrong signature" >&2; exit 1; }
age=$(($(date +%s) - timestamp))
[ "${age#-}" -le 300 ] || { echo "the timestamp is $age s off" >&2; exit 1; }
echo verified
