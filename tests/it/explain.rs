//! Why an event did or did not reach an endpoint, and finding an event by its data.

use crate::support::*;

#[track_caller]
fn explained(server: &Server, event_id: &str, endpoint: &Endpoint) -> Value {
    let path = format!("{EVENTS}/{event_id}/explain?endpoint_id={}", endpoint.id);
    let mut rows = server.list(&path);
    assert_eq!(column(&rows, "endpoint_id"), [endpoint.id.as_str()]);
    rows.remove(0)
}

fn search(server: &Server, query: &str) -> Vec<String> {
    column(&server.list(&format!("{EVENTS}?{query}")), "id")
}

#[test]
fn each_reason_is_the_first_that_held_at_the_time_whatever_changed_since() {
    let (mut server, receiver) = (Server::start(), Receiver::ok());
    // Each endpoint has its own obstacle and all the later ones.
    let obstacles = [
        ("other_tenant", "tenant", json!("acme")),
        ("not_subscribed", "events", json!(["plan.*"])),
        ("disabled", "enabled", json!(false)),
        ("muted", "muted_until", json!(time_in(3600.0))),
        ("filtered", "filter", json!({"plan": ["pro"]})),
    ];
    let register_from = |first: usize| {
        let fields = obstacles[first..].iter();
        let fields = fields.map(|(_, field, value)| (*field, value.clone()));
        server.register(&receiver.url(), fields.collect())
    };
    let cases = (0..obstacles.len()).map(|n| (obstacles[n].0, register_from(n)));
    let mut cases: Vec<_> = cases.collect();
    let id = server.publish("account.created", json!({"plan": "free"}));
    cases.push(("created_later", register_from(0)));

    let open = json!({"events": ["*"], "enabled": true, "muted_until": "", "filter": {}});
    for (_, endpoint) in &cases {
        server.update(endpoint, open.clone());
    }
    server.wait_for_delivery(&server.publish("account.created", json!({})), "success");
    for (_, endpoint) in &cases {
        server.update(endpoint, json!({"events": ["ftp.*"]}));
    }
    server.crash_and_restart();
    for (reason, endpoint) in &cases {
        let expected = json!({"endpoint_id": endpoint.id, "outcome": reason, "delivery_id": null});
        assert_eq!(explained(&server, &id, endpoint), expected);
    }

    let mut paged = Vec::new();
    for offset in [0, 4] {
        let page = server.get(&format!("{EVENTS}/{id}/explain?limit=4&offset={offset}"));
        paged.extend(column(
            page.data(200)["items"].as_array().unwrap(),
            "outcome",
        ));
    }
    let newest_first: Vec<_> = cases.iter().rev().map(|(reason, _)| *reason).collect();
    assert_eq!(paged, newest_first);
}

#[test]
fn a_mute_that_ran_out_and_a_payload_that_was_erased_do_not_change_the_reason() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let endpoint = server.register(&receiver.url(), json!({"filter": {"plan": ["pro"]}}));
    let while_muted = eventually("an event within a short mute", || {
        server.update(&endpoint, json!({"muted_until": time_in(1.5)}));
        let id = server.publish("account.created", json!({"plan": "pro"}));
        server.endpoint(&endpoint)["muted_until"]
            .is_string()
            .then_some(id)
    });
    wait_until("the mute to end", || {
        server.endpoint(&endpoint)["muted_until"].is_null()
    });
    let afterwards = server.publish("account.created", json!({"plan": "free"}));
    for (id, reason) in [(while_muted, "muted"), (afterwards, "filtered")] {
        server.delete(&format!("{EVENTS}/{id}/payload")).data(200);
        assert_eq!(explained(&server, &id, &endpoint)["outcome"], reason);
    }
}

