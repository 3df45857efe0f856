//! Nodes and the database go away and come back, under load.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::own_postgres::OwnPostgres;
use super::{EVENT, apis, builder, three_nodes, wait_for_even_shares};
use crate::support::*;

/// Enough that every node all but surely owns one of each kind.
const ENDPOINTS: usize = 32;
const PAUSE: Duration = Duration::from_millis(200);
/// An event for all endpoints that is not part of the publisher's sequence.
const PROBE: &str = "plan.created";

/// Steady publishing to endpoints of which every second one is `ordered`.
struct Load {
    receiver: Receiver,
    publisher: Publisher,
}

impl Load {
    fn start(through: &[Server], receiver: Receiver) -> Self {
        for n in 0..ENDPOINTS {
            let fields = json!({
                "events": [EVENT, PROBE],
                "ordered": n.is_multiple_of(2),
                "retry_schedule": vec![0.1; 10],
                "timeout_seconds": 60,
            });
            through[n % through.len()].register(&format!("{}?{n}", receiver.url()), fields);
        }
        let publisher = Publisher::start(&apis(through), EVENT, PAUSE);
        receiver.wait_for(3 * ENDPOINTS);
        Self {
            receiver,
            publisher,
        }
    }

    /// Publishes an event, and waits until every endpoint has it.
    #[track_caller]
    fn probe(&self, api: &Api) {
        let body = json!({"event": PROBE, "data": {}});
        let (answer, _) = insist(
            std::slice::from_ref(api),
            api.call("POST", EVENTS).json(body),
        );
        self.wait_for_everywhere(&text(&answer.data(202)["id"]));
    }

    #[track_caller]
    fn wait_for_everywhere(&self, event: &str) {
        wait_until("every endpoint to be served", || {
            let requests = self.receiver.requests();
            let reached = requests.iter().filter(|r| r.event_id() == event);
            reached.map(|r| &r.target).collect::<HashSet<_>>().len() == ENDPOINTS
        });
    }

    /// Asserts that every accepted event reached every endpoint, in order where that was asked
    /// for, once `excuse` has taken the repeats that the fault allows out of what arrived.
    #[track_caller]
    fn assert_delivered(self, api: &Api, excuse: fn(&mut Vec<String>)) {
        let accepted = self.publisher.finish_with_ids();
        api.wait_until_drained();
        assert!(!api.has_delivery("status=dead_letter"));
        let mut requests = self.receiver.requests();
        requests.retain(|request| request.header("x-whost-webhook-event") == EVENT);
        for n in 0..ENDPOINTS {
            let target = format!("/hook?{n}");
            let own = requests.iter().filter(|request| request.target == target);
            let mut arrived: Vec<String> = own.map(|r| r.event_id().into()).collect();
            if !n.is_multiple_of(2) {
                arrived.sort_by_key(|id| accepted.iter().position(|other| other == id));
            }
            excuse(&mut arrived);
            assert_eq!(arrived, accepted, "endpoint {n}");
        }
    }
}

