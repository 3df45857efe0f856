use super::recipients;
use crate::support::*;

fn fire(server: &Server, endpoint: &Endpoint) -> Answer {
    server.post_empty(&format!("{}/test", endpoint.path))
}

#[test]
fn a_test_is_one_signed_event_for_that_endpoint_alone() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({"events": ["*"]}));
    let endpoint = server.register(
        &receiver.url(),
        json!({"events": ["ssl.issued", "account.created"]}),
    );

    let queued = fire(&server, &endpoint).data(202);

    let request = receiver.first();
    let delivery_id = request.header("x-whost-webhook-delivery-id");
    assert_eq!(
        queued,
        json!({"event_id": request.event_id(), "delivery_id": delivery_id})
    );
    assert!(request.is_signed_with(&endpoint.secret));
    assert_eq!(request.json()["event"], "ssl.issued");
    let note = "Synthetic webhook fired from admin panel";
    let data = json!({"test": true, "endpoint_id": endpoint.id, "note": note});
    assert_eq!(request.json()["data"].to_string(), data.to_string());
    assert_eq!(recipients(&server, request.event_id()), [endpoint.id]);
}

#[test]
fn a_wildcard_is_tested_with_its_first_match() {
    let receiver = Receiver::ok();
    let server = Server::start();
    for (pattern, name) in [("plan.*", "plan.created"), ("*", "account.created")] {
        let endpoint = server.register(&receiver.url(), json!({"events": [pattern]}));
        let event_id = text(&fire(&server, &endpoint).data(202)["event_id"]);
        assert_eq!(receiver.wait_for_event(&event_id).json()["event"], name);
    }
}

#[test]
fn a_test_passes_the_endpoints_filter_and_is_retried() {
    let receiver = Receiver::failing_first(1);
    let server = Server::start();
    let fields = json!({"filter": {"extra.plan": ["pro"]}, "retry_schedule": [0.01]});
    let endpoint = server.register(&receiver.url(), fields);
    let event_id = text(&fire(&server, &endpoint).data(202)["event_id"]);
    assert_eq!(
        server.wait_for_delivery(&event_id, "success")["attempts"],
        2
    );
}

#[test]
fn a_muted_or_disabled_endpoint_cannot_be_tested() {
    let receiver = Receiver::ok();
    let server = Server::start();
    for fields in [
        json!({"enabled": false}),
        json!({"muted_until": "2099-01-01"}),
    ] {
        let endpoint = server.register(&receiver.url(), fields);
        fire(&server, &endpoint).error(409, "WEBHOOK_DISABLED");
    }
    assert!(server.list(EVENTS).is_empty());
}
