use super::recipients;
use crate::support::*;

#[test]
fn an_event_goes_to_the_endpoints_that_subscribe_to_it() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let added = json!({"name": "accounting.closed", "description": ""});
    let ids = [
        json!(["account.created", "plan.created"]),
        json!(["account.*"]),
        json!(["*"]),
        json!(["account.created", "account.*", "*"]),
    ]
    .map(|events| {
        server
            .register(&receiver.url(), json!({"events": events}))
            .id
    });
    let [named, group, all, overlapping] = ids.each_ref().map(String::as_str);
    server
        .post("/api/v1/system/webhooks/events", added)
        .data(201);
    let sent_to = |name| recipients(&server, &server.publish(name, json!({})));

    assert_eq!(sent_to("account.created"), [named, group, all, overlapping]);
    assert_eq!(sent_to("account.suspended"), [group, all, overlapping]);
    assert_eq!(sent_to("plan.created"), [named, all, overlapping]);
    assert_eq!(sent_to("accounting.closed"), [all, overlapping]);
}

#[test]
fn an_event_stays_within_its_tenant() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let ids = [json!({}), json!({"tenant": "acme"}), json!({"tenant": "*"})]
        .map(|fields| server.register(&receiver.url(), fields).id);
    let [operator, acme, everyone] = ids.each_ref().map(String::as_str);
    let sent_to = |tenant| {
        recipients(
            &server,
            &server.publish_for(tenant, "account.created", json!({})),
        )
    };

    assert_eq!(sent_to("acme"), [acme, everyone]);
    assert_eq!(sent_to("globex"), [everyone]);
    let without_tenant = server.publish("account.created", json!({}));
    assert_eq!(recipients(&server, &without_tenant), [operator, everyone]);
}

#[test]
fn recipients_are_settled_when_the_event_is_accepted() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.publish("account.created", json!("before the endpoint"));
    let endpoint = server.register(&receiver.url(), json!({"paused": true, "ordered": true}));
    let queued = server.publish("account.created", json!({}));
    server.publish("plan.created", json!("before the subscription"));

    server.update(
        &endpoint,
        json!({"events": ["plan.created"], "paused": false}),
    );
    server.publish("account.created", json!("after the subscription"));
    let last = server.publish("plan.created", json!({}));

    receiver.wait_for_event(&last);
    assert_eq!(receiver.event_ids(), [queued, last]);
}

#[test]
fn events_during_a_mute_or_while_disabled_are_never_sent() {
    for (stop, start) in [
        (
            json!({"muted_until": "2099-01-01"}),
            json!({"muted_until": ""}),
        ),
        (json!({"enabled": false}), json!({"enabled": true})),
    ] {
        let receiver = Receiver::ok();
        let mut server = Server::start();
        let endpoint = server.register(&receiver.url(), json!({}));
        server.update(&endpoint, stop);
        server.publish("account.created", json!("missed"));
        server.crash_and_restart();
        server.publish("account.created", json!("missed after a restart"));

        assert!(server.update(&endpoint, start)["muted_until"].is_null());
        let later = server.publish("account.created", json!({}));
        server.wait_for_delivery(&later, "success");
        assert_eq!(column(&server.deliveries(""), "event_id"), [later.as_str()]);
        assert_eq!(receiver.event_ids(), [later]);
    }
}

#[test]
fn a_mute_ends_by_itself() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let ends = in_seconds(2);
    let endpoint = server.register(&receiver.url(), json!({"muted_until": ends.to_string()}));
    wait_until("the mute to end", || {
        server.get(&endpoint.path).data(200)["muted_until"].is_null()
    });
    assert!(jiff::Timestamp::now() >= ends);
    server.wait_for_delivery(&server.publish("account.created", json!({})), "success");
}

#[test]
fn a_mute_that_ended_in_the_past_is_no_mute() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({"muted_until": "2020-01-01"}));
    assert!(endpoint.data["muted_until"].is_null());
    server.wait_for_delivery(&server.publish("account.created", json!({})), "success");
}
