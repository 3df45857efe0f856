use super::IDLE_URL;
use crate::support::*;

fn invalid_fields() -> Vec<(&'static str, Value)> {
    vec![
        ("url", json!("")),
        ("url", json!("not a url")),
        ("url", json!("ftp://127.0.0.1/hook")),
        ("url", json!("http://127.0.0.2/hook")),
        ("url", json!(7)),
        ("events", json!([])),
        ("events", json!("account.created")),
        ("events", json!(["account.created", "account.exploded"])),
        ("events", json!(["acount.*"])),
        ("events", json!(["account*"])),
        ("events", json!([7])),
        ("description", json!(7)),
        ("enabled", json!("yes")),
        ("muted_until", json!("tomorrow")),
        ("muted_until", json!("2099-02-30")),
        ("muted_until", json!(true)),
        ("profile", json!("carrier-pigeon")),
        ("retry_schedule", json!([-1])),
        ("retry_schedule", json!([1e300])),
        ("retry_schedule", json!(["1"])),
        ("retry_schedule", json!(vec![1; 51])),
        ("timeout_seconds", json!(0.5)),
        ("timeout_seconds", json!(61)),
        ("max_in_flight", json!(-1)),
        ("max_in_flight", json!(1.5)),
        ("max_in_flight", json!(1025)),
        ("payload", json!("fat")),
        ("secret", json!("x".repeat(15))),
        ("secret", json!("x".repeat(129))),
        ("secret", json!("sixteen chars and spaces")),
        ("secret", json!("sixteen-characters\n")),
        ("secret", json!("sixteen-characters-ğ")),
    ]
}

#[test]
fn an_invalid_field_is_named_and_nothing_is_registered() {
    let server = Server::start();
    for (field, value) in invalid_fields() {
        let answer = server.try_register(IDLE_URL, json!({field: value}));
        answer.error_naming(400, "WEBHOOK_VALIDATION", field);
    }
    assert!(server.list(WEBHOOKS).is_empty());
}

#[test]
fn an_invalid_field_is_named_and_nothing_is_updated() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({}));
    let before = server.get(&endpoint.path).data(200);
    for (field, value) in invalid_fields() {
        let answer = server.put(&endpoint.path, json!({"paused": true, field: value}));
        answer.error_naming(400, "WEBHOOK_VALIDATION", field);
    }
    assert_eq!(server.get(&endpoint.path).data(200), before);
}

#[test]
fn url_and_events_are_required() {
    let server = Server::start();
    for (body, missing) in [
        (json!({"url": IDLE_URL}), "events"),
        (json!({"events": ["*"]}), "url"),
    ] {
        server
            .post(WEBHOOKS, body)
            .error_naming(400, "WEBHOOK_VALIDATION", missing);
    }
}

#[test]
fn the_edges_of_each_range_are_accepted() {
    let server = Server::start();
    let printable: String = ('!'..='~').collect();
    for (field, value) in [
        ("secret", json!("x".repeat(16))),
        ("secret", json!("x".repeat(128))),
        ("secret", json!(printable)),
        ("retry_schedule", json!([])),
        ("retry_schedule", json!(vec![0.25; 50])),
        ("timeout_seconds", json!(1)),
        ("timeout_seconds", json!(60)),
        ("max_in_flight", json!(1)),
        ("max_in_flight", json!(1024)),
    ] {
        assert_eq!(
            server.register(IDLE_URL, json!({field: value})).data[field],
            value
        );
    }
}

#[test]
fn an_update_cannot_change_the_secret_profile_or_tenant() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({"tenant": "acme"}));
    let before = server.get(&endpoint.path).data(200);
    for (field, value) in [
        ("secret", "a-perfectly-good-secret"),
        ("profile", "standard"),
        ("tenant", "globex"),
        ("tenant", ""),
    ] {
        let answer = server.put(&endpoint.path, json!({field: value}));
        answer.error_naming(400, "WEBHOOK_VALIDATION", field);
    }
    assert_eq!(server.get(&endpoint.path).data(200), before);
}