/// Answers late enough that a fault finds requests in flight.
fn unhurried() -> Receiver {
    Receiver::start(|_| {
        sleep(PAUSE / 4);
        Reply::status(200)
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_nodes_endpoints_are_served_again_within_15_seconds_and_in_order() {
    let mut nodes = three_nodes(builder());
    let load = Load::start(&nodes, unhurried());
    for node in wait_for_even_shares(&nodes[0], 3) {
        assert!(node["endpoints"].as_u64() > Some(0), "{node}");
    }

    load.receiver.wait_for(load.receiver.count() + ENDPOINTS);
    nodes[0].kill();
    let killed = Instant::now();
    load.probe(&nodes[1]);
    let mut requests = load.receiver.requests();
    // An ordered endpoint has its backlog to send before the probe, so any request counts.
    requests.retain(|r| (killed..killed + Duration::from_secs(15)).contains(&r.at));
    let served: HashSet<_> = requests.iter().map(|request| &request.target).collect();
    assert_eq!(served.len(), ENDPOINTS);

    wait_for_even_shares(&nodes[1], 2);
    load.assert_delivered(&nodes[2], Vec::dedup);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_frozen_for_30_seconds_holds_nobody_up_and_overwrites_nothing() {
    // The first request for the held event at each endpoint fails, once the gate opens.
    let gate = Gate::default();
    let (held, tried) = (gate.clone(), Mutex::new(HashSet::new()));
    let receiver = Receiver::start(move |request| {
        if request.json()["data"] == "held" && tried.lock().insert(request.target.clone()) {
            held.wait();
            return Reply::status(500);
        }
        Reply::status(200)
    });
    let nodes = three_nodes(builder());
    let [frozen, other, _] = &nodes;
    let load = Load::start(&nodes[1..], receiver);
    // Keeps the node busy with writes, so that it may freeze with the cluster's lock in hand.
    let through_frozen = Publisher::start(&apis(&nodes[..1]), "plan.deleted", Duration::ZERO);
    let held = other.publish(PROBE, json!("held"));
    load.wait_for_everywhere(&held);

    frozen.signal("STOP");
    let thaw_at = Instant::now() + Duration::from_secs(30);
    gate.open();
    let successes = format!("event_id={held}&status=success");
    let results = || -> Vec<Value> {
        let deliveries = other.wait_for_deliveries(&successes, ENDPOINTS);
        let ids = deliveries.iter().map(|d| text(&d["delivery_id"]));
        ids.map(|id| other.delivery(&id)).collect()
    };
    let before_thaw = results();
    let taken_over = before_thaw.iter().any(|delivery| delivery["attempts"] == 1);
    assert!(taken_over, "the frozen node had no request in flight");
    load.probe(other);

    sleep(thaw_at.saturating_duration_since(Instant::now()));
    frozen.signal("CONT");
    wait_for_even_shares(other, 3);
    load.probe(frozen);
    let accepted = through_frozen.finish_with_ids();
    let stored = other.list(&format!("{EVENTS}?event_type=plan.deleted"));
    assert_eq!(stored.len(), accepted.len());
    load.assert_delivered(other, |arrived| {
        let mut seen = HashSet::new();
        arrived.retain(|id| seen.insert(id.clone()));
    });
    assert_eq!(results(), before_thaw);
    for delivery in before_thaw {
        let stats = format!("{WEBHOOKS}/{}/stats", text(&delivery["endpoint_id"]));
        let stats = other.get(&stats).data(200);
        let hours = stats["hours"].as_array().unwrap().iter();
        let failures: u64 = hours.map(|hour| hour["failures"].as_u64().unwrap()).sum();
        assert_eq!(delivery["attempts"], failures + 1, "{stats}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn restarting_each_node_in_turn_loses_and_repeats_nothing() {
    let mut nodes = three_nodes(builder());
    let load = Load::start(&nodes, unhurried());

    for turn in 0..3 {
        nodes[turn].stop();
        load.probe(&nodes[(turn + 1) % 3]);
        nodes[turn].start_again();
        wait_for_even_shares(&nodes[turn], 3);
    }

    load.assert_delivered(&nodes[0], |_| ());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_refuse_writes_while_postgresql_is_away_and_carry_on_when_it_is_back() {
    let postgres = OwnPostgres::new();
    let nodes = three_nodes(Server::builder().postgres(Database::create_on(&postgres.url())));
    let load = Load::start(&nodes, unhurried());

    postgres.crash().success();
    in_parallel(3, |n| {
        let node = &nodes[n];
        let refusal = node.post(EVENTS, json!({"event": EVENT, "data": {}}));
        refusal.error(503, "STORE_UNAVAILABLE");
        assert!(refusal.header("retry-after").is_some());
        wait_until("/readyz to fail", || node.get("/readyz").status == 503);
        assert_eq!(node.get("/healthz").status, 200);
    });
    postgres.start();

    for node in &nodes {
        wait_until("/readyz to pass", || node.get("/readyz").status == 200);
        load.probe(node);
    }
    wait_for_even_shares(&nodes[0], 3);
    load.assert_delivered(&nodes[0], Vec::dedup);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_first_node_back_after_an_outage_gives_the_others_time_before_it_takes_over() {
    let mut nodes = three_nodes(builder());
    nodes[1..].iter_mut().for_each(Server::kill);
    nodes[0].execute("UPDATE nodes SET lease_until = 1");

    wait_until("the others' leases to be extended", || {
        nodes[0].execute("UPDATE nodes SET leaving = leaving WHERE lease_until > 1") == 3
    });
    wait_for_even_shares(&nodes[0], 1);
}
