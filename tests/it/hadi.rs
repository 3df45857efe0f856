//! HADİ's registration handshake and thin events.

use crate::support::*;

fn hadi() -> Value {
    json!({"profile": "hadi", "events": ["grant.created", "grant.revoked"]})
}

#[test]
fn registration_first_sends_a_signed_thin_test_event() {
    let (authority, dns) = (Authority::new(), Dns::start());
    dns.set("partner.test", &["127.0.0.1"]);
    let identity = authority.issue(&["partner.test"]);
    let receiver = Receiver::builder().tls(&identity).answering(204);
    let server = Server::builder().dns(&dns).trust(&authority).start();
    let mut fields = hadi();
    fields["headers"] = json!({"X-Partner": "north"});
    server.register(&receiver.url_on("partner.test"), fields);

    let [request] = &receiver.requests()[..] else {
        panic!("expected one request before the answer");
    };
    let body = request.json();
    let names: Vec<_> = body.as_object().unwrap().keys().collect();
    assert_eq!(names, ["type", "id", "timestamp"]);
    assert_eq!(body["type"], "webhook.test");
    assert_eq!(body["id"], request.header("webhook-id"));
    assert_eq!(request.header("x-partner"), "north");
    let key = &server.ec_keys()[0];
    assert_eq!(key["kid"], request.header("webhook-key-id"));
    assert!(request.has_es256_from(key));
}

#[test]
fn registration_without_a_2xx_stores_nothing() {
    let server = Server::start();
    let elsewhere = Receiver::ok();
    for (reply, cause) in [
        (Reply::status(500), "500"),
        (Reply::status(410), "410"),
        (
            Reply::with(302, &[("Location", &elsewhere.url())], ""),
            "302",
        ),
        (Reply::Close, "clos"),
        (Reply::Hang, "time"),
    ] {
        let mut fields = hadi();
        if let Reply::Hang = reply {
            fields["timeout_seconds"] = 1.into();
        }
        let receiver = Receiver::start(move |_| reply.clone());
        let answer = server.try_register(&receiver.url(), fields);
        answer.error_naming(400, "WEBHOOK_VERIFICATION_FAILED", cause);
        assert_eq!(receiver.wait_for(1).len(), 1);
    }
    assert_eq!(elsewhere.count(), 0);
    for path in [WEBHOOKS, DELIVERIES, EVENTS, "/api/v1/audit-logs"] {
        assert!(server.list(path).is_empty(), "{path}");
    }
}

#[test]
fn the_test_event_passes_the_address_guard_too() {
    let server = Server::start();
    let blocked = Receiver::builder().at("127.0.0.2:0").answering(200);
    let answer = server.try_register(&blocked.url(), hadi());
    answer.error_naming(400, "WEBHOOK_VALIDATION", "url");
    assert_eq!(blocked.connections(), 0);
}

#[test]
fn only_a_changed_url_is_verified_again() {
    let (server, old, new) = (Server::start(), Receiver::ok(), Receiver::answering(404));
    let endpoint = server.register(&old.url(), hadi());
    server.update(&endpoint, json!({"url": old.url(), "description": "kept"}));
    assert_eq!(old.count(), 1);

    let change = json!({"url": new.url(), "description": "moved"});
    let refused = server.put(&endpoint.path, change.clone());
    refused.error(400, "WEBHOOK_VERIFICATION_FAILED");
    let unchanged = server.endpoint(&endpoint);
    assert_eq!(unchanged["url"], old.url());
    assert_eq!(unchanged["description"], "kept");

    new.answer(200);
    server.update(&endpoint, change);
    assert_eq!(new.requests()[1].json()["type"], "webhook.test");
    new.wait_for_event(&server.publish("grant.revoked", json!({})));
}

#[test]
fn a_receiver_can_fetch_the_key_set_while_it_is_being_verified() {
    let server = Server::start();
    let api = server.api.clone();
    let receiver = Receiver::start(move |request| {
        let trusted = request.has_es256_from(&api.ec_keys()[0]);
        Reply::status(if trusted { 200 } else { 401 })
    });
    server.register(&receiver.url(), hadi());
    server.wait_for_delivery(&server.publish("grant.created", json!({})), "success");
}

#[test]
fn a_thin_receiver_fetches_the_data_with_its_own_key() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let partner = server.with_new_key("admin", Some("partner"));
    partner.register(&receiver.url(), hadi());
    let data = json!({"grant": "g-17", "holder": "Ayşe"});
    let id = server.publish_for("partner", "grant.created", data.clone());

    let request = receiver.wait_for_event(&id);
    assert!(!request.text().contains("g-17"));
    let path = format!("{EVENTS}/{}", text(&request.json()["id"]));
    assert_eq!(partner.get(&path).data(200)["data"], data);
}

#[test]
fn unfinished_deliveries_go_on_after_a_crash_even_where_whost_ones_would_not() {
    let server = Server::builder()
        .sqlite()
        .set("resume_after_restart", false);
    let (mut server, receiver) = (server.start(), Receiver::ok());
    let mut fields = hadi();
    fields["retry_schedule"] = json!(vec![1; 50]);
    server.register(&receiver.url(), fields);
    receiver.answer(500);
    let id = server.publish("grant.created", json!({}));
    server.wait_for_attempts(&id, 1);
    server.kill();
    receiver.answer(200);
    server.start_again();
    assert!(server.wait_for_delivery(&id, "success")["attempts"].as_u64() >= Some(2));
}
