//! What receivers answer, well or badly, and what becomes of the delivery.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use crate::support::*;

const EVENT: &str = "account.created";

fn raw(answer: &str) -> Reply {
    Reply::Raw(answer.into())
}

fn raw_then_close(answer: &str) -> Reply {
    Reply::RawThenClose(answer.into())
}

/// Publishes an event and waits for its only attempt.
fn deliver(server: &Server) -> Value {
    server.wait_for_attempts(&server.publish(EVENT, json!({})), 1)
}

/// Gives these replies to one event each, in turn, and returns the deliveries.
fn deliveries_answered<const N: usize>(replies: [Reply; N]) -> [Value; N] {
    let receiver = Receiver::start(move |request| replies[request.index].clone());
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": []}));
    let deliveries = [(); N].map(|()| deliver(&server));
    assert_eq!(receiver.count(), N, "each event is posted once");
    deliveries
}

#[track_caller]
fn assert_ended(delivery: &Value, status: &str, response_status: u16, excerpt: &str) {
    assert_eq!(delivery["status"], status, "{delivery}");
    assert_eq!(delivery["response_status"], response_status, "{delivery}");
    assert_eq!(delivery["response_excerpt"].as_str().unwrap_or(""), excerpt);
}

/// A server whose one endpoint runs `script` as soon as the first bytes of a request are in.
fn serve_hastily<T: Send + 'static>(
    script: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (Server, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let server = Server::start();
    server.register(&url, json!({"retry_schedule": [], "timeout_seconds": 60}));
    let receiver = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.read_exact(&mut [0; 4]).unwrap();
        script(socket)
    });
    (server, receiver)
}

#[test]
fn any_2xx_is_success_and_nothing_else_is() {
    let statuses = [200, 202, 204, 299, 300, 304, 404, 503];
    let deliveries = deliveries_answered(statuses.map(Reply::status));
    for (status, delivery) in statuses.into_iter().zip(&deliveries) {
        let outcome = if status < 300 {
            "success"
        } else {
            "dead_letter"
        };
        assert_ended(delivery, outcome, status, "");
    }
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() {
    let login = Receiver::ok();
    let statuses = [301, 302, 307, 308];
    let redirect = |status| Reply::with(status, &[("Location", &login.url())], "");
    for (status, delivery) in statuses
        .into_iter()
        .zip(deliveries_answered(statuses.map(redirect)))
    {
        assert_ended(&delivery, "dead_letter", status, "");
    }
    assert_eq!(login.connections(), 0);
}

#[test]
fn of_five_megabytes_512_characters_are_kept() {
    let huge = Reply::with(200, &[], "€".repeat(5_000_000 / 3));
    let [first, next] = deliveries_answered([huge, Reply::with(500, &[], "next")]);
    assert_ended(&first, "success", 200, &"€".repeat(512));
    assert_ended(&next, "dead_letter", 500, "next");
}

#[test]
fn an_endless_body_is_not_read_for_long() {
    static CHUNK: [u8; 65536] = [b'a'; 65536];
    let (server, receiver) = serve_hastily(|mut socket| {
        socket.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        (0..)
            .take_while(|_| socket.write_all(&CHUNK).is_ok())
            .count()
    });
    assert_ended(&deliver(&server), "success", 200, &"a".repeat(512));
    // The kernel's buffers hold a few megabytes that were never read.
    assert!(receiver.join().unwrap() * CHUNK.len() < 32 << 20);
}

#[test]
fn bytes_that_are_not_text_are_kept_as_replacement_characters() {
    let body = [0x1f, 0x8b, 0x00, 0xff];
    let plain = Reply::with(200, &[], body);
    let labelled = Reply::with(200, &[("Content-Encoding", "gzip")], body);
    for delivery in deliveries_answered([plain, labelled]) {
        assert_ended(&delivery, "success", 200, "\u{1f}\u{fffd}\u{fffd}\u{fffd}");
    }
}

#[test]
fn an_interim_answer_is_never_taken_for_the_final_one() {
    let [first, second, third] = deliveries_answered([
        raw(
            "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 500 No\r\nContent-Length: 1\r\n\r\na",
        ),
        Reply::with(200, &[], "b"),
        raw("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Wait\r\n\r\nHTTP/1.1 204 Done\r\n\r\n"),
    ]);
    assert_ended(&first, "dead_letter", 500, "a");
    assert_ended(&second, "success", 200, "b");
    assert_ended(&third, "success", 204, "");
}

#[test]
fn switching_protocols_is_a_failure() {
    let [switched, next] = deliveries_answered([
        raw("HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"),
        Reply::status(200),
    ]);
    assert_ended(&switched, "dead_letter", 101, "");
    assert_ended(&next, "success", 200, "");
}

#[test]
fn the_status_decides_whatever_the_body_does() {
    let short = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf";
    let [cut_off, stalled, bad_chunk, two_lengths] = deliveries_answered([
        raw_then_close(short),
        raw(short),
        raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\nzz\r\n"),
        raw("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok"),
    ]);
    for delivery in [cut_off, stalled, bad_chunk] {
        assert_ended(&delivery, "success", 200, "half");
    }
    assert_ended(&two_lengths, "success", 200, "");
}

#[test]
fn the_excerpt_is_read_however_the_body_is_framed() {
    for delivery in deliveries_answered([
        raw("HTTP/1.1 500 No\r\nTransfer-Encoding: chunked\r\n\r\n2\r\noo\r\n2\r\nps\r\n0\r\n\r\n"),
        raw_then_close("HTTP/1.1 500 No\r\nConnection: close\r\n\r\noops"),
        raw_then_close("HTTP/1.1 500 No\r\n\r\noops"),
        raw_then_close("HTTP/1.0 500 No\n\noops"),
    ]) {
        assert_ended(&delivery, "dead_letter", 500, "oops");
    }
}

#[test]
fn no_answer_or_a_broken_one_is_a_failure_that_says_which() {
    let deliveries = deliveries_answered([
        Reply::Close,
        raw("220 mail.test ESMTP\r\n"),
        raw_then_close("HTTP/1.1 200 OK\r\nContent-"),
    ]);
    let causes = ["without answering", "not HTTP", "within its answer"];
    for (delivery, cause) in deliveries.iter().zip(causes) {
        assert_eq!(delivery["status"], "dead_letter");
        assert_eq!(delivery["response_status"], Value::Null);
        assert!(text(&delivery["error"]).contains(cause), "{delivery}");
    }
}

#[test]
fn an_answer_sent_before_the_request_was_read_still_counts() {
    let (server, receiver) = serve_hastily(|mut socket| -> io::Result<()> {
        socket.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig")
    });
    let event_id = server.publish(EVENT, json!("x".repeat(1_000_000)));
    assert_ended(
        &server.wait_for_attempts(&event_id, 1),
        "dead_letter",
        413,
        "big",
    );
    receiver.join().unwrap().unwrap();
}

#[test]
fn an_http_1_0_receiver_costs_one_attempt_a_delivery() {
    let receiver = Receiver::start(|request| match request.index % 2 {
        0 => raw_then_close("HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok"),
        _ => raw_then_close("HTTP/1.0 200 OK\r\n\r\n"),
    });
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": []}));
    server.publish_many(EVENT, 1000);
    let deliveries = server.wait_for_deliveries("status=success", 1000);
    assert!(deliveries.iter().all(|delivery| delivery["attempts"] == 1));
    assert_eq!(receiver.count(), 1000);
}
