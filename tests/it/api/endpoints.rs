use super::IDLE_URL;
use crate::support::*;

fn masked(secret: &str) -> String {
    "*".repeat(secret.len() - 4) + &secret[secret.len() - 4..]
}

/// A fetched endpoint, less the one field that every update changes.
fn settings(mut endpoint: Value) -> Value {
    endpoint["updated_at"].take();
    endpoint
}

fn every_optional_field() -> Value {
    json!({
        "description": "Billing <b>İğ😀</b>", "muted_until": "2099-01-01T00:00:00.000000+00:00",
        "paused": true, "ordered": true, "retry_schedule": [0.5, 2.5], "timeout_seconds": 3,
        "max_in_flight": 4, "rate_limit": 2.5, "filter": {"extra.plan": ["pro"]},
        "headers": {"X-Token": "header-token"}, "payload": "thin", "tenant": "acme",
    })
}

#[test]
fn a_new_endpoint_has_the_defaults_and_a_fresh_secret() {
    let server = Server::start();
    let answer = server.try_register(IDLE_URL, json!({"description": "Billing"}));
    let endpoint = answer.data(201);
    let message = "Webhook endpoint registered. Save the secret — it won't be shown again.";
    assert_eq!(answer.json["message"], message);

    assert_id("whk_", &text(&endpoint["id"]));
    assert_eq!(time(&endpoint["created_at"]), time(&endpoint["updated_at"]));
    let expected = json!({
        "url": IDLE_URL, "events": ["account.created"], "description": "Billing", "enabled": true,
        "muted_until": null, "profile": "whost", "tenant": null, "paused": false,
        "disabled_reason": null, "retry_schedule": [1, 10, 60, 300], "timeout_seconds": 10,
        "max_in_flight": 16, "rate_limit": null, "ordered": false, "payload": "full",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(endpoint.get(field), Some(value), "{field}");
    }

    let secret = text(&endpoint["secret"]);
    assert_eq!(secret.len(), 43);
    assert!(
        secret
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    );
    assert_ne!(secret, server.register(IDLE_URL, json!({})).secret);
}

#[test]
fn the_secret_is_masked_everywhere_but_create_and_rotate() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({"secret": "correct-horse-battery"}));
    assert_eq!(endpoint.secret, "correct-horse-battery");
    for shown in [
        server.get(&endpoint.path).data(200),
        server.list(WEBHOOKS).remove(0),
        server.update(&endpoint, json!({"description": "Billing"})),
    ] {
        assert_eq!(shown["secret"], "*****************tery");
    }
    let rotated = server.rotate(&endpoint);
    assert_eq!(
        server.get(&endpoint.path).data(200)["secret"],
        masked(&rotated)
    );
}

#[test]
fn an_update_changes_only_the_fields_given() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, every_optional_field());
    let mut expected = server.get(&endpoint.path).data(200);
    for (field, value) in [
        ("description", json!("Accounts")),
        ("events", json!(["plan.created", "plan.deleted"])),
        ("url", json!("http://127.0.0.1:9/other")),
    ] {
        let updated = server.update(&endpoint, json!({field: value}));
        assert!(time(&updated["updated_at"]) > time(&expected["updated_at"]));
        expected[field] = value;
        expected["updated_at"] = updated["updated_at"].clone();
        assert_eq!(updated, expected);
        assert_eq!(server.get(&endpoint.path).data(200), expected);
    }
}

#[test]
fn null_changes_nothing() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, every_optional_field());
    let before = server.get(&endpoint.path).data(200);
    let nulls = keys(&before).into_iter().map(|field| (field, Value::Null));
    let after = server.update(&endpoint, nulls.collect());
    assert_eq!(settings(after), settings(before));
}

#[test]
fn an_empty_value_clears_an_optional_field() {
    let server = Server::start();
    let plain = server.register(IDLE_URL, json!({})).data;
    let endpoint = server.register(IDLE_URL, every_optional_field());
    let empty = json!({
        "description": "", "muted_until": "", "retry_schedule": "", "timeout_seconds": 0,
        "max_in_flight": 0, "rate_limit": 0, "filter": {}, "headers": {}, "payload": "",
    });
    let cleared = server.update(&endpoint, empty.clone());
    for field in keys(&empty) {
        assert_ne!(endpoint.data[field], plain[field], "{field}");
        assert_eq!(cleared[field], plain[field], "{field}");
    }
}

#[test]
fn a_fetched_endpoint_can_be_edited_and_sent_back() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let url = receiver.url().replace("//", "//billing:hunter2@");
    let endpoint = server.register(&url, json!({"headers": {"X-Token": "header-token"}}));
    let mut fetched = server.get(&endpoint.path).data(200);
    for secret in ["hunter2", "header-token", &endpoint.secret] {
        assert!(!fetched.to_string().contains(secret), "{fetched}");
    }

    fetched["description"] = json!("Edited");
    assert_eq!(
        settings(server.update(&endpoint, fetched.clone())),
        settings(fetched)
    );

    server.publish("account.created", json!({}));
    let request = receiver.first();
    assert!(request.is_signed_with(&endpoint.secret));
    assert_eq!(
        request.header("authorization"),
        "Basic YmlsbGluZzpodW50ZXIy"
    );
    assert_eq!(request.header("x-token"), "header-token");
}

#[test]
fn every_field_survives_a_crash() {
    let mut server = Server::start();
    let mut fields = every_optional_field();
    fields["description"] = json!("a\0b İğ😀");
    let endpoint = server.register(IDLE_URL, fields.clone());
    server.crash_and_restart();

    let fetched = server.get(&endpoint.path).data(200);
    fields["headers"]["X-Token"] = json!("********");
    fields["secret"] = json!(masked(&endpoint.secret));
    for field in keys(&fields) {
        assert_eq!(fetched[field], fields[field], "{field}");
    }
}

#[test]
fn disabling_records_the_operator_as_the_reason() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({}));
    for (enabled, reason) in [(false, json!("operator")), (true, json!(null))] {
        let updated = server.update(&endpoint, json!({"enabled": enabled}));
        assert_eq!(updated["enabled"], enabled);
        assert_eq!(updated["disabled_reason"], reason);
    }
}

#[test]
fn the_list_is_newest_first_and_filtered_by_tenant() {
    let server = Server::start();
    let ids = [
        json!({"tenant": "acme"}),
        json!({}),
        json!({"tenant": "acme"}),
    ]
    .map(|fields| server.register(IDLE_URL, fields).id);
    let [first, second, third] = ids.each_ref().map(String::as_str);
    assert_eq!(column(&server.list(WEBHOOKS), "id"), [third, second, first]);
    let of_acme = server.list(&format!("{WEBHOOKS}?tenant=acme"));
    assert_eq!(column(&of_acme, "id"), [third, first]);
}

#[test]
fn a_deleted_endpoint_is_not_found_on_any_route() {
    let mut server = Server::start();
    let path = server.register(IDLE_URL, json!({})).path;
    server.delete(&path).data(200);
    let assert_gone = |server: &Server| {
        for answer in [
            server.get(&path),
            server.put(&path, json!({"description": "x"})),
            server.delete(&path),
            server.post_empty(&format!("{path}/rotate")),
            server.post_empty(&format!("{path}/test")),
        ] {
            answer.error(404, "WEBHOOK_NOT_FOUND");
        }
        assert!(server.list(WEBHOOKS).is_empty());
    };
    assert_gone(&server);
    server.crash_and_restart();
    assert_gone(&server);
}
