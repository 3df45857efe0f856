use crate::support::*;

#[test]
fn a_delivery_is_one_record_with_a_log_of_its_attempts() {
    let receiver = Receiver::start(|request| match request.index {
        0 => Reply::Close,
        1 => Reply::with(503, &[], "busy"),
        _ => Reply::with(200, &[], "thanks"),
    });
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [0.01, 0.01]}));
    let event_id = server.publish("account.created", json!({"n": 1}));
    let detail = server.wait_for_delivery(&event_id, "success");

    let [record] = &server.deliveries("")[..] else {
        panic!("not one record")
    };
    let expected = json!({
        "delivery_id": receiver.first().header("x-whost-webhook-delivery-id"),
        "endpoint_id": endpoint.id, "event_id": event_id, "event_type": "account.created",
        "status": "success", "attempts": 3, "next_attempt_at": null, "response_status": 200,
        "error": null, "retry_of": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(field), Some(value), "{field}");
        assert_eq!(detail.get(field), Some(value), "{field}");
    }
    assert!(time(&record["updated_at"]) > time(&record["created_at"]));
    assert!(record.get("payload").is_none());

    assert_eq!(detail["payload"], receiver.first().json());
    assert_eq!(detail["response_excerpt"], "thanks");
    let [closed, busy, accepted] = &detail["attempt_log"].as_array().unwrap()[..] else {
        panic!("not three attempts in {detail}")
    };
    assert!(closed["response_status"].is_null() && closed["error"].is_string());
    assert_eq!(
        [&busy["response_status"], &accepted["response_status"]],
        [503, 200]
    );
    assert_eq!(busy["response_excerpt"], "busy");
    assert!(time(&closed["at"]) < time(&busy["at"]) && time(&busy["at"]) < time(&accepted["at"]));
    for (index, attempt) in [closed, busy, accepted].into_iter().enumerate() {
        assert_eq!(attempt["attempt"], index + 1);
        assert!(text(&attempt["address"]).starts_with("127.0.0.1"));
        assert!(attempt["duration_ms"].is_number());
    }
}

#[test]
fn the_excerpt_is_the_first_512_characters_of_the_last_answer() {
    let receiver = Receiver::start(|request| match request.index {
        0 => Reply::with(500, &[], "an earlier answer"),
        _ => Reply::with(500, &[], "ğ".repeat(512) + "and more"),
    });
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": [0.01]}));
    let event_id = server.publish("account.created", json!({}));
    let delivery = server.wait_for_delivery(&event_id, "dead_letter");
    assert_eq!(delivery["response_excerpt"], "ğ".repeat(512));
}

#[test]
fn the_list_is_filtered_by_each_parameter() {
    let (good, bad) = (Receiver::ok(), Receiver::answering(500));
    let server = Server::start();
    let cases = [
        ("success", "plan.created", &good, json!({})),
        (
            "failed",
            "plan.updated",
            &bad,
            json!({"retry_schedule": [3600]}),
        ),
        (
            "dead_letter",
            "plan.deleted",
            &bad,
            json!({"retry_schedule": []}),
        ),
        ("pending", "ssl.issued", &good, json!({"paused": true})),
    ];
    for (status, name, receiver, mut fields) in cases {
        fields["events"] = json!([name]);
        fields["tenant"] = json!(format!("of_{status}"));
        server.register(&receiver.url(), fields);
        let event_id = server.publish_for(&format!("of_{status}"), name, json!({}));
        server.wait_for_delivery(&event_id, status);
    }

    let all = server.deliveries("");
    assert_eq!(
        column(&all, "status"),
        ["pending", "dead_letter", "failed", "success"]
    );
    assert_eq!(all[0]["attempts"], 0);
    assert!(all[2]["next_attempt_at"].is_string());
    for record in all.chunks(1) {
        let filter = |field: &str| format!("{field}={}", text(&record[0][field]));
        let filters = ["status", "endpoint_id", "event_type", "event_id"].map(filter);
        let tenant = format!("tenant=of_{}", text(&record[0]["status"]));
        for query in filters.iter().chain([&filters.join("&"), &tenant]) {
            assert_eq!(server.deliveries(query), record, "{query}");
        }
    }
    let second_newest = time(&all[1]["created_at"]);
    assert_eq!(
        server.deliveries(&format!("since={second_newest}")),
        all[..2]
    );
    assert_eq!(
        server.deliveries(&format!("until={second_newest}")),
        all[1..]
    );
    for query in [
        "status=success&event_type=plan.deleted",
        "endpoint_id=whk_unknown",
    ] {
        assert!(server.deliveries(query).is_empty(), "{query}");
    }
}

#[test]
fn an_unknown_status_is_refused_with_the_choices() {
    let server = Server::start();
    let message = server
        .get(&format!("{DELIVERIES}?status=lost"))
        .error(400, "WEBHOOK_VALIDATION");
    assert!(
        message.contains("status") && message.contains("dead_letter"),
        "{message}"
    );
}
