use std::process::Command;

use super::{AUDIT_LOGS, CATALOG, IDLE_URL};
use crate::support::*;

fn publishing(server: &Server) -> Call {
    let event = json!({"event": "account.created", "data": {}});
    server.call("POST", EVENTS).json(event)
}

#[track_caller]
fn assert_refused(call: Call) -> String {
    call.send().error(401, "UNAUTHORIZED")
}

#[test]
fn nothing_under_api_or_metrics_answers_without_a_key() {
    let server = Server::start();
    for path in [
        WEBHOOKS, DELIVERIES, EVENTS, CATALOG, AUDIT_LOGS, "/metrics",
    ] {
        assert_refused(server.call("GET", path).anonymous());
    }
    assert_refused(server.call("GET", "/api/v1/nothing").anonymous());
    assert_refused(server.call("GET", "/%61pi/v1/events").anonymous());
    assert_refused(publishing(&server).anonymous());
    assert!(server.list(EVENTS).is_empty());
}

#[test]
fn a_bearer_token_must_be_the_whole_secret() {
    let server = Server::start();
    let Key { id, secret } = &server.key;
    let with = |value: String| server.call("GET", EVENTS).header("authorization", value);
    assert_refused(with("Bearer".into()));
    assert_refused(with(format!("Bearer {id}")));
    assert_refused(with(format!("Bearer {}", &secret[..secret.len() - 1])));
    assert_refused(with(format!("Bearer {secret}x")));
    assert_refused(with(format!("Basic {secret}")));
    with(format!("Bearer {secret}")).send().data(200);
    with(format!("bearer {secret}")).send().data(200);
}

