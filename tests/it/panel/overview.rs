use super::query;
use super::visitor::{Visitor, between};
use crate::support::*;

/// Delivered, failed attempts, dead letters and backlog.
fn figures(visitor: &mut Visitor) -> [String; 4] {
    let page = visitor.get("/admin").text;
    ["Delivered", "Failed attempts", "Dead letters", "Backlog"].map(|name| {
        let figure = between(&page, &format!("<span>{name}</span><strong"), "<");
        figure.rsplit('>').next().unwrap().into()
    })
}

#[test]
fn the_overview_counts_and_lists_only_what_the_key_can_see() {
    let (server, good, bad) = (Server::start(), Receiver::ok(), Receiver::answering(500));
    let healthy = server.register(&good.url(), json!({"tenant": "acme"}));
    let paused = server.register(&good.url(), json!({"tenant": "acme", "paused": true}));
    let failing = server.register(&bad.url(), json!({"retry_schedule": [0, 0]}));
    server.publish("account.created", json!({}));
    server.publish_for("acme", "account.created", json!({}));
    server.publish_for("acme", "account.created", json!({}));
    server.wait_for_deliveries("status=success", 2);
    server.wait_for_deliveries("status=dead_letter", 1);

    let tenant = server.with_new_key("read", Some("acme"));
    for (api, expected, listed) in [
        (&server.api, ["2", "3", "1", "2"], [false, true, true]),
        (&tenant, ["2", "0", "0", "2"], [false, true, false]),
    ] {
        let mut visitor = Visitor::signed_in(api);
        assert_eq!(figures(&mut visitor), expected);
        let page = visitor.get("/admin").text;
        assert_eq!(
            [&healthy, &paused, &failing].map(|it| page.contains(&it.id)),
            listed
        );
    }
}

#[test]
fn an_hour_counts_once_before_and_after_it_is_summed_up() {
    let (mut server, receiver) = (Server::start(), Receiver::ok());
    for _ in 0..2 {
        server.register(&receiver.url(), json!({}));
    }
    server.publish("account.created", json!({}));
    server.wait_for_deliveries("status=success", 2);
    query(
        &server,
        "UPDATE endpoint_hours SET hour = hour - 3 RETURNING 1",
    );
    server.publish("account.created", json!({}));
    server.wait_for_deliveries("status=success", 4);
    let mut visitor = Visitor::signed_in(&server);
    assert_eq!(figures(&mut visitor)[0], "4");

    server.restart();
    let sums = "SELECT count(*) FROM endpoint_hours WHERE endpoint_seq = 0";
    wait_until("the hour's sum", || query(&server, sums) > 0);
    assert_eq!(figures(&mut visitor)[0], "4");
}
