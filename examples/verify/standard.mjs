// standard:          WEBHOOK_SECRET=whsec_... node standard.mjs
// standard-ed25519:  WEBHOOK_PUBLIC_KEY=whpk_... WEBHOOK_ENDPOINT_ID=whk_... node standard.mjs
// hadi:              WEBHOOK_JWKS_URL=https://.../jwks.json node standard.mjs
import { createHash, createHmac, createPublicKey, timingSafeEqual, verify } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const { WEBHOOK_SECRET, WEBHOOK_PUBLIC_KEY, WEBHOOK_ENDPOINT_ID, WEBHOOK_JWKS_URL } = process.env;

/** @type {import("node:crypto").JsonWebKey[]} */
let keySet = [];
let fetchedAt = 0;

/**
 * The key set is kept for an hour. An unknown key id fetches it sooner, at most every 10 s.
 * @param {string} url
 * @param {unknown} keyId
 * @returns {Promise<import("node:crypto").KeyObject[]>}
 */
async function es256Keys(url, keyId) {
  const maxAge = keySet.some((key) => key.kid === keyId) ? 3_600_000 : 10_000;
  if (Date.now() - fetchedAt > maxAge) {
    const response = await fetch(url);
    keySet = /** @type {{keys: typeof keySet}} */ (await response.json()).keys;
    fetchedAt = Date.now();
  }
  return keySet.filter((key) => key.kty === "EC").map((key) => createPublicKey({ key, format: "jwk" }));
}

/**
 * @param {Buffer} body
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @returns {Promise<boolean>}
 */
async function isAuthentic(body, headers) {
  const timestamp = headers["webhook-timestamp"];
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300)) return false;
  const content = Buffer.concat([Buffer.from(`${headers["webhook-id"]}.${timestamp}.`), body]);
  const keys = WEBHOOK_JWKS_URL ? await es256Keys(WEBHOOK_JWKS_URL, headers["webhook-key-id"]) : [];

  // There are two signatures during a rotation, and one good one is enough.
  return String(headers["webhook-signature"]).split(" ").some((entry) => {
    const [label, encoded = ""] = entry.split(",");
    const signature = Buffer.from(encoded, "base64");
    if (label === "v1" && WEBHOOK_SECRET) {
      const key = Buffer.from(WEBHOOK_SECRET.replace("whsec_", ""), "base64");
      const expected = createHmac("sha256", key).update(content).digest();
      return signature.length === expected.length && timingSafeEqual(signature, expected);
    }
    if (label === "v2a" && WEBHOOK_PUBLIC_KEY) {
      const x = Buffer.from(WEBHOOK_PUBLIC_KEY.replace("whpk_", ""), "base64").toString("base64url");
      const key = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
      const digest = createHash("sha256").update(`${WEBHOOK_ENDPOINT_ID}.`).update(content).digest();
      return verify(null, digest, key, signature);
    }
    return label === "es256" && signature.length === 64
      && keys.some((key) => verify("sha256", content, { key, dsaEncoding: "ieee-p1363" }, signature));
  });
}

createServer(async (request, response) => {
  try {
    const body = await buffer(request);
    if (!(await isAuthentic(body, request.headers))) {
      response.writeHead(401).end();
      return;
    }
    const event = JSON.parse(body.toString());
    console.error(`verified ${event.type} ${event.id}`);
    response.writeHead(204).end();
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
}).listen(Number(process.env.PORT ?? 9000), "127.0.0.1");