#[test]
#[ignore = "needs openssl and curl"]
fn a_registration_signed_in_the_shell_works_once() {
    const SCRIPT: &str = r#"
        signature=$(printf 'POST\n%s\n%s\n%s\n%s' "$ROUTE" "$NOW" "$NONCE" "$BODY" |
            openssl dgst -sha256 -hmac "$SECRET" -r)
        curl --silent --noproxy '*' --write-out '\n%{http_code}' "$URL$ROUTE" --data "$BODY" \
            -H "X-WHost-Key: $KEY" -H "X-WHost-Timestamp: $NOW" \
            -H "X-WHost-Nonce: $NONCE" -H "X-WHost-Signature: ${signature%% *}"
    "#;
    let server = Server::start();
    let body = format!(r#"{{"url": "{IDLE_URL}", "events": ["account.created"]}}"#);
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", SCRIPT])
        .env("URL", server.url())
        .env("ROUTE", WEBHOOKS)
        .env("BODY", body)
        .env("KEY", &server.key.id)
        .env("SECRET", &server.key.secret)
        .env("NOW", unix_now().to_string())
        .env("NONCE", "5f2b9c0e7a314d68");

    let first = run(&mut shell).success();
    assert!(first.ends_with("\n201"), "{first}");
    let repeated = run(&mut shell).success();
    assert!(repeated.ends_with("\n401"), "{repeated}");
    assert_eq!(server.list(WEBHOOKS).len(), 1);
}

#[test]
fn every_method_can_be_signed_with_or_without_a_body() {
    let server = Server::start();
    let path = server.register(IDLE_URL, json!({})).path;
    let rotate = format!("{path}/rotate");
    server.call("GET", &path).signed().send().data(200);
    let update = server
        .call("PUT", &path)
        .json(json!({"description": "İğ😀"}));
    update.signed().send().data(200);
    server.call("POST", &rotate).signed().send().data(200);
    server.call("DELETE", &path).signed().send().data(200);
}

#[test]
fn the_signature_covers_method_path_timestamp_nonce_and_exact_body() {
    let server = Server::start();
    let now = unix_now();
    let signed = publishing(&server).signed_at(now, "nonce-one");
    let respaced = r#"{"event": "account.created", "data": {}}"#;

    assert_refused(signed.clone().redirected("PUT", EVENTS));
    assert_refused(signed.clone().redirected("POST", AUDIT_LOGS));
    assert_refused(signed.clone().header("X-WHost-Timestamp", now + 1));
    assert_refused(signed.clone().header("X-WHost-Nonce", "nonce-two"));
    assert_refused(signed.clone().body(respaced));
    assert!(server.list(EVENTS).is_empty());
    // The forgeries have not used up the nonce.
    signed.send().data(202);
}

#[test]
fn a_signature_needs_the_right_key_and_secret() {
    let server = Server::start();
    let Key { id, secret } = server.key.clone();
    let wrong_secret = Key {
        id,
        secret: "another-secret-entirely".into(),
    };
    let wrong_id = Key {
        id: "nobody".into(),
        secret,
    };
    for key in [wrong_secret, wrong_id] {
        assert_refused(server.with_key(key).call("GET", EVENTS).signed());
    }
}

#[test]
fn missing_and_malformed_signature_headers_are_refused() {
    let server = Server::start();
    for name in [
        "X-WHost-Key",
        "X-WHost-Timestamp",
        "X-WHost-Nonce",
        "X-WHost-Signature",
    ] {
        let message = assert_refused(publishing(&server).signed().without(name));
        assert!(message.contains(name), "{message}");
        for value in ["", "zz", "-9223372036854775808"] {
            assert_refused(publishing(&server).signed().header(name, value));
        }
    }
}

#[test]
fn a_timestamp_may_be_five_minutes_off() {
    let server = Server::start();
    let off_by = |seconds: i64| {
        publishing(&server).signed_at(unix_now() + seconds, &format!("nonce{seconds}"))
    };
    // Time passes on the way, so each side is exact in one direction only.
    off_by(-280).send().data(202);
    off_by(300).send().data(202);
    assert_refused(off_by(-301));
    assert_refused(off_by(320));
}

#[test]
fn a_nonce_works_once() {
    let server = Server::start();
    let write = publishing(&server).signed_at(unix_now(), "write-nonce");
    let read = server.call("GET", EVENTS).signed();
    write.send().data(202);
    read.send().data(200);

    assert!(assert_refused(write).to_lowercase().contains("nonce"));
    assert_refused(read);
    assert_refused(publishing(&server).signed_at(unix_now() + 5, "write-nonce"));
    assert_eq!(server.list(EVENTS).len(), 1);
}

#[test]
fn a_nonce_is_spent_for_reads_and_writes_alike() {
    let server = Server::start();
    let (read, write) = (server.call("GET", EVENTS), publishing(&server));
    for (nonce, first, second) in [("nonce-one", &read, &write), ("nonce-two", &write, &read)] {
        let answer = first.clone().signed_at(unix_now(), nonce).send();
        assert_eq!(answer.json["status"], "success");
        assert_refused(second.clone().signed_at(unix_now(), nonce));
    }
}

#[test]
fn a_refused_write_cannot_be_sent_again_once_it_would_pass() {
    let server = Server::start();
    let event = json!({"event": "invoice.paid", "data": {}});
    let call = server.call("POST", EVENTS).json(event).signed();
    call.send().error(400, "EVENT_VALIDATION");
    server
        .post(CATALOG, json!({"name": "invoice.paid"}))
        .data(201);
    assert_refused(call);
}

#[test]
fn of_parallel_requests_with_one_nonce_one_passes() {
    let server = Server::start();
    let call = publishing(&server).signed();
    let mut statuses = std::thread::scope(|scope| {
        let senders = [(); 10].map(|()| scope.spawn(|| call.send().status));
        senders.map(|sender| sender.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [202, 401, 401, 401, 401, 401, 401, 401, 401, 401]);
    assert_eq!(server.list(EVENTS).len(), 1);
}

#[test]
fn the_nonce_of_a_write_stays_used_after_a_crash() {
    let mut server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({"events": ["plan.created"]}));
    let rotate = server.call("POST", &format!("{}/rotate", endpoint.path));
    let (publish, rotate) = (publishing(&server).signed(), rotate.signed());
    publish.send().data(202);
    rotate.send().data(200);

    server.crash_and_restart();
    assert_refused(publish);
    assert_refused(rotate);
    assert_eq!(server.list(EVENTS).len(), 1);
}

#[test]
fn the_query_is_signed_but_a_get_may_sign_the_bare_path() {
    let server = Server::start();
    let limited = format!("{EVENTS}?limit=1");
    let signed = |path: &str| server.call("GET", path).signed();

    signed(&limited).send().data(200);
    signed(EVENTS).redirected("GET", &limited).send().data(200);
    assert_refused(signed(&limited).redirected("GET", &format!("{EVENTS}?limit=2")));
    assert_refused(publishing(&server).signed().redirected("POST", &limited));
}
