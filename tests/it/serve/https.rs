use std::process::Command;

use crate::support::*;

fn serving(cert_file: &str, key_file: &str) -> ServerBuilder {
    Server::builder()
        .set("tls_cert_file", cert_file)
        .set("tls_key_file", key_file)
}

#[test]
#[ignore = "needs curl"]
fn the_api_is_served_over_https() {
    let authority = Authority::new();
    let identity = authority.issue(&["127.0.0.1"]);
    let server = serving(identity.cert_file(), identity.key_file()).start();
    assert!(server.url().starts_with("https://"));

    let answer = run(Command::new("curl")
        .args(["--silent", "--show-error", "--noproxy", "*"])
        .args([
            "--cacert",
            authority.file(),
            "--oauth2-bearer",
            &server.key.secret,
        ])
        .args(["--data", r#"{"event":"plan.created","data":{}}"#])
        .arg(server.url() + EVENTS));
    assert_eq!(answer.json()["data"]["event"], "plan.created");
}

#[test]
fn unusable_certificate_files_stop_the_start_and_are_named() {
    let authority = Authority::new();
    let (one, other) = (
        authority.issue(&["127.0.0.1"]),
        authority.issue(&["127.0.0.1"]),
    );
    for (cert_file, key_file, setting) in [
        ("missing.pem", one.key_file(), "tls_cert_file"),
        (one.cert_file(), "missing.pem", "tls_key_file"),
        (one.key_file(), one.key_file(), "tls_cert_file"),
        (one.cert_file(), one.cert_file(), "tls_key_file"),
        (one.cert_file(), other.key_file(), "tls_key_file"),
    ] {
        let message = serving(cert_file, key_file).refused();
        assert!(message.contains(setting), "{message}");
    }
}
