//! What is done through one node holds on the others at once.

use std::collections::HashSet;
use std::time::Duration;

use super::{EVENT, apis, builder, three_nodes};
use crate::support::*;

fn publish_call(api: &Api) -> Call {
    let body = json!({"event": EVENT, "data": {}});
    api.call("POST", EVENTS).json(body)
}

fn count_of(status: u16, answers: &[Answer]) -> usize {
    answers.iter().filter(|a| a.status == status).count()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rotation_or_mute_through_one_node_binds_the_next_event_through_another() {
    let (receiver, busy) = (Receiver::ok(), Receiver::ok());
    let nodes = three_nodes(builder());
    let endpoint = nodes[0].register(&receiver.url(), json!({}));
    nodes[0].register(&busy.url(), json!({"events": ["plan.created"]}));
    let load = Publisher::start(&apis(&nodes), "plan.created", Duration::from_millis(10));

    // Every pair, so that the endpoint's owner is the changer, the publisher and neither.
    for (changer, publisher) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
        let (changer, publisher) = (&nodes[changer], &nodes[publisher]);
        changer.update(&endpoint, json!({"muted_until": "2999-01-01"}));
        let unheard = publisher.publish(EVENT, json!({}));
        assert!(!changer.has_delivery(&format!("event_id={unheard}")));

        changer.update(&endpoint, json!({"muted_until": ""}));
        receiver.wait_for_event(&publisher.publish(EVENT, json!({})));

        let secret = changer.rotate(&endpoint);
        let request = receiver.wait_for_event(&publisher.publish(EVENT, json!({})));
        assert!(request.is_signed_with(&secret));
    }

    busy.wait_for(load.finish().len());
    assert_eq!(receiver.count(), 12);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_nonce_and_an_idempotency_key_each_make_one_event_over_all_nodes() {
    let nodes = three_nodes(builder());
    let everywhere = |call: Call| in_parallel(21, |n| call.clone().via(&nodes[n % 3]).send());

    let answers = everywhere(publish_call(&nodes[0]).signed());
    assert_eq!((count_of(202, &answers), count_of(401, &answers)), (1, 20));

    let keyed = publish_call(&nodes[0]).header("Idempotency-Key", "one-key-for-all");
    let answers = everywhere(keyed.clone());
    assert_eq!(count_of(202, &answers) + count_of(409, &answers), 21);
    let accepted = answers.iter().filter(|answer| answer.status == 202);
    assert_eq!(accepted.map(|a| &a.text).collect::<HashSet<_>>().len(), 1);
    for node in &nodes {
        let again = keyed.clone().via(node);
        assert_eq!(again.send().header("idempotent-replayed"), Some("true"));
        let changed = again.json(json!({"event": EVENT, "data": 1}));
        changed.send().error(422, "IDEMPOTENCY_KEY_REUSED");
    }

    assert_eq!(nodes[2].list(EVENTS).len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_key_works_on_every_node_from_its_creation_until_its_revocation() {
    let nodes = three_nodes(builder());
    for (maker, revoker) in [(0, 1), (1, 2), (2, 0)] {
        let key = nodes[maker].with_new_key("admin", None).key;
        let clients = nodes.each_ref().map(|node| node.with_key(key.clone()));
        for client in &clients {
            client.get(WEBHOOKS).data(200);
            publish_call(client).signed().send().data(202);
        }

        let path = format!("/api/v1/system/api-keys/{}", key.id);
        nodes[revoker].delete(&path).data(200);

        for client in &clients {
            client.get(WEBHOOKS).error(401, "UNAUTHORIZED");
            publish_call(client)
                .signed()
                .send()
                .error(401, "UNAUTHORIZED");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_signing_key_and_a_new_event_type_are_known_on_every_node() {
    let receiver = Receiver::ok();
    let nodes = three_nodes(builder());
    let kind = json!({"name": "invoice.paid", "description": "An invoice was paid"});
    let added = nodes[0].post(&format!("{WEBHOOKS}/events"), kind);
    assert_eq!(added.json["status"], "success", "{}", added.text);
    for n in 0..12 {
        let fields = json!({"profile": "hadi", "events": ["invoice.paid"]});
        nodes[n % 3].register(&receiver.url(), fields);
    }
    let ec_key_ids = |node: &Server| -> Vec<String> {
        let key_set = node.get("/jwks.json").json;
        let keys = key_set["keys"].as_array().unwrap().iter();
        keys.filter(|key| key["kty"] == "EC")
            .map(|key| text(&key["kid"]))
            .collect()
    };
    let old = ec_key_ids(&nodes[0]);

    let rotation = json!({"algorithm": "es256", "overlap_seconds": 0});
    let rotated = nodes[0].post("/api/v1/system/signing-keys/rotate", rotation);
    assert_eq!(rotated.json["status"], "success", "{}", rotated.text);
    nodes[1].publish("invoice.paid", json!({}));

    let new = ec_key_ids(&nodes[2]);
    assert_ne!(new, old);
    assert_eq!(ec_key_ids(&nodes[1]), new);
    for request in &receiver.wait_for(24)[12..] {
        assert_eq!(new, [request.header("webhook-key-id")]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_tenants_limits_count_over_all_nodes() {
    let receiver = Receiver::ok();
    let limits = builder()
        .set("max_endpoints_per_tenant", 4)
        .set("tenant_hourly_write_limit", 5);
    let nodes = three_nodes(limits);

    let answers = in_parallel(12, |n| {
        nodes[n % 3].try_register(&receiver.url(), json!({"tenant": "crowded"}))
    });
    assert_eq!((count_of(201, &answers), count_of(400, &answers)), (4, 8));

    let endpoint = nodes[0].register(&receiver.url(), json!({"tenant": "busy"}));
    let keys = [(); 2].map(|()| nodes[0].with_new_key("admin", Some("busy")).key);
    let answers = in_parallel(12, |n| {
        let client = nodes[n % 3].with_key(keys[n % 2].clone());
        client.put(&endpoint.path, json!({"description": n.to_string()}))
    });
    assert_eq!((count_of(200, &answers), count_of(429, &answers)), (5, 7));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rate_limit_is_for_the_cluster_and_not_for_each_node() {
    let receiver = Receiver::ok();
    let nodes = three_nodes(builder());
    nodes[0].register(&receiver.url(), json!({"rate_limit": 10}));

    let started = std::time::Instant::now();
    in_parallel(3, |n| nodes[n].publish_many(EVENT, 14));

    // Even a full second's burst leaves 32 requests for the next three seconds.
    let took = receiver.wait_for(42)[41].at - started;
    assert!(took >= Duration::from_secs(3), "{took:?}");
}
