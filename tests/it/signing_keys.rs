//! The server's own keys: the public key set and rotation.

use base64::prelude::*;

use crate::support::*;

pub fn next_request(server: &Server, receiver: &Receiver) -> Request {
    receiver.wait_for_event(&server.publish("account.created", json!({})))
}

fn rotate(server: &Server, body: Value) {
    server.post(ROTATE_SIGNING_KEY, body).data(200);
}

#[test]
fn the_key_set_is_public_holds_nothing_private_and_survives_a_restart() {
    let mut server = Server::start();
    let keys = server.key_set();
    assert_eq!(keys.len(), 2);
    for key in &keys {
        assert_eq!(key["use"], "webhook");
        assert_eq!(key.get("d"), None);
        let x = BASE64_URL_SAFE_NO_PAD.decode(text(&key["x"])).unwrap();
        assert_eq!(x.len(), 32);
    }
    assert_ne!(text(&keys[0]["kid"]), text(&keys[1]["kid"]));
    assert_eq!(server.ec_keys()[0]["crv"], "P-256");
    let well_known = server.call("GET", "/.well-known/jwks.json").anonymous();
    assert_eq!(well_known.send().json["keys"], json!(keys));
    assert_eq!(server.list(SIGNING_KEYS).len(), 2);

    server.crash_and_restart();
    assert_eq!(server.key_set(), keys);
    assert_ne!(Server::start().ec_keys(), server.ec_keys());
}

#[test]
fn an_ed25519_signature_is_bound_to_its_endpoint_and_its_key_is_in_the_set() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let endpoint = server.register(&receiver.url(), json!({"profile": "standard-ed25519"}));
    let public_key = text(&endpoint.data["public_key"]);
    let request = next_request(&server, &receiver);
    assert!(request.has_v2a_from(&endpoint.id, &public_key));
    assert!(!request.has_v2a_from("whk_another", &public_key));

    let bytes = BASE64_STANDARD.decode(&public_key["whpk_".len()..]);
    let x = BASE64_URL_SAFE_NO_PAD.encode(bytes.unwrap());
    let listed = |key: &Value| key["kty"] == "OKP" && key["crv"] == "Ed25519" && key["x"] == x;
    assert!(server.key_set().iter().any(listed));
}

#[test]
fn during_an_overlap_both_keys_are_listed_and_sign_and_the_old_one_is_named() {
    let (mut server, receiver) = (Server::start(), Receiver::ok());
    server.register(&receiver.url(), json!({"profile": "hadi"}));
    let old = server.ec_keys().remove(0);
    rotate(&server, json!({"algorithm": "es256"}));
    for _ in 0..2 {
        let keys = server.ec_keys();
        assert!(keys.len() == 2 && keys.contains(&old));
        let request = next_request(&server, &receiver);
        assert!(keys.iter().all(|key| request.has_es256_from(key)));
        assert_eq!(request.header("webhook-key-id"), old["kid"]);
        server.crash_and_restart();
    }
}

#[test]
fn after_the_overlap_only_the_new_key_is_listed_and_signs() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    server.register(&receiver.url(), json!({"profile": "hadi"}));
    let old = server.ec_keys().remove(0);
    rotate(&server, json!({"algorithm": "es256", "overlap_seconds": 1}));
    wait_until("the old key to go", || !server.ec_keys().contains(&old));

    let new = server.ec_keys().remove(0);
    let request = next_request(&server, &receiver);
    assert_eq!(request.signatures("es256").len(), 1);
    assert!(request.has_es256_from(&new));
    assert_eq!(request.header("webhook-key-id"), new["kid"]);
    assert_eq!(server.key_set().len(), 2);
}

#[test]
fn a_bad_rotation_names_its_cause_and_changes_nothing() {
    let server = Server::start();
    let keys = server.key_set();
    for (body, cause) in [
        (json!({}), "algorithm"),
        (json!({"algorithm": "rs256"}), "algorithm"),
        (json!({"algorithm": "es256", "overlap": 5}), "overlap"),
        (
            json!({"algorithm": "es256", "overlap_seconds": -1}),
            "overlap_seconds",
        ),
        (
            json!({"algorithm": "es256", "pkcs11_label": "a"}),
            "pkcs11_module",
        ),
        (
            json!({"algorithm": "ed25519", "pkcs11_label": "a"}),
            "pkcs11_label",
        ),
    ] {
        let answer = server.post(ROTATE_SIGNING_KEY, body);
        answer.error_naming(400, "KEY_VALIDATION", cause);
    }
    assert_eq!(server.key_set(), keys);
}

#[test]
#[ignore = "needs node"]
fn node_verifies_es256_also_with_a_key_set_cached_before_a_rotation() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    server.register(&receiver.url(), json!({"profile": "hadi"}));
    let cached = server.key_set();
    let before = next_request(&server, &receiver);
    assert!(before.passes_node(&cached) && !before.tampered().passes_node(&cached));

    rotate(
        &server,
        json!({"algorithm": "es256", "overlap_seconds": 3600}),
    );
    let during = next_request(&server, &receiver);
    assert!(during.passes_node(&cached) && during.passes_node(&server.key_set()));
}
