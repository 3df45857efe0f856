use super::visitor::{Visitor, assert_shows, between};
use super::{age_tokens, portal_link};
use crate::support::*;

#[test]
fn a_visitor_signs_in_and_goes_on_to_the_page_that_was_asked_for() {
    let server = Server::start();
    let mut visitor = Visitor::new(&server);
    assert_shows(&visitor.get("/"), 200, "Sign in to Outhook");
    assert_shows(&visitor.get("/admin/"), 200, "Sign in to Outhook");
    assert_shows(&visitor.sign_in("wrong"), 401, "No API key has this secret");

    let form = visitor.get("/admin/deliveries?status=failed");
    let next = between(&form.text, r#"name="next" value=""#, "\"");
    let pasted = format!(" {}\r\n", server.key.secret);
    let page = visitor.submit("/admin/sign-in", &[("secret", &pasted), ("next", next)]);
    assert_shows(&page, 200, r#"value="failed" selected"#);
}

#[test]
fn signing_in_leads_nowhere_outside_the_panel() {
    let server = Server::start();
    for next in ["//127.0.0.1/admin/", "/healthz", "/admin/\nx"] {
        let fields = [("secret", &*server.key.secret), ("next", next)];
        let page = Visitor::new(&server).submit("/admin/sign-in", &fields);
        assert_shows(&page, 200, "<h1>Overview</h1>");
    }
}

#[test]
fn forms_need_their_own_login_s_token() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let mut stranger = Visitor::new(&server);
    let sign_in = stranger.form("/admin/sign-in", &[("secret", &server.key.secret)]);
    assert_shows(&stranger.send(sign_in), 403, "out of date");
    assert!(!stranger.is_signed_in());

    let endpoint = server.register(&receiver.url(), json!({}));
    let path = format!("/admin/webhooks/{}/delete", endpoint.id);
    let mut visitor = Visitor::signed_in(&server);
    let (own, other) = (visitor.csrf(), Visitor::signed_in(&server).csrf());
    let from_elsewhere = visitor
        .form(&path, &[("csrf", &own)])
        .header("sec-fetch-site", "same-site");
    for call in [
        visitor.form(&path, &[]),
        visitor.form(&path, &[("csrf", &other)]),
        from_elsewhere,
    ] {
        assert_shows(&visitor.send(call), 403, "nothing was changed");
    }
    assert_shows(&visitor.get(&path), 200, "Controls");
    server.get(&endpoint.path).data(200);

    assert_shows(&visitor.submit(&path, &[]), 200, "was deleted");
    server.get(&endpoint.path).error(404, "WEBHOOK_NOT_FOUND");
}

#[test]
fn pages_are_private_and_allow_nothing_inline() {
    let server = Server::start();
    let mut visitor = Visitor::signed_in(&server);
    for page in [
        Visitor::new(&server).get("/admin"),
        visitor.get("/admin"),
        visitor.get("/admin/nope"),
    ] {
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
        assert_eq!(page.header("cache-control"), Some("no-store"));
        assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
    }
}

#[test]
fn the_cookie_is_hidden_from_scripts_and_secure_over_https() {
    let server = Server::start();
    for scheme in ["http", "https"] {
        let path = portal_link(&server, "acme").replace(&server.url(), "");
        let answer = server
            .call("GET", &path)
            .header("x-forwarded-proto", scheme)
            .send();
        let cookie = answer.header("set-cookie").unwrap();
        assert!(
            cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"),
            "{cookie}"
        );
        assert_eq!(cookie.contains("; Secure"), scheme == "https", "{cookie}");
    }
}

#[test]
fn a_login_lasts_twelve_hours() {
    let server = Server::start();
    let mut visitor = Visitor::signed_in(&server);
    age_tokens(&server, 11 * 60 + 50);
    assert!(visitor.is_signed_in());
    age_tokens(&server, 10);
    assert!(!visitor.is_signed_in());
}

#[test]
fn a_login_ends_with_signing_out_or_with_its_key() {
    let mut server = Server::start();
    let mut leaving = Visitor::signed_in(&server);
    let mut copy = leaving.clone();
    leaving.submit("/admin/sign-out", &[]);
    assert!(!copy.is_signed_in());

    let key = server.with_new_key("admin", None);
    let (mut admin, mut holder) = (Visitor::signed_in(&server), Visitor::signed_in(&key));
    let revoke = format!("/admin/settings/keys/{}/revoke", key.key.id);
    assert_shows(&admin.submit(&revoke, &[]), 200, "was revoked");
    assert!(!holder.is_signed_in());

    server.restart();
    assert!(admin.is_signed_in());
    server.set("api_secret", "another-secret-of-good-length");
    server.restart();
    assert!(!admin.is_signed_in());
}

#[test]
fn a_publish_key_is_told_why_it_cannot_sign_in() {
    let server = Server::start();
    let secret = server.with_new_key("publish", None).key.secret;
    assert_shows(
        &Visitor::new(&server).sign_in(&secret),
        403,
        "can only publish",
    );
}

#[test]
fn a_read_key_is_offered_no_change_and_can_make_none() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let endpoint = server.register(&receiver.url(), json!({})).id;
    let event = server.publish("account.created", json!({}));
    let delivery = text(&server.wait_for_delivery(&event, "success")["delivery_id"]);
    let mut reader = Visitor::signed_in(&server.with_new_key("read", None));
    let mut admin = Visitor::signed_in(&server);

    let mut actions = vec![
        "/admin/webhooks/new".into(),
        format!("/admin/webhooks/{endpoint}/edit"),
    ];
    for path in [
        "webhooks".into(),
        format!("webhooks/{endpoint}"),
        format!("deliveries/{delivery}"),
        format!("events/{event}"),
        "settings/keys".into(),
        "settings/catalog".into(),
    ] {
        let page = reader.get(&format!("/admin/{path}"));
        assert_shows(&page, 200, "Read only");
        let content = between(&page.text, "<main", "</main>");
        for offer in [r#"method="post""#, "/edit", "/new"] {
            assert!(!content.contains(offer), "{offer} is on {path}");
        }
        let page = admin.get(&format!("/admin/{path}"));
        let forms = between(&page.text, "<main", "</main>")
            .split(r#" action=""#)
            .skip(1);
        actions.extend(forms.map(|form| between(form, "", "\"").to_owned()));
    }
    assert!(actions.len() > 10, "{actions:?}");
    for action in actions {
        assert_shows(&reader.submit(&action, &[]), 403, "scope read");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn logins_and_links_work_across_nodes() {
    let first = Server::builder().postgres(Database::create()).start();
    let second = first.another_node().start();
    let key = first.with_new_key("admin", None);
    let mut visitor = Visitor::signed_in(&key);
    let csrf = visitor.csrf();
    visitor.api = second.api.clone();
    let save = visitor.form(
        "/admin/settings/catalog",
        &[("csrf", &csrf), ("name", "a.b")],
    );
    assert_shows(&visitor.send(save), 200, "a.b was saved");

    let link = portal_link(&first, "acme");
    assert_shows(&Visitor::new(&second).get(&link), 200, "Customer portal");
    assert_eq!(Visitor::new(&first).get(&link).status, 410);

    first
        .delete(&format!("/api/v1/system/api-keys/{}", key.key.id))
        .data(200);
    assert!(!visitor.is_signed_in());
}
