use super::BATCH;
use crate::support::*;

#[test]
fn a_batch_is_stored_and_queued_in_order() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({"max_in_flight": 1}));

    let ids = server.publish_many("account.created", 20);

    let arrived = receiver.wait_for(20);
    assert_eq!(receiver.event_ids(), ids);
    for (n, request) in arrived.iter().enumerate() {
        assert_eq!(request.json()["data"], json!({"n": n}));
    }
    let mut listed = column(&server.list(EVENTS), "id");
    listed.reverse();
    assert_eq!(listed, ids);
}

#[test]
fn each_event_of_a_batch_has_its_own_name_and_tenant() {
    let server = Server::start();
    let events = json!([
        {"event": "plan.created", "data": 1},
        {"event": "plan.deleted", "data": 2, "tenant": "acme"},
    ]);
    let items = &server.post(BATCH, json!({"events": events})).data(202)["items"];
    assert_eq!(keys(&items[0]), ["id", "event", "created"]);
    assert_eq!(items[0]["event"], "plan.created");
    assert_eq!(items[1]["event"], "plan.deleted");
    let of_acme = server.list(&format!("{EVENTS}?tenant=acme"));
    assert_eq!(column(&of_acme, "id"), [text(&items[1]["id"])]);
}

#[test]
fn one_bad_event_refuses_the_batch_and_is_pointed_out() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({}));
    let good = json!({"event": "account.created", "data": {}});
    for bad in [
        json!({"event": "account.exploded", "data": {}}),
        json!({"event": "account.created"}),
        json!({"event": "account.created", "data": {}, "colour": "red"}),
        json!(7),
    ] {
        let answer = server.post(BATCH, json!({"events": [good, good, bad, good]}));
        answer.error_naming(400, "EVENT_VALIDATION", "events[2]");
    }
    assert!(server.list(EVENTS).is_empty() && server.deliveries("").is_empty());
}

#[test]
fn a_batch_needs_a_list_of_events() {
    let server = Server::start();
    for body in [json!({}), json!({"events": {}}), json!({"events": "x"})] {
        server
            .post(BATCH, body)
            .error_naming(400, "EVENT_VALIDATION", "events");
    }
}

#[test]
fn a_refusal_does_not_fail_the_requests_beside_it() {
    let server = Server::start();
    std::thread::scope(|scope| {
        for (name, status) in [("plan.created", 202), ("plan.exploded", 400)].repeat(4) {
            let call = server.call("POST", BATCH);
            let call = call.json(json!({"events": [{"event": name, "data": {}}]}));
            scope.spawn(move || {
                for _ in 0..20 {
                    assert_eq!(call.clone().signed().send().status, status);
                }
            });
        }
    });
    assert_eq!(server.list(EVENTS).len(), 80);
}
