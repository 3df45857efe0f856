// Judges one delivery with Node's own crypto. Argument: the case, as JSON.
import { Buffer } from "node:buffer";
import { createPublicKey, verify } from "node:crypto";
import process from "node:process";

const { keys, headers, body } = JSON.parse(process.argv[2]);
const jwk = keys.find((key) => key.kid === headers["webhook-key-id"]);
const content = `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`;

function isValid(entry) {
  const [label, signature] = entry.split(",");
  const key = createPublicKey({ key: jwk, format: "jwk" });
  return (
    label === "es256" &&
    verify(
      "sha256",
      Buffer.from(content),
      { key, dsaEncoding: "ieee-p1363" },
      Buffer.from(signature, "base64"),
    )
  );
}

const signatures = headers["webhook-signature"].split(" ");
process.stdout.write(String(jwk !== undefined && signatures.some(isValid)));
