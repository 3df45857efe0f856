//! `outhook listen`.

use super::*;

fn listen(server: &Server, port: &ClosedPort, options: &str) -> Program {
    let mut command = server.command();
    command.args(["listen", "--port", &port.address().port().to_string()]);
    Program::serving(command.args(options.split_whitespace()), port.address())
}

#[test]
fn it_verifies_every_profile_and_passes_doctor() {
    for profile in ["whost", "standard", "standard-ed25519", "hadi"] {
        let (server, port) = (Server::start(), ClosedPort::new());
        // A hadi receiver must already answer when it is registered.
        let early = (profile == "hadi").then(|| listen(&server, &port, "--profile hadi"));
        let endpoint = server.register(&port.url(), json!({"profile": profile}));
        let mut listener = early.unwrap_or_else(|| {
            let options = match endpoint.data["public_key"].as_str() {
                Some(key) => format!("--public-key {key} --endpoint {}", endpoint.id),
                None => format!("--secret {}", endpoint.secret),
            };
            listen(&server, &port, &options)
        });

        let event = server.publish("account.created", json!({"n": 1}));
        let data = if profile == "hadi" {
            "(thin)"
        } else {
            r#"{"n":1}"#
        };
        listener.line_with(&["verified", "account.created", &event, "answered 200", data]);
        cli(&server, &format!("doctor {}", endpoint.id)).success();
        listener.line_with(&["REFUSED", "signature does not match"]);
        assert_eq!(listener.interrupt(), Some(0));
    }
}

#[test]
fn without_a_secret_it_makes_one_and_prints_a_command_that_works() {
    for profile in ["whost", "standard"] {
        let (server, port) = (Server::start(), ClosedPort::new());
        let listener = listen(&server, &port, &format!("--profile {profile}"));
        let suggestion = listener.line_with(&["outhook endpoints add"]);
        cli(
            &server,
            &suggestion.replacen("outhook", "", 1).replace('\'', ""),
        )
        .success();
        let event = server.publish("plan.created", json!({}));
        listener.line_with(&["verified", &event]);
    }
}

#[test]
fn it_fails_as_often_as_it_is_told_to() {
    for (fail, status, answers) in [
        ("--fail 2 --status 503", "success", [503, 503, 200]),
        ("--fail", "dead_letter", [500; 3]),
    ] {
        let (server, port) = (Server::start(), ClosedPort::new());
        let endpoint = server.register(&port.url(), json!({"retry_schedule": [0.01, 0.01]}));
        let secrets = format!(
            "--secret an-older-secret-value --secret {}",
            endpoint.secret
        );
        let listener = listen(&server, &port, &format!("{secrets} --json {fail}"));
        let event = server.publish("account.created", json!([1]));
        server.wait_for_delivery(&event, status);

        wait_until("three lines", || {
            listener.stdout().matches('\n').count() == 3
        });
        for (line, answered) in listener.stdout().lines().zip(answers) {
            let expected = json!({
                "verified": true, "answered": answered, "id": event, "event": "account.created", "data": [1],
            });
            assert_eq!(serde_json::from_str::<Value>(line).unwrap(), expected);
        }
    }
}

#[test]
fn a_key_that_cannot_work_is_refused_at_the_start() {
    for (options, cause) in [
        (
            "--profile standard --secret not-a-standard-secret",
            "whsec_",
        ),
        ("--public-key whpk_AAAA --endpoint whk_1", "32 bytes"),
        ("--profile standard-ed25519", "--public-key"),
        ("--secret=", "empty"),
    ] {
        let finished = run(outhook()
            .args(["listen", "--port", "0"])
            .args(options.split(' ')));
        assert_fails(finished, 2, &[cause]);
    }
}