#[test]
fn a_delivery_is_explained_by_its_status_whatever_changed_since() {
    let (server, healthy, broken) = (Server::start(), Receiver::ok(), Receiver::answering(500));
    let cases = [
        ("success", &healthy, json!({})),
        ("pending", &healthy, json!({"paused": true})),
        ("failed", &broken, json!({"retry_schedule": [3600]})),
        ("dead_letter", &broken, json!({"retry_schedule": []})),
    ];
    let cases = cases.map(|(status, to, fields)| (status, server.register(&to.url(), fields)));
    let id = server.publish("account.created", json!({}));
    for (status, endpoint) in &cases {
        let delivery =
            server.wait_for_deliveries(&format!("status={status}&endpoint_id={}", endpoint.id), 1);
        server.update(endpoint, json!({"events": ["ftp.*"], "filter": {"a": [1]}}));
        let row = explained(&server, &id, endpoint);
        assert_eq!(row["outcome"], *status);
        assert_eq!(row["delivery_id"], delivery[0]["delivery_id"]);
    }

    broken.answer(200);
    let dead = text(&explained(&server, &id, &cases[3].1)["delivery_id"]);
    let retry = server.post_empty(&format!("{DELIVERIES}/{dead}/retry"));
    server.wait_for_delivery(&id, "success");
    let latest = explained(&server, &id, &cases[3].1);
    assert_eq!(latest["outcome"], "success");
    assert_eq!(latest["delivery_id"], retry.data(202)["delivery_id"]);

    let unknown = server.get(&format!("{EVENTS}/evt_{}/explain", "0".repeat(32)));
    unknown.error(404, "EVENT_NOT_FOUND");
}

#[test]
fn events_are_found_by_the_values_in_their_data() {
    let server = Server::start();
    let data = json!({"user": "Ayşe K", "extra": {"seats": 5, "trial": true, "zip": "01234"}});
    let created = server.publish("account.created", data.clone());
    let suspended = server.publish("account.suspended", data);
    server.publish(
        "account.created",
        json!({"user": "Ayşe Kaya", "seats": 5, "nul": "\u{0}"}),
    );
    server.publish("account.created", json!("Ayşe K"));

    for query in [
        "data.user=Ay%C5%9Fe+K",
        "data.extra.seats=5",
        "data.extra.zip=01234",
        "data.extra.trial=true&data.extra.seats=5",
    ] {
        assert_eq!(
            search(&server, query),
            [suspended.as_str(), &created],
            "{query}"
        );
    }
    for query in [
        "data.user=Ay%25",
        "data.extra.zip=1234",
        "data.extra.trial=true&data.extra.seats=6",
        "data.user%27--=x",
    ] {
        assert!(search(&server, query).is_empty(), "{query}");
    }
    let narrowed = search(&server, "data.extra.seats=5&event_type=account.created");
    assert_eq!(narrowed, [created.as_str()]);
    assert_eq!(
        search(&server, "data.extra.seats=5&offset=1"),
        [created.as_str()]
    );
    server
        .delete(&format!("{EVENTS}/{created}/payload"))
        .data(200);
    assert_eq!(search(&server, "data.extra.seats=5"), [suspended]);
}

#[test]
fn a_search_reads_a_bounded_number_of_events_a_call_and_its_cursor_reaches_the_rest() {
    let server = Server::start();
    let needle = server.publish("account.created", json!({"user": "needle"}));
    server.publish_many("plan.created", 12_000);
    let page = server.get(&format!("{EVENTS}?data.user=needle")).data(200);
    assert_eq!(page["items"], json!([]));
    assert!(page["next_cursor"].is_string());
    assert_eq!(search(&server, "data.user=needle"), [needle]);
    let skipping = server.get(&format!("{EVENTS}?data.user=needle&offset=1"));
    skipping.error_naming(400, "EVENT_VALIDATION", "cursor");
}

#[test]
fn a_bad_search_or_a_reversed_range_is_refused_by_name() {
    let server = Server::start();
    for (query, name) in [
        ("data.=x", "dotted path"),
        ("data.a..b=x", "a..b"),
        ("data=x", "data"),
    ] {
        let answer = server.get(&format!("{EVENTS}?{query}"));
        answer.error_naming(400, "EVENT_VALIDATION", name);
    }
    for (list, code) in [
        (EVENTS, "EVENT_VALIDATION"),
        (DELIVERIES, "WEBHOOK_VALIDATION"),
        ("/api/v1/audit-logs", "AUDIT_VALIDATION"),
    ] {
        let answer = server.get(&format!("{list}?since=2026-02-01&until=2026-01-01"));
        answer.error_naming(400, code, "until");
    }
}
