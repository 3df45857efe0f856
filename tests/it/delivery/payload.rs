use super::retry;
use crate::support::*;

/// As published, and as it must arrive.
const PAYLOADS: [(&str, &str); 5] = [
    (
        r#"{"zz": 1, "a": 18446744073709551617, "f": 1.10, "e": 1e308}"#,
        r#"{"zz":1,"a":18446744073709551617,"f":1.10,"e":1e308}"#,
    ),
    (r#""a\u0000b""#, r#""a\u0000b""#),
    (r#""İğ😀""#, r#""İğ😀""#),
    (
        r#"[ "\u0130 \/ \ud83d\ude00", "\" : \\", -0, 1E+2 ]"#,
        r#"["\u0130 \/ \ud83d\ude00","\" : \\",-0,1E+2]"#,
    ),
    ("{\r\n\t\"a\" : 1 ,\n \"a\" : { }\n}", r#"{"a":1,"a":{}}"#),
];

#[test]
fn data_loses_its_white_space_and_nothing_else_through_restart_and_retry() {
    let receiver = Receiver::ok();
    let mut server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    let originals = PAYLOADS.map(|(published, expected)| {
        let body = format!(r#"{{"event": "account.created", "data": {published}}}"#);
        let event_id = text(&server.call("POST", EVENTS).body(body).send().data(202)["id"]);
        let request = receiver.wait_for_event(&event_id);
        assert!(
            request
                .text()
                .ends_with(&format!(r#","data":{expected}}}"#)),
            "{}",
            request.text()
        );
        assert!(request.is_signed_with(&endpoint.secret));
        (server.wait_for_delivery(&event_id, "success"), request)
    });

    server.crash_and_restart();

    for (index, (delivery, original)) in originals.iter().enumerate() {
        retry(&server, delivery).data(202);
        let again = receiver.wait_for(PAYLOADS.len() + index + 1).pop().unwrap();
        assert_eq!(again.text(), original.text());
        assert!(again.is_signed_with(&endpoint.secret));
    }
}

#[test]
fn the_api_shows_data_as_it_was_sent() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({}));
    for (published, expected) in PAYLOADS {
        let body =
            format!(r#"{{"events": [{{"event": "account.created", "data": {published}}}]}}"#);
        let accepted = server
            .call("POST", "/api/v1/events/batch")
            .body(body)
            .send();
        let event_id = text(&accepted.data(202)["items"][0]["id"]);
        let delivery_id = text(&server.wait_for_delivery(&event_id, "success")["delivery_id"]);
        for path in [
            format!("{EVENTS}/{event_id}"),
            format!("{DELIVERIES}/{delivery_id}"),
        ] {
            let shown = server.get(&path).text;
            assert!(shown.contains(&format!(r#""data":{expected}"#)), "{shown}");
        }
    }
}
