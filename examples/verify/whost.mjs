// WEBHOOK_SECRET=... node whost.mjs
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * @param {Buffer} body
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {string} secret
 * @returns {boolean}
 */
function isAuthentic(body, headers, secret) {
  const timestamp = String(headers["x-whost-webhook-timestamp"]);
  const given = Buffer.from(String(headers["x-whost-webhook-signature"]));
  const mac = createHmac("sha256", secret).update(`${timestamp}.`).update(body);
  const expected = Buffer.from(`sha256=${mac.digest("hex")}`);
  const fresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300;
  return fresh && given.length === expected.length && timingSafeEqual(given, expected);
}

const secret = process.env.WEBHOOK_SECRET;
if (!secret) throw new Error("Set WEBHOOK_SECRET.");

createServer(async (request, response) => {
  const body = await buffer(request).catch(() => null);
  if (!body || !isAuthentic(body, request.headers, secret)) {
    response.writeHead(401).end();
    return;
  }
  const event = JSON.parse(body.toString());
  console.error(`verified ${event.event} ${event.id}`);
  response.writeHead(204).end();
}).listen(Number(process.env.PORT ?? 9000), "127.0.0.1");
