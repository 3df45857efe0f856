use crate::support::*;

#[test]
fn an_accepted_event_is_on_disk_though_nobody_subscribes() {
    let mut server = Server::start();
    let before = unix_now();
    let body = json!({"event": "plan.created", "data": {"plan": "pro"}, "tenant": "acme"});
    let accepted = server.post(EVENTS, body).data(202);
    server.crash_and_restart();

    assert_eq!(keys(&accepted), ["id", "event", "created"]);
    assert_id("evt_", &text(&accepted["id"]));
    assert_eq!(accepted["event"], "plan.created");
    assert!((before..=unix_now()).contains(&accepted["created"].as_i64().unwrap()));

    let event = server
        .get(&format!("{EVENTS}/{}", text(&accepted["id"])))
        .data(200);
    assert_eq!(event["event"], "plan.created");
    assert_eq!(event["created"], accepted["created"]);
    assert_eq!(event["created"], time(&event["created_at"]).as_second());
    assert_eq!(event["tenant"], "acme");
    assert_eq!(event["data"], json!({"plan": "pro"}));
}

#[test]
fn data_is_any_json_value() {
    let server = Server::start();
    for data in [
        json!(null),
        json!(false),
        json!(0),
        json!(""),
        json!([]),
        json!({}),
    ] {
        let id = server.publish("plan.created", data.clone());
        let event = server.get(&format!("{EVENTS}/{id}")).data(200);
        assert_eq!(event.get("data"), Some(&data));
    }
}

#[test]
fn a_bad_event_is_refused_by_field_and_not_stored() {
    let server = Server::start();
    let cases = [
        (
            json!({"event": "account.exploded", "data": {}}),
            "account.exploded",
        ),
        (json!({"event": "account.*", "data": {}}), "account.*"),
        (json!({"event": 7, "data": {}}), "event"),
        (json!({"data": {}}), "event"),
        (json!({"event": "plan.created"}), "data"),
        (
            json!({"event": "plan.created", "data": {}, "tenant": 7}),
            "tenant",
        ),
        (
            json!({"event": "plan.created", "data": {}, "tenant": "*"}),
            "tenant",
        ),
        (
            json!({"event": "plan.created", "data": {}, "tenant": "a\0b"}),
            "tenant",
        ),
    ];
    for (body, cause) in cases {
        server
            .post(EVENTS, body)
            .error_naming(400, "EVENT_VALIDATION", cause);
    }
    assert!(server.list(EVENTS).is_empty());
}

#[test]
fn events_are_listed_by_type_tenant_and_time() {
    let server = Server::start();
    let first = server.publish("plan.created", json!(1));
    let second = server.publish_for("acme", "plan.updated", json!(2));
    let third = server.publish_for("o'hara & co", "plan.created", json!(3));
    let [first, second, third] = [&first, &second, &third].map(String::as_str);
    let found = |query: &str| column(&server.list(&format!("{EVENTS}?{query}")), "id");
    let middle = time(&server.list(EVENTS)[1]["created_at"]);

    assert_eq!(found("event_type=plan.created"), [third, first]);
    assert_eq!(found("tenant=acme"), [second]);
    assert_eq!(found("tenant=o%27hara+%26%20co"), [third]);
    assert_eq!(found(&format!("since={middle}")), [third, second]);
    assert_eq!(found(&format!("until={middle}")), [second, first]);
    assert_eq!(
        found(&format!("since={middle}&event_type=plan.created")),
        [third]
    );
    assert!(found("since=2099-01-01").is_empty());
}

#[test]
fn a_time_from_an_answer_works_in_a_query_as_it_is() {
    let server = Server::start();
    let id = server.publish("plan.created", json!(1));
    let at = text(&server.list(EVENTS)[0]["created_at"]);
    for at in [at.clone(), at.replace('+', "%2B")] {
        let found = server.list(&format!("{EVENTS}?since={at}&until={at}"));
        assert_eq!(column(&found, "id"), [id.as_str()]);
    }
}

#[test]
fn unreadable_and_reversed_times_are_refused_by_name() {
    let server = Server::start();
    for (query, field) in [
        ("since=yesterday", "since"),
        ("until=01/02/2026", "until"),
        ("since=2026-02-01&until=2026-01-01", "since"),
    ] {
        let answer = server.get(&format!("{EVENTS}?{query}"));
        answer.error_naming(400, "EVENT_VALIDATION", field);
    }
}
