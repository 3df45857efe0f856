use crate::support::*;

#[test]
fn a_delivery_is_a_signed_post_of_the_compact_envelope() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    let before = unix_now();
    let event = json!({"event": "account.created", "data": {"username": "ayse"}});
    let accepted = server.post(EVENTS, event).data(202);
    let event_id = text(&accepted["id"]);

    let request = receiver.first();
    assert_eq!(
        (request.method.as_str(), request.target.as_str()),
        ("POST", "/hook")
    );
    let created = &accepted["created"];
    let head = format!(r#"{{"id":"{event_id}","event":"account.created","created":{created}"#);
    assert_eq!(request.text(), head + r#","data":{"username":"ayse"}}"#);

    let delivery_id = text(&server.wait_for_delivery(&event_id, "success")["delivery_id"]);
    assert_id("dlv_", &delivery_id);
    for (name, value) in [
        ("Content-Type", "application/json"),
        ("User-Agent", "WHost-Webhook/1.0"),
        ("X-WHost-Webhook-Event", "account.created"),
        ("X-WHost-Webhook-Event-Id", &event_id),
        ("X-WHost-Webhook-Delivery-Id", &delivery_id),
    ] {
        assert_eq!(request.header(name), value);
    }
    let timestamp = request.header("X-WHost-Webhook-Timestamp").parse().unwrap();
    assert!((before..=unix_now()).contains(&timestamp));
    assert!(request.is_signed_with(&endpoint.secret));
    assert_eq!(receiver.count(), 1);
}

#[test]
fn the_key_is_the_secrets_text_however_it_looks() {
    let server = Server::start();
    for secret in [
        "00112233445566778899aabbccddeeff",
        "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3",
    ] {
        let receiver = Receiver::ok();
        let endpoint = server.register(&receiver.url(), json!({"secret": secret}));
        server.publish("account.created", json!({}));
        assert!(receiver.first().is_signed_with(secret));
        server.delete(&endpoint.path).data(200);
    }
}

#[test]
fn each_endpoint_gets_the_same_event_under_its_own_secret_and_delivery_id() {
    let receivers = [Receiver::ok(), Receiver::ok()];
    let server = Server::start();
    let endpoints = receivers
        .each_ref()
        .map(|r| server.register(&r.url(), json!({})));
    server.publish("account.created", json!({}));

    let [one, other] = receivers.each_ref().map(Receiver::first);
    assert_eq!(one.body, other.body);
    assert!(one.is_signed_with(&endpoints[0].secret) && other.is_signed_with(&endpoints[1].secret));
    let delivery_id = "x-whost-webhook-delivery-id";
    assert_ne!(one.header(delivery_id), other.header(delivery_id));
}

#[test]
fn any_2xx_is_success_and_every_other_status_failure() {
    let elsewhere = Receiver::ok();
    let location = elsewhere.url();
    let receiver = Receiver::start(move |request| {
        let status = request.json()["data"].as_u64().unwrap() as u16;
        Reply::with(status, &[("Location", &location)], "")
    });
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": [0.01]}));

    let successes = [200, 201, 202, 204, 299].map(|status| (status, "success", 1));
    let failures = [301, 302, 307, 308, 400, 401, 404, 410, 429, 500, 503];
    let failures = failures.map(|status| (status, "dead_letter", 2));
    for (status, outcome, attempts) in successes.into_iter().chain(failures) {
        let event_id = server.publish("account.created", json!(status));
        let delivery = server.wait_for_delivery(&event_id, outcome);
        assert_eq!(delivery["response_status"], status);
        assert_eq!(delivery["attempts"], attempts, "{status}");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn neither_410_nor_lasting_failure_disables_the_endpoint() {
    let receiver = Receiver::answering(410);
    let server = Server::builder().set("disable_after", "1s").start();
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [1.2, 0.1]}));
    let event_id = server.publish("account.created", json!({}));
    assert_eq!(
        server.wait_for_delivery(&event_id, "dead_letter")["attempts"],
        3
    );
    assert_eq!(server.get(&endpoint.path).data(200)["enabled"], true);
}

#[test]
fn retry_after_is_ignored() {
    let receiver = Receiver::start(|request| match request.index {
        0 => Reply::with(429, &[("Retry-After", "3600")], ""),
        _ => Reply::status(200),
    });
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": [0.01]}));
    let event_id = server.publish("account.created", json!({}));
    assert_eq!(
        server.wait_for_delivery(&event_id, "success")["attempts"],
        2
    );
}

#[test]
fn an_https_receiver_is_reached_by_name() {
    let (authority, dns) = (Authority::new(), Dns::start());
    dns.set("billing.example.com", &["127.0.0.1"]);
    let identity = authority.issue(&["billing.example.com"]);
    let receiver = Receiver::builder().tls(&identity).answering(200);
    let server = Server::builder().dns(&dns).trust(&authority).start();
    let endpoint = server.register(&receiver.url_on("billing.example.com"), json!({}));
    server.publish("account.created", json!({}));
    assert!(receiver.first().is_signed_with(&endpoint.secret));
}

#[test]
fn max_in_flight_caps_the_requests_at_once() {
    let server = Server::start();
    for (fields, cap) in [(json!({}), 16), (json!({"max_in_flight": 3}), 3)] {
        let gate = Gate::default();
        let (receiver, witness) = (gate.receiver(200), Receiver::ok());
        let endpoints = [
            server.register(&receiver.url(), fields),
            server.register(&witness.url(), json!({})),
        ];
        server.publish_many("account.created", 40);
        witness.wait_for(40);
        assert_eq!(receiver.wait_for(cap).len(), cap);

        gate.open();
        receiver.wait_for(40);
        for endpoint in endpoints {
            server.delete(&endpoint.path).data(200);
        }
    }
}
