use base64::prelude::*;

use crate::support::*;

fn holds(haystack: &str, needle: &str) -> bool {
    let spellings = [
        needle.into(),
        hex::encode(needle),
        BASE64_STANDARD_NO_PAD.encode(needle),
    ];
    spellings.iter().any(|spelling| haystack.contains(spelling))
}

#[test]
fn secrets_reach_neither_the_database_nor_the_log() {
    let receiver = Receiver::failing_first(1);
    let mut server = Server::builder().env("RUST_LOG", "trace").start();
    let fields = json!({
        "url": receiver.url().replace("//", "//billing:url-password@"),
        "events": ["account.created"],
        "headers": {"X-Token": "header-token"},
        "retry_schedule": [0.01],
    });
    let registering = server.call("POST", WEBHOOKS).json(fields);
    let endpoint = registering
        .header("Idempotency-Key", "keeps-the-answer")
        .send()
        .data(201);
    let event_id = server.publish("account.created", json!("plain-event-data"));
    let delivery = server.wait_for_delivery(&event_id, "success");
    let rotating = server.call(
        "POST",
        &format!("{WEBHOOKS}/{}/rotate", text(&endpoint["id"])),
    );
    let rotated = rotating.signed().send().data(200);
    let reader = server.with_new_key("read", None);
    reader.get(EVENTS).data(200);
    server.kill();

    let (stored, logs) = (server.stored_text(), server.logs() + &server.stdout());
    assert!(holds(&stored, "plain-event-data"));
    assert!(holds(&logs, &text(&delivery["delivery_id"])));
    for secret in [
        &text(&endpoint["secret"]),
        &text(&rotated["secret"]),
        &reader.key.secret,
        &server.key.secret,
        "url-password",
        "billing:url-password",
        "header-token",
        MASTER_KEY,
    ] {
        assert!(!holds(&stored, secret), "{secret} is stored");
        assert!(!holds(&logs, secret), "{secret} is logged");
    }
}

#[test]
fn a_refusal_does_not_repeat_the_secret() {
    let server = Server::start();
    for (url, fields) in [
        ("http://127.0.0.1:9/", json!({"secret": "hunter2"})),
        (
            "http://127.0.0.1:9/",
            json!({"headers": {"X-Token": "hunter2\n"}}),
        ),
        ("http://billing:hunter2@127.0.0.2:9/", json!({})),
        ("ftp://billing:hunter2@127.0.0.1/", json!({})),
        ("http://billing:hunter2@127.0.0.1:port/", json!({})),
    ] {
        let message = server
            .try_register(url, fields)
            .error(400, "WEBHOOK_VALIDATION");
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert!(!server.logs().contains("hunter2"));
}
